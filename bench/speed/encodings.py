"""The same rows as flat JSON, as Avro and as Protobuf, the last two in Confluent's framing."""

import io
import json
import random
from pathlib import Path
from typing import Any

import fastavro
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from bench.speed.rows import CATEGORY, VECTOR, WIDEST_OBJECT, Record, Shape, table

AVRO_SCHEMA, DESCRIPTOR_SET, MESSAGE = "rows.avsc", "rows.desc", "Row"
_Field = descriptor_pb2.FieldDescriptorProto
# Avro's names. Any other field is a double.
_TYPES = {VECTOR: "float", "at": "long", CATEGORY: "string", "id": "string", "note": "string"}
_PROTOBUF_TYPES = {
    "double": _Field.TYPE_DOUBLE,
    "float": _Field.TYPE_FLOAT,
    "long": _Field.TYPE_INT64,
    "string": _Field.TYPE_STRING,
}


def records_of(shape: Shape) -> list[Record]:
    """Rows with a category also have 5% of their features null, and an id, a time and a note that no model reads."""
    count = 2000 if shape.width > WIDEST_OBJECT else 10_000
    chance, rows = random.Random(2), table(count, shape.width, 2, shape.category).to_pylist()
    return [_with_nulls_and_text(row, chance) for row in rows] if shape.category else rows


def _with_nulls_and_text(row: Record, chance: random.Random) -> Record:
    cells = {name: None if name != CATEGORY and chance.random() < 0.05 else cell for name, cell in row.items()}
    before = {"id": f"{chance.getrandbits(128):032x}", "at": 1_772_366_400_000 + chance.getrandbits(30)}
    return before | cells | {"note": f"order {chance.getrandbits(20)}" + " lorem ipsum" * chance.randrange(8)}


def write_schemas(folder: Path, records: list[Record]) -> None:
    fields, file = [], descriptor_pb2.FileDescriptorProto(name="rows.proto", syntax="proto3")
    message = file.message_type.add(name=MESSAGE)
    for number, name in enumerate(records[0], 1):
        kind: Any = _TYPES.get(name, "double")
        field = message.field.add(name=name, number=number, type=_PROTOBUF_TYPES[kind], label=_Field.LABEL_OPTIONAL)
        if name == VECTOR:
            kind, field.label = {"type": "array", "items": kind}, _Field.LABEL_REPEATED
        elif any(record[name] is None for record in records):
            kind, field.proto3_optional, field.oneof_index = ["null", kind], True, len(message.oneof_decl)
            message.oneof_decl.add(name=f"_{name}")
        fields.append({"name": name, "type": kind})
    (folder / AVRO_SCHEMA).write_text(json.dumps({"type": "record", "name": MESSAGE, "fields": fields}))
    (folder / DESCRIPTOR_SET).write_bytes(descriptor_pb2.FileDescriptorSet(file=[file]).SerializeToString())


def avro_schema(folder: Path) -> Any:
    return fastavro.parse_schema(json.loads((folder / AVRO_SCHEMA).read_text()))


def protobuf_class(folder: Path) -> Any:
    pool = descriptor_pool.DescriptorPool()
    pool.Add(descriptor_pb2.FileDescriptorSet.FromString((folder / DESCRIPTOR_SET).read_bytes()).file[0])
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(MESSAGE))


def encoded(folder: Path, records: list[Record], schema_id: int) -> dict[str, list[bytes]]:
    """By `source.format`."""
    frame, schema, row = b"\0" + schema_id.to_bytes(4), avro_schema(folder), protobuf_class(folder)

    def as_avro(record: Record) -> bytes:
        fastavro.schemaless_writer(payload := io.BytesIO(), schema, record)
        return frame + payload.getvalue()

    return {
        "json": [json.dumps(record).encode() for record in records],
        "avro": list(map(as_avro, records)),
        "protobuf": [frame + b"\0" + row(**record).SerializeToString() for record in records],
    }
