"""Avro and Protobuf read a column at a time, against the general reader, on generated schemas and damaged messages."""

import io
import json
import random
import struct

import fastavro
import numpy as np
import pytest
from google.protobuf import descriptor_pb2, timestamp_pb2, wrappers_pb2

from monitor.config.source import ProtobufConfig, RegistryConfig
from monitor.formats.avro import AvroParser
from monitor.formats.binary import BinaryDecoder
from monitor.formats.binary_rows import FEWEST_MESSAGES
from monitor.formats.envelope import ENVELOPE_KEYS
from monitor.formats.message_columns import collect_columns
from monitor.formats.protobuf import ProtobufParser
from monitor.formats.records import RecordDecoder
from monitor.formats.registry import Registry
from monitor.schema.features import Features
from tests.support.decoding import damaged, outcomes
from tests.support.registry import MockRegistry

SEEDS = range(40)
COUNT = FEWEST_MESSAGES + 8
WIDTH = 3
Type = descriptor_pb2.FieldDescriptorProto
# Names that mean something to an envelope, a request or a wrapper.
LOADED = [*sorted(ENVELOPE_KEYS), "after", "before", "source", "schema", "type", "F0", "map", "value", "scale"]
TEXTS = ["c", "u", "c", "u", "d", "r", "false", "", "1.5", "été", "x" * 200, "[1, 2, 3]", '{"f0": 1}']


@pytest.fixture(scope="module")
def registry():
    registry = MockRegistry()
    yield registry
    registry.stop()


class Counting:
    """Counts the messages that go through the general reader."""

    def __init__(self, parser):
        self.parser, self.scan, self.calls = parser, parser.scan, 0

    def __call__(self, value):
        self.calls += 1
        return self.parser(value)


def compare(parser, features, values, root=None):
    """The shares of the messages that were read by columns, for a model and for a first fit."""
    return np.array([compare_rows(parser, features, values, root), compare_columns(parser, values, root)])


def compare_columns(parser, values, root):
    def spelled(collected):
        def exactly(cell):
            return type(cell), repr(cell)

        def vector(cell):
            is_vector = isinstance(cell, np.ndarray) or (type(cell) is list and {*map(type, cell)} <= {int, float})
            return np.array(cell, float).tolist() if is_vector else cell

        columns = [(name, [exactly(vector(cell)) for cell in cells]) for name, cells in collected.columns.items()]
        return columns, *collected[1:]

    counting = Counting(parser)
    assert spelled(collect_columns(values, counting, root)) == spelled(collect_columns(values, parser.__call__, root))
    return 1 - counting.calls / len(values)


def compare_rows(parser, features, values, root):
    counting = Counting(parser)
    found = BinaryDecoder(counting, features, root).decode(values)
    expected = RecordDecoder(parser, features, root).decode(values)
    assert outcomes(found) == outcomes(expected)
    assert (found.counts if found.counts is not None else np.ones(len(values))).tolist() == expected.counts.tolist()
    for name, column in expected.outputs.items():
        np.testing.assert_array_equal(found.outputs[name], column)
    return 1 - counting.calls / len(values)


def names(rng, count):
    return list(dict.fromkeys(rng.choice(LOADED) if rng.random() < 0.12 else f"f{i}" for i in range(count)))


def some_features(rng, leaves):
    """`leaves` has the role that suits each field. A few get another, and one column is in no message."""
    roles = {"number": ["absent"], "vector": [], "category": [], "output": [], None: []}
    for name, role in dict(leaves).items():
        role = rng.choice(list(roles)) if rng.random() < 0.05 else role if rng.random() < 0.8 else None
        roles[role].append(name.upper() if rng.random() < 0.1 and name.upper() not in dict(leaves) else name)
    numbers, outputs = tuple(roles["number"]), tuple(roles["output"])
    booleans = tuple((name, "true", "false") for name in numbers if rng.random() < 0.5)
    vectors = tuple((name, WIDTH) for name in roles["vector"])
    return Features(numbers, vectors, tuple(roles["category"]), outputs, outputs, booleans)


def mutated(rng, value, skip):
    """Its frame stays whole, as each new id would be a request to the registry."""
    body = bytearray(value[skip:])
    if body and rng.random() < 0.6:
        body[rng.randrange(len(body))] = rng.choice([0, 1, 2, 4, 0x7F, 0x80, 0xFF, rng.randrange(256)])
        return value[:skip] + bytes(body)
    return value[:skip] + damaged(body, rng)


