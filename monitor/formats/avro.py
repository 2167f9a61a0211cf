"""Avro messages in Confluent's framing. Each is read by the schema that it was written with."""

import io
import json
import time
from collections.abc import Callable, Sequence
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS
from fastavro.schema import SchemaParseException

from monitor.formats.avro_scan import CONVERTER, scan_avro
from monitor.formats.binary_fields import Field, Payloads
from monitor.formats.framing import split_frame
from monitor.formats.logical_types import converter, declared_scale
from monitor.formats.registry import Reference, Registered, Registry, SchemaCache
from monitor.schema.cells import Invalid
from monitor.schema.limits import MAX_CONTAINERS
from monitor.schema.names import fold

_MAX_REFERENCES = 100
# fastavro has no error type of its own for damaged bytes or an unsound schema.
_UNREADABLE = (ArithmeticError, AttributeError, EOFError, LookupError, MemoryError, TypeError, ValueError)

# fastavro's own logical types raise for a value that Python cannot hold, in any field. Ours takes their place.
_CONVERTED = ("int", "long", "bytes", "fixed", "enum")


def _convert(value: Any, schema: Any, reader_schema: Any) -> Any:
    return schema[CONVERTER](value)


LOGICAL_READERS.update({f"{kind}-{CONVERTER}": _convert for kind in (*_CONVERTED, "null", "record")})


class AvroParser:
    """`names` are a model's: a field that has been renamed, with its old name as an alias, still answers to it."""

    def __init__(self, registry: Registry, names: Sequence[str], clock: Callable[[], float] = time.monotonic) -> None:
        self._registry = registry
        self._wanted = {part for name in names for part in fold(name).split(".")}
        self._schemas = SchemaCache(registry, self._build, clock)
        self._empties = 0  # in this message

    def __call__(self, value: bytes) -> Any:
        schema_id, payload = split_frame(value)
        schema, stream = self._schemas.get(schema_id), io.BytesIO(payload)
        if schema is None:
            raise Invalid("unknown_schema")
        self._empties = 0
        try:
            record: Any = fastavro.schemaless_reader(stream, schema, None, handle_unicode_errors="replace")
        except RecursionError:
            raise Invalid("too_large") from None
        except _UNREADABLE:
            raise Invalid("malformed") from None
        if stream.tell() != len(payload):
            raise Invalid("malformed")
        return record["value"]

    def scan(self, values: list[bytes], sample: bytes) -> Field:
        schema_id, payload = split_frame(sample)
        schema: Any = self._schemas.get(schema_id)
        payloads = Payloads(values, len(sample) - len(payload))
        return scan_avro(payloads, schema["fields"][0]["type"], schema["__named_schemas"])

    def _build(self, registered: Registered) -> Any:
        """Only a record keeps the schemas that it refers to. One of a single field has the same bytes as the field."""
        named: dict[str, Any] = {}
        try:
            field = {"name": "value", "type": self._load(registered, named, set())}
            return fastavro.parse_schema({"type": "record", "name": "_DriftmonMessage", "fields": [field]}, named)
        except (SchemaParseException, *_UNREADABLE) as error:
            raise ValueError(str(error)) from None

    def _load(self, registered: Registered | None, named: dict[str, Any], seen: set[Reference]) -> Any:
        """The schema as JSON. Those that it refers to are parsed into `named`."""
        if registered is None:
            raise ValueError("the registry lacks a schema that it refers to")
        if registered.schema_type != "AVRO":
            raise ValueError(f"the registry has it as {registered.schema_type}, not as Avro")
        for reference in registered.references or ():
            if len(seen) > _MAX_REFERENCES:
                raise ValueError(f"it refers to more than the limit of {_MAX_REFERENCES} other schemas")
            if reference not in seen:
                seen.add(reference)
                fastavro.parse_schema(self._load(self._registry.by_reference(reference), named, seen), named)
        return json.loads(registered.schema, object_hook=self._for_reading)

    def _for_reading(self, node: dict[str, Any]) -> dict[str, Any]:
        """Without what fastavro is stricter about than the registry, and reading by the writer's schema never needs."""
        node.pop("default", None)
        logical, kind = node.pop("logicalType", None), node.get("type")
        convert = converter(logical, declared_scale(node)) or converter(node.get("connect.name"), declared_scale(node))
        if kind == "enum" and type(symbols := node.get("symbols")) is list:
            node["symbols"] = [f"_{i}" for i in range(len(symbols))]
            convert = dict(zip(node["symbols"], symbols, strict=True)).get
        if convert and kind in _CONVERTED:
            node |= {"logicalType": CONVERTER, CONVERTER: convert}
        if kind in ("record", "error") and "fields" in node:
            self._rename(node["fields"])
        counted = {"logicalType": CONVERTER, CONVERTER: self._count_empty}
        if kind == "array" and node.get("items") in ("null", {"type": "null"}):
            node["items"] = {"type": "null"} | counted
        elif kind == "record" and "fields" in node and all(field["type"] == "null" for field in node["fields"]):
            node |= counted
        return node

    def _count_empty(self, value: Any) -> Any:
        """It takes no bytes, so the end of a message would not stop an array of them whose count is damaged."""
        self._empties += 1
        if self._empties > MAX_CONTAINERS:
            raise Invalid("too_large")
        return value

    def _rename(self, fields: list[dict[str, Any]]) -> None:
        """Names are not in Avro's bytes, so a field can simply be given the one that the model knows."""
        unclaimed = self._wanted - {fold(field["name"]) for field in fields}
        for field in fields:
            aliases = [alias for alias in field.get("aliases", ()) if fold(alias) in unclaimed]
            if aliases and fold(field["name"]) not in self._wanted:
                field["name"] = aliases[0]
