"""Avro, Protobuf and JSON Schema, against the bytes that Confluent's own serializers write."""

import io
import json
from decimal import Decimal

import fastavro
import numpy as np
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format, timestamp_pb2, wrappers_pb2

from monitor.config.source import ProtobufConfig, RegistryConfig, SourceConfig
from monitor.config.values import Secret
from monitor.errors import InputError, Unavailable
from monitor.formats.avro import AvroParser
from monitor.formats.decoder import open_decoder, to_table
from monitor.formats.records import RecordDecoder
from monitor.formats.registry import Registry
from monitor.schema.features import Features
from monitor.schema.rows import Problem
from tests.support.decoding import assert_damage_is_contained, outcomes, run_python
from tests.support.registry import MockRegistry

FEATURES = Features(("temp", "site.load"), (("e", 2),), ("colour",))
ROW = {"temp": 1.5, "site": {"load": 2}, "e": [3, 4], "colour": "BLUE"}
READ = [1.5, 2, 3, 4, "BLUE"]


@pytest.fixture
def registry():
    registry = MockRegistry()
    yield registry
    registry.stop()


def serialize(registry, kind, schema, value, in_header=False):
    conf = {"subject.name.strategy": lambda context, name: "rows-value"}
    conf |= {"schema.id.serializer": header_schema_id_serializer} if in_header else {}
    client, context = SchemaRegistryClient({"url": registry.url}), SerializationContext("rows", MessageField.VALUE, [])
    serializer = kind(client, schema, conf=conf) if kind is AvroSerializer else kind(schema, client, conf=conf)
    payload = serializer(value, context)
    return dict(context.headers).get("__value_schema_id", b"") + payload