def a_float(rng):
    return rng.choice([0.0, float("nan"), float("inf"), 1e31]) if rng.random() < 0.03 else rng.gauss(0, 100)


def an_integer(rng, bits):
    size = 1 << rng.choice([1, 6, 13, bits - 1])
    return rng.randrange(-size, size)


def record(name, fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


def avro_type(rng, path, leaves, depth=0):
    """A schema, and a function that draws a value of it."""
    name, unique = ".".join(path), f"T{rng.getrandbits(40)}"
    kind = rng.choice(["scalar"] * 6 + ["vector", "record", "array", "map"] * (depth < 3)) if path else "record"
    if kind == "record":
        keys = names(rng, rng.randint(1, 4 if path else 10))
        inner = {key: avro_type(rng, (*path, key), leaves, depth + 1) for key in keys}
        schema = record(unique, {key: schema for key, (schema, _) in inner.items()})
        draw = lambda: {key: each() for key, (_, each) in inner.items()}  # noqa: E731
    elif kind == "vector":
        items = rng.choice(["float", "double", ["null", "float"], ["double", "null"], "int"])
        schema, role = {"type": "array", "items": items}, "vector"

        def draw():
            cells = [rng.randrange(99) for _ in range(WIDTH if rng.random() < 0.9 else rng.randrange(6))]
            return [None, *cells[1:]] if type(items) is list and rng.random() < 0.1 else cells
    elif kind in ("array", "map"):
        items, each = avro_type(rng, (*path, "k0"), leaves if rng.random() < 0.2 else [], depth + 1)
        schema, role = {"type": kind, "items" if kind == "array" else "values": items}, None

        def draw():
            cells = [each() for _ in range(40 if depth == 1 and rng.random() < 0.02 else rng.randrange(3))]
            return cells if kind == "array" else {f"k{i}": cell for i, cell in enumerate(cells)}
    else:
        decimal = {"logicalType": "decimal", "precision": 4, "scale": 2}
        schema, role, draw = rng.choice(
            [
                *[(kind, "number", lambda: a_float(rng)) for kind in ("double", "float")] * 2,
                ("int", "number", lambda: an_integer(rng, 32)),
                ({"type": "long"}, "number", lambda: an_integer(rng, 64)),
                ({"type": "int", "logicalType": "date"}, "category", lambda: rng.randrange(30000)),
                ({"type": "bytes", **decimal}, "number", lambda: rng.randbytes(rng.randrange(4))),
                ({"type": "fixed", "name": unique, "size": 2, **decimal}, "number", lambda: rng.randbytes(2)),
                ({"type": "enum", "name": unique, "symbols": ["c", "u", "d"]}, "category", lambda: rng.choice("cud")),
                ("boolean", "category", lambda: rng.random() < 0.5),
                ("string", "category", lambda: rng.choice(TEXTS)),
                ("bytes", "category", lambda: rng.randbytes(2)),
                (["string", "double"], "number", lambda: rng.choice([1.5, "2"])),
                ("null", "number", lambda: None),
            ]
        )
    if kind != "record":
        leaves.append((name, role))
    if path and schema != "null" and type(schema) is not list and rng.random() < 0.4:
        return rng.choice([["null", schema], [schema, "null"]]), lambda: None if rng.random() < 0.15 else draw()
    return schema, draw


def avro_messages(registry, schema, rows):
    frame = b"\0" + registry.register("rows", {"schema": json.dumps(schema)})["id"].to_bytes(4)
    parsed, values = fastavro.parse_schema(schema), []
    for row in rows:
        fastavro.schemaless_writer(payload := io.BytesIO(), parsed, row)
        values.append(frame + payload.getvalue())
    return values


def avro_parser(registry, features):
    return AvroParser(Registry(RegistryConfig(url=registry.url)), features.columns)


def change_events(rng, schema, rows):
    fields = {"before": ["null", schema], "after": ["null", schema["name"]], "op": "string"}
    events = [
        {"before": rng.choice([None, row]), "after": row if rng.random() < 0.9 else None, "op": rng.choice("ccuudrx")}
        for row in rows
    ]
    return record("Envelope", fields), events


def generated_avro(registry, seed):
    rng, leaves, values = random.Random(seed), [], []
    wrapping = rng.choice(["none", "none", "none", "debezium", "root", "kept"])
    for _ in range(rng.choice([1, 1, 2])):
        schema, draw = avro_type(rng, (), leaves)
        rows = [draw() for _ in range(COUNT)]
        if wrapping != "none":
            schema, rows = change_events(rng, schema, rows)
        values += avro_messages(registry, schema, rows)
    values += [mutated(rng, value, 5) for value in values] + [b"", b"\0\0", values[0][:5]][: rng.randrange(4)]
    rng.shuffle(values)
    features = some_features(rng, [("after." * (wrapping == "kept") + name, role) for name, role in leaves])
    return avro_parser(registry, features), features, values, rng.choice(["after", "before"]) * (wrapping == "root")


def test_generated_avro(registry):
    assert np.mean([compare(*generated_avro(registry, seed)) for seed in SEEDS], axis=0).min() > 0.03


def varint(value):
    value, out = value % 2**64, bytearray()
    while value > 0x7F:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*out, value])