def record(name, **fields):
    listed = [{"name": key, **(kind if "aliases" in kind else {"type": kind})} for key, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


SITE = record("Site", load="long")
FIELDS = {
    "temp": ["null", "double"],
    "site": SITE,
    "e": {"type": "array", "items": "float"},
    "colour": {"type": "enum", "name": "Colour", "symbols": ["RED", "BLUE"]},
}


def avro(registry, value=ROW, fields=FIELDS, **options):
    return serialize(registry, AvroSerializer, json.dumps(record("Row", **fields)), value, **options)


def avro_source(registry, path="", **options):
    return SourceConfig(format="avro", schema_registry=RegistryConfig(url=registry.url + path, **options))


def test_avro_is_read_across_schema_versions(registry):
    older = {name: kind for name, kind in FIELDS.items() if name != "site"}
    newer = {"note": "string", **dict(reversed(FIELDS.items()))}
    del newer["temp"]
    newer["celsius"] = {
        "type": {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2},
        "aliases": ["temp"],
    }
    values = [
        avro(registry),
        avro(registry, ROW | {"temp": None}),
        avro(registry, fields=older),
        avro(registry, ROW | {"note": "hello", "celsius": Decimal("1.50")}, newer),
        avro(registry, in_header=True),
    ]
    rows = open_decoder(avro_source(registry), FEATURES).decode(values * 2)
    assert outcomes(rows) == [READ, [None, *READ[1:]], [1.5, None, *READ[2:]], READ, READ] * 2
    assert len(registry.reads) == 4  # three ids and a GUID, once each
    assert list(to_table(avro_source(registry), values[:2])) == ["temp", "site.load", "e", "colour"]


def test_avro_schema_references_are_followed(registry):
    registry.register("a/site", {"schema": json.dumps(SITE)})
    schema = Schema(
        json.dumps(record("Row", **FIELDS | {"site": "Site"})), "AVRO", [SchemaReference("Site", "a/site", 1)]
    )
    value = serialize(registry, AvroSerializer, schema, ROW)
    assert outcomes(open_decoder(avro_source(registry), FEATURES).decode([value])) == [READ]


def test_debezium_in_avro(registry):
    fields = {"before": ["null", record("Value", **FIELDS)], "after": ["null", "Value"], "op": "string"}
    events = [{"before": None, "after": ROW, "op": "c"}, {"before": ROW, "after": None, "op": "d"}]
    rows = open_decoder(avro_source(registry), FEATURES).decode([avro(registry, event, fields) for event in events])
    assert outcomes(rows) == [READ, Problem("not_a_row")]


@pytest.mark.parametrize("status", [500, 503, 429, 403])
def test_an_outage_is_no_bad_row_and_the_batch_can_be_tried_again(registry, status):
    values, decoder = [avro(registry)], open_decoder(avro_source(registry), FEATURES)
    registry.failing_with = status
    with pytest.raises(Unavailable, match=f"HTTP {status}"):
        decoder.decode(values)
    registry.failing_with = None
    assert outcomes(decoder.decode(values)) == [READ]


def test_known_schemas_outlast_the_registry(registry):
    values, decoder = [avro(registry)], open_decoder(avro_source(registry), FEATURES)
    decoder.decode(values)
    registry.stop()
    assert outcomes(decoder.decode(values)) == [READ]
    with pytest.raises(Unavailable, match="cannot read from the schema registry"):
        open_decoder(avro_source(registry), FEATURES).decode(values)


def test_a_wrong_url_is_not_taken_for_an_unknown_schema(registry):
    with pytest.raises(Unavailable, match="check its `url`"):
        open_decoder(avro_source(registry, "/wrong"), FEATURES).decode([avro(registry)])


def test_an_unknown_id_is_asked_about_again_only_later(registry):
    value, now = avro(registry), [0]
    schemas, registry.schemas = registry.schemas, []
    parser = AvroParser(Registry(RegistryConfig(url=registry.url)), (), clock=lambda: now[0])
    decoder = RecordDecoder(parser, FEATURES, None)
    assert outcomes(decoder.decode([value] * 3)) == [Problem("unknown_schema")] * 3
    assert len(registry.reads) == 1
    registry.schemas, now[0] = schemas, 61
    assert outcomes(decoder.decode([value, value + b"x", value[5:]])) == [READ, *[Problem("malformed")] * 2]


@pytest.mark.parametrize(
    ("options", "header"),
    [
        ({"username": "me", "password": Secret("hush")}, "Basic bWU6aHVzaA=="),
        ({"token": Secret("hush")}, "Bearer hush"),
    ],
)
def test_registry_credentials(registry, options, header):
    values, registry.authorization = [avro(registry)], header
    assert outcomes(open_decoder(avro_source(registry, **options), FEATURES).decode(values)) == [READ]
    registry.authorization = "another"
    with pytest.raises(Unavailable, match="check its credentials") as error:
        open_decoder(avro_source(registry, **options), FEATURES).decode(values)
    assert "hush" not in str(error.value)


def test_damaged_avro(registry):
    assert_damage_is_contained(open_decoder(avro_source(registry), FEATURES), avro(registry), seed=0)


def test_json_schema_messages_need_no_registry(registry):
    value = serialize(registry, JSONSerializer, '{"title": "Row", "type": "object"}', ROW)
    assert outcomes(open_decoder(SourceConfig(), FEATURES).decode([value])) == [READ]


PROTO = """
name: "rows.proto" package: "shop" syntax: "proto3"
dependency: ["google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto"]
enum_type { name: "Colour" value { name: "RED" number: 0 } value { name: "BLUE" number: 1 } }
message_type {
  name: "Site"
  field { name: "load" number: 1 type: TYPE_MESSAGE type_name: ".google.protobuf.Int64Value" }
}
message_type {
  name: "Row"
  field { name: "temp" number: 1 type: TYPE_DOUBLE }
  field { name: "site" number: 2 type: TYPE_MESSAGE type_name: ".shop.Site" }
  field { name: "e" number: 3 type: TYPE_FLOAT label: LABEL_REPEATED }
  field { name: "colour" number: 4 type: TYPE_ENUM type_name: ".shop.Colour" }
  field { name: "at" number: 5 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" }
  field { name: "more" number: 6 type: TYPE_MESSAGE type_name: ".shop.Row.MoreEntry" label: LABEL_REPEATED }
  nested_type {
    name: "MoreEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING } field { name: "value" number: 2 type: TYPE_DOUBLE }
  }
}
"""


class Protos:
    def __init__(self, folder):
        self.path = folder / "rows.desc"
        known = [module.DESCRIPTOR.serialized_pb for module in (timestamp_pb2, wrappers_pb2)]
        self.files = [*map(descriptor_pb2.FileDescriptorProto.FromString, known)]
        self.files.append(text_format.Parse(PROTO, descriptor_pb2.FileDescriptorProto()))
        self.path.write_bytes(descriptor_pb2.FileDescriptorSet(file=self.files).SerializeToString())
        pool = descriptor_pool.DescriptorPool()
        for file in self.files:
            pool.Add(file)
        self.Row, self.Site = (
            message_factory.GetMessageClass(pool.FindMessageTypeByName(f"shop.{n}")) for n in ("Row", "Site")
        )
        self.row = self.Row(**ROW | {"site": {"load": {"value": 2}}, "at": {"seconds": 9}, "more": {"k": 5}})

    def source(self, message="shop.Row"):
        return SourceConfig(format="protobuf", protobuf=ProtobufConfig(descriptor_set=str(self.path), message=message))


@pytest.fixture
def protos(tmp_path):
    return Protos(tmp_path)


def test_protobuf_bare_framed_and_with_its_id_in_a_header(registry, protos):
    framed = [serialize(registry, ProtobufSerializer, protos.Row, protos.row, in_header) for in_header in (False, True)]
    values = [protos.row.SerializeToString(), *framed]
    assert outcomes(open_decoder(protos.source(), FEATURES).decode(values)) == [READ] * 3
    table = to_table(protos.source(), values)
    assert (table["more.k"].tolist(), str(table["at"][0])) == ([5] * 3, "1970-01-01T00:00:09.000000")


def test_protobuf_zero_is_a_value_and_an_unset_message_is_missing(protos):
    rows = open_decoder(protos.source(), FEATURES).decode([protos.Row(e=[1, 2]).SerializeToString()])
    assert outcomes(rows) == [[0, None, 1, 2, "RED"]]


def test_protobuf_of_another_type_is_not_misread(registry, protos):
    site = serialize(registry, ProtobufSerializer, protos.Site, protos.row.site)
    assert outcomes(open_decoder(protos.source(), FEATURES).decode([site])) == [Problem("unknown_schema")]
    assert outcomes(open_decoder(protos.source("shop.Site"), Features(("load",))).decode([site])) == [[2]]


def test_damaged_protobuf(protos):
    assert_damage_is_contained(open_decoder(protos.source(), FEATURES), protos.row.SerializeToString(), seed=0)


def test_a_bad_descriptor_set_is_explained(protos):
    with pytest.raises(InputError, match=r"has no message Row; it has shop\.Site, shop\.Row"):
        open_decoder(protos.source("Row"), FEATURES)
    without_imports = descriptor_pb2.FileDescriptorSet(file=protos.files[-1:]).SerializeToString()
    for content, cause in [
        (without_imports, "incomplete.*--include_imports"),
        (b'syntax = "proto3";', "not a descriptor"),
    ]:
        protos.path.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            open_decoder(protos.source(), FEATURES)


def test_json_needs_no_heavy_library_and_a_missing_extra_is_named():
    output = run_python("""
import sys
sys.modules.update(dict.fromkeys(["fastavro", "google", "pyarrow", "pandas", "scipy"]))
from monitor.config.source import ProtobufConfig, RegistryConfig, SourceConfig
from monitor.schema.features import Features
from monitor.formats.decoder import open_decoder
print(open_decoder(SourceConfig(), Features(("x",))).decode([b'{"x": 7}']).values)
for source in (SourceConfig(format="avro", schema_registry=RegistryConfig("http://127.0.0.1")),
               SourceConfig(format="protobuf", protobuf=ProtobufConfig("unread", "Row"))):
    try:
        open_decoder(source, Features(("x",)))
    except ValueError as error:
        print(error)
""")
    assert all(part in output for part in ("[[7.]]", ".[avro]", ".[protobuf]"))


def framed(registry, schema, value, written_as=None, **body):
    """Registered without the checks of Confluent's Python client, which are fastavro's."""
    entry = registry.register("rows-value", {"schema": json.dumps(schema), **body})
    fastavro.schemaless_writer(payload := io.BytesIO(), written_as or schema, value)
    return b"\0" + entry["id"].to_bytes(4) + payload.getvalue()


XY = Features(("x", "y"))


def test_a_union_of_references(registry):
    kinds = [record("shop.A", x="double", y="double"), record("shop.B", y="long", x="long", note="string")]
    for kind in kinds:
        registry.register(kind["name"], {"schema": json.dumps(kind)})
    references = [{"name": kind["name"], "subject": kind["name"], "version": 1} for kind in kinds]
    rows = [("shop.A", {"x": 1.5, "y": 2.0}), ("shop.B", {"x": 3, "y": 4, "note": ""})]
    values = [framed(registry, ["shop.A", "shop.B"], row, kinds, references=references) for row in rows]
    assert outcomes(open_decoder(avro_source(registry), XY).decode(values)) == [[1.5, 2], [3, 4]]


@pytest.mark.parametrize(
    ("field", "written_as", "cell"),
    [
        ({"type": {"type": "long", "logicalType": "timestamp-millis"}}, "long", 2**63 - 1),
        ({"type": ["null", {"type": "int", "logicalType": "date"}]}, ["null", "int"], -(2**31)),
        ({"type": {"type": "int", "logicalType": "time-millis"}}, "int", -1),
        ({"type": {"type": "string", "logicalType": "uuid"}}, "string", ""),
        ({"type": {"type": "bytes", "logicalType": "decimal", "precision": 2, "scale": 5}}, "bytes", b""),
        ({"type": "string"}, "bytes", b"\xff\xfe"),
        ({"type": ["string", "null"], "default": None}, ["string", "null"], None),
        ({"type": "double", "default": "none"}, "double", 1.0),
        ({"type": {"type": "enum", "name": "E", "symbols": ["ÉTÉ"], "default": "?"}}, "int", 0),
    ],
)
def test_a_field_that_is_not_read_never_makes_a_row_invalid(registry, field, written_as, cell):
    schema = record("Row", x="double", y="double")
    schema["fields"].append({"name": "other", **field})
    plain = record("Row", x="double", y="double", other=written_as)
    value = framed(registry, schema, {"x": 1, "y": 2, "other": cell}, plain)
    assert outcomes(open_decoder(avro_source(registry), XY).decode([value])) == [[1, 2]]
    assert to_table(avro_source(registry), [value])["y"].tolist() == [2]


@pytest.mark.parametrize("items", ["null", record("Empty")])
def test_a_damaged_count_of_items_that_take_no_bytes(registry, items):
    schema = record("Row", x="double", y="double", other={"type": "array", "items": items})
    written_as = record("Row", x="double", y="double", count="long", end="long")
    values = [framed(registry, schema, {"x": 1, "y": 2, "count": n, "end": 0}, written_as) for n in (2**18, 3)]
    assert outcomes(open_decoder(avro_source(registry), XY).decode(values)) == [Problem("too_large"), [1, 2]]


CONNECT, DEBEZIUM = "org.apache.kafka.connect.data.", "io.debezium.time."
MOMENTS = {
    DEBEZIUM + "Date": 20454,
    CONNECT + "Date": 20454,
    CONNECT + "Timestamp": 20454 * 86_400_000,
    DEBEZIUM + "MicroTimestamp": 20454 * 86_400 * 10**6,
    DEBEZIUM + "NanoTimestamp": 20454 * 86_400 * 10**9,
    DEBEZIUM + "MicroTime": 0,
}


def declared(registry, encoding, name):
    """A source and a message whose x is 25.5, whose y is 2.5, and whose `when` has that logical type."""
    scale = {"scale": "1"}
    if encoding == "avro":
        amount = {"type": "bytes", "connect.name": CONNECT + "Decimal", "connect.parameters": scale}
        wear = record("io.debezium.data.VariableScaleDecimal", scale="int", value="bytes")
        schema = record("Row", x=amount, y=["null", wear], when={"type": "long", "connect.name": name})
        row = {"x": b"\0\xff", "y": {"scale": 1, "value": b"\x19"}, "when": MOMENTS[name]}
        return avro_source(registry), framed(registry, schema, row)
    row = {"x": "AP8=", "y": {"scale": 1, "value": "GQ=="}, "when": MOMENTS[name]}
    if encoding == "connect":
        fields = [{"field": "x", "name": CONNECT + "Decimal", "parameters": scale}, {"field": "when", "name": name}]
        return SourceConfig(), json.dumps({"schema": {"fields": fields}, "payload": row}).encode()
    amount = {"oneOf": [{"type": "null"}, {"title": CONNECT + "Decimal", "connect.parameters": scale}]}
    schema = json.dumps({"properties": {"x": amount, "when": {"title": name}}})
    prefix = b"\0" + registry.register("rows-value", {"schema": schema, "schemaType": "JSON"})["id"].to_bytes(4)
    return SourceConfig(schema_registry=RegistryConfig(url=registry.url)), prefix + json.dumps(row).encode()


@pytest.mark.parametrize("encoding", ["avro", "connect", "json schema"])
@pytest.mark.parametrize("name", MOMENTS)
def test_declared_dates_and_decimals(registry, encoding, name):
    source, value = declared(registry, encoding, name)
    table = to_table(source, [value] * 2)
    assert (list(table), table["x"][0], table["y"][0]) == (["x", "y", "when"], 25.5, 2.5)
    assert table["when"][0] == np.datetime64("2026-01-01" if MOMENTS[name] else "1970-01-01")
    rows = open_decoder(source, Features(("x", "y", "when"))).decode([value] * 2)
    assert outcomes(rows) == [[25.5, 2.5, MOMENTS[name]]] * 2


def test_bytes_that_pass_for_a_schema_s_id_are_one_invalid_row(registry):
    registry.has_guids = False
    values = [b"\x00\x9a\x99\x99\x99abcd", b"\x01" + bytes(range(30)), avro(registry)]
    assert outcomes(open_decoder(avro_source(registry), FEATURES).decode(values)) == [
        *[Problem("unknown_schema")] * 2,
        READ,
    ]
    with pytest.raises(Unavailable, match="check its `url`"):
        open_decoder(avro_source(registry, "/wrong"), FEATURES).decode(values[1:2])


def test_a_protobuf_time_past_the_year_9999_is_no_fault(protos):
    row = protos.Row(**ROW | {"site": {"load": {"value": 2}}, "at": {"seconds": 2**60}})
    assert outcomes(open_decoder(protos.source(), FEATURES).decode([row.SerializeToString()])) == [READ]