def delimited(data):
    return varint(len(data)) + data


def protobuf_scalars(rng):
    """For each type, its role, its wire type, and a function that draws its bytes."""
    integers = [
        Type.TYPE_INT32,
        Type.TYPE_INT64,
        Type.TYPE_UINT32,
        Type.TYPE_UINT64,
        Type.TYPE_SINT32,
        Type.TYPE_SINT64,
    ]
    return {
        Type.TYPE_DOUBLE: ("number", 1, lambda: struct.pack("<d", a_float(rng))),
        Type.TYPE_FLOAT: ("number", 5, lambda: struct.pack("<f", a_float(rng))),
        **dict.fromkeys((Type.TYPE_FIXED64, Type.TYPE_SFIXED64), ("number", 1, lambda: rng.randbytes(8))),
        **dict.fromkeys((Type.TYPE_FIXED32, Type.TYPE_SFIXED32), ("number", 5, lambda: rng.randbytes(4))),
        **dict.fromkeys(integers, ("number", 0, lambda: varint(an_integer(rng, 64)))),
        **dict.fromkeys((Type.TYPE_BOOL, Type.TYPE_ENUM), ("category", 0, lambda: varint(rng.choice([0, 1, 1, 7])))),
        Type.TYPE_STRING: ("category", 2, lambda: delimited(rng.choice(TEXTS).encode())),
        Type.TYPE_BYTES: ("category", 2, lambda: delimited(rng.randbytes(2))),
    }


def protobuf_field(rng, file, message, field, path, leaves):
    """Gives the field a type. Returns a function that draws its wire type and its bytes."""
    scalars, kind = protobuf_scalars(rng), rng.choice(["scalar"] * 6 + ["vector", "known", "message"] * (len(path) < 3))
    if kind == "message":
        field.type, field.type_name = Type.TYPE_MESSAGE, f"M{len(file.message_type)}"
        field.label = Type.LABEL_REPEATED if rng.random() < 0.1 else Type.LABEL_OPTIONAL
        inner = protobuf_message(rng, file, path, leaves)
        return lambda: (2, delimited(inner()))
    field.type = rng.choice([*scalars, *[Type.TYPE_DOUBLE, Type.TYPE_FLOAT, Type.TYPE_STRING] * 4])
    if kind == "known":
        known = {"DoubleValue": Type.TYPE_DOUBLE, "StringValue": Type.TYPE_STRING, "Timestamp": Type.TYPE_INT64}
        name = rng.choice(list(known))
        field.type, field.type_name, (role, wire, draw) = (
            Type.TYPE_MESSAGE,
            f".google.protobuf.{name}",
            scalars[known[name]],
        )
        leaves.append((".".join(path), role))
        return lambda: (2, delimited((varint(8 | wire) + draw()) * (rng.random() < 0.9)))
    role, wire, draw = scalars[field.type]
    if field.type == Type.TYPE_ENUM:
        field.type_name = "Colour"
    leaves.append((".".join(path), "vector" if kind == "vector" else role))
    if kind == "vector":
        field.label = Type.LABEL_REPEATED
        sizes = [WIDTH] * 20 + [0, 1, 2]
        packed = lambda: delimited(b"".join(draw() for _ in range(rng.choice(sizes))))  # noqa: E731
        return lambda: (2, packed()) if wire != 2 and rng.random() < 0.95 else (wire, draw())
    return lambda: (wire, draw())


def protobuf_message(rng, file, path, leaves):
    """Adds a type to the file. Returns a function that draws its bytes, as any writer might order and repeat them."""
    message, draws = file.message_type.add(name=f"M{len(file.message_type)}"), {}
    keys = names(rng, rng.randint(1, 4 if path else 10))
    numbers = rng.sample([*range(1, 32), 2047, *[2048] * (rng.random() < 0.2)], len(keys) + 1)
    for key, number in zip(keys, numbers, strict=False):
        field = message.field.add(name=key, json_name=f"j{number}", number=number, label=Type.LABEL_OPTIONAL)
        draws[number] = protobuf_field(rng, file, message, field, (*path, key), leaves)
    singular = [field for field in message.field if field.label == Type.LABEL_OPTIONAL]
    for members in ([singular[:2]] if rng.random() < 0.2 else []) + [[f] for f in singular[2:] if rng.random() < 0.3]:
        for field in members:
            field.oneof_index = len(message.oneof_decl)
        if members:
            message.oneof_decl.add(name=f"o{len(message.oneof_decl)}")

    def draw():
        fields = [(n, *each()) for n, each in draws.items() for _ in range(rng.choices([0, 1, 2], [10, 88, 2])[0])]
        if rng.random() < 0.2:
            _, wire, other = rng.choice(list(protobuf_scalars(rng).values()))
            fields.append((numbers[-1] if rng.random() < 0.8 else rng.choice(numbers), wire, other()))
            rng.shuffle(fields)
        return b"".join(varint(number << 3 | wire) + data for number, wire, data in fields)

    return draw


def protobuf_file(syntax):
    known = [module.DESCRIPTOR.serialized_pb for module in (timestamp_pb2, wrappers_pb2)]
    files = descriptor_pb2.FileDescriptorSet(file=map(descriptor_pb2.FileDescriptorProto.FromString, known))
    file = files.file.add(name="rows.proto", syntax=syntax, dependency=[each.name for each in files.file])
    file.enum_type.add(name="Colour", value=[{"name": "c", "number": 0}, {"name": "u", "number": 1}])
    return files, file


def protobuf_parser(folder, files):
    (folder / "rows.desc").write_bytes(files.SerializeToString())
    return ProtobufParser(ProtobufConfig(descriptor_set=str(folder / "rows.desc"), message="M0"))


def generated_protobuf(folder, seed):
    rng, leaves = random.Random(seed), []
    files, file = protobuf_file(rng.choice(["proto2", "proto3", "proto3"]))
    draw = protobuf_message(rng, file, (), leaves)
    frames = [b"", b"\0\0\0\0\7\0", b"\0\0\0\0\7\2\0", b"\1" + bytes(range(16)) + b"\0"]
    values = [frame + draw() for frame in rng.sample(frames, rng.choice([1, 1, 2])) for _ in range(COUNT)]
    values += [mutated(rng, value, 0) for value in values]
    rng.shuffle(values)
    root = next((name.split(".")[0] for name, _ in leaves if "." in name and rng.random() < 0.2), None)
    features = some_features(rng, [(name.removeprefix(f"{root}."), role) for name, role in leaves])
    return protobuf_parser(folder, files), features, values, root


def test_generated_protobuf(tmp_path):
    assert np.mean([compare(*generated_protobuf(tmp_path, seed)) for seed in SEEDS], axis=0).min() > 0.03


USUAL = Features(("x", "site.load"), (("e", 2),), ("colour",))


def test_usual_avro_is_read_by_columns_across_versions_and_envelopes(registry):
    fields = {
        "id": "string",
        "x": ["null", "double"],
        "site": ["null", record("Site", {"load": "long"})],
        "tags": {"type": "map", "values": {"type": "array", "items": "string"}},
        "e": {"type": "array", "items": ["null", "float"]},
        "colour": "string",
        "error": ["null", "string"],
    }
    rows = [
        {"id": "a" * i, "x": i % 3 or None, "site": {"load": -i} if i % 5 else None, "tags": {"k": ["t"] * (i % 4)}}
        | {"e": [i, 2], "colour": "red", "error": None}
        for i in range(5000)
    ]
    older = record("Row", dict(reversed(fields.items())))
    envelope = record("Envelope", {"after": ["null", older], "op": "string"})
    values = avro_messages(registry, record("Row", fields), rows) + avro_messages(registry, older, rows[:200])
    values += avro_messages(registry, envelope, [{"after": row, "op": "c"} for row in rows[:200]])
    random.Random(0).shuffle(values)
    assert compare(avro_parser(registry, USUAL), USUAL, values)[0] > 0.99


def test_avro_with_a_referenced_schema_is_read_by_columns(registry):
    site, fields = record("Site", {"load": "long"}), {"x": "float", "e": {"type": "array", "items": "double"}}
    rows = [{"x": i, "e": [1, i], "site": {"load": i}} for i in range(500)]
    values = avro_messages(registry, record("Row", fields | {"site": site}), rows)
    registry.register("site", {"schema": json.dumps(site)})
    references = [{"name": "Site", "subject": "site", "version": 1}]
    body = {"schema": json.dumps(record("Row", fields | {"site": "Site"})), "references": references}
    frame = b"\0" + registry.register("rows", body)["id"].to_bytes(4)
    assert compare(avro_parser(registry, USUAL), USUAL, [frame + value[5:] for value in values]).min() > 0.95


def test_a_recursive_avro_schema(registry):
    schema, rows, features = record("Node", {"x": "double", "next": ["null", "Node"]}), [None], Features(("next.x",))
    for i in range(COUNT):
        rows.append({"x": i, "next": rows[-1]})
    assert 0 < compare(avro_parser(registry, features), features, avro_messages(registry, schema, rows[1:]))[0] < 1


def test_usual_protobuf_is_read_by_columns_with_defaults_and_unknown_fields(tmp_path):
    files, file = protobuf_file("proto3")
    fields = [
        {"name": "x", "number": 1, "type": Type.TYPE_DOUBLE},
        {"name": "site", "number": 2, "type": Type.TYPE_MESSAGE, "type_name": "Site"},
        {"name": "e", "number": 3, "type": Type.TYPE_FLOAT, "label": Type.LABEL_REPEATED},
        {"name": "colour", "number": 20, "type": Type.TYPE_ENUM, "type_name": "Colour"},
    ]
    file.message_type.add(name="M0", field=fields)
    file.message_type.add(name="Site", field=[{"name": "load", "number": 1, "type": Type.TYPE_INT32}])
    rng, values = random.Random(0), []
    for i in range(500):
        optional = [b"\x09" + struct.pack("<d", i), b"\x12" + delimited(b"\x08" + varint(-i)), b"\xa0\x01\x01"]
        parts = [
            *rng.sample(optional, i % 4),
            b"\x1a" + delimited(struct.pack("<2f", i, 2)),
            b"\x7a" + delimited(bytes(i)),
        ]
        values.append(b"".join(rng.sample(parts, len(parts))))
    assert compare(protobuf_parser(tmp_path, files), USUAL, values).min() > 0.95


def test_a_proto2_map_key_that_is_not_utf8_spoils_no_row_for_either_reader(tmp_path):
    files, file = protobuf_file("proto2")
    key = {"name": "key", "number": 1, "type": Type.TYPE_STRING}
    pair = [key, {"name": "value", "number": 2, "type": Type.TYPE_INT32}]
    entry = {"name": "TagsEntry", "field": pair, "options": {"map_entry": True}}
    tags = {"name": "tags", "number": 2, "type_name": "TagsEntry", "label": Type.LABEL_REPEATED}
    fields = [{"name": "x", "number": 1, "type": Type.TYPE_INT32}, tags | {"type": Type.TYPE_MESSAGE}]
    file.message_type.add(name="M0", field=fields, nested_type=[entry])
    parser = protobuf_parser(tmp_path, files)
    value = b"\x08\x05" + b"".join(b"\x12" + delimited(b"\x0a\x01" + name + b"\x10\x07") for name in (b"\xe9", b"a"))
    assert parser(value) == {"x": 5, "tags": {"a": 7}}
    assert compare_rows(parser, Features(("x",)), [value] * COUNT, None) > 0.9
