"""Avro messages in Confluent's framing. Each is read by the schema that it was written with."""

import io
import json
import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

import fastavro
from fastavro.schema import SchemaParseException

from monitor.formats.framing import split_frame
from monitor.formats.registry import Reference, Registered, Registry
from monitor.schema.cells import Invalid
from monitor.schema.names import fold

log = logging.getLogger(__name__)

_MAX_SCHEMAS = 1000
_MAX_REFERENCES = 100
_ASK_AGAIN_AFTER = 60  # seconds, for an id that the registry lacked
# fastavro has no error type of its own for damaged bytes or an unsound schema.
_UNREADABLE = (ArithmeticError, AttributeError, EOFError, LookupError, MemoryError, TypeError, ValueError)


@dataclass(frozen=True)
class _Known:
    schema: Any  # None where there is no usable one
    expires: float = math.inf


class AvroParser:
    """`names` are a model's: a field that has been renamed, with its old name as an alias, still answers to it."""

    def __init__(self, registry: Registry, names: Sequence[str], clock: Callable[[], float] = time.monotonic) -> None:
        self._registry = registry
        self._wanted = {part for name in names for part in fold(name).split(".")}
        self._clock = clock
        self._known: dict[int | UUID, _Known] = {}

    def __call__(self, value: bytes) -> Any:
        schema_id, payload = split_frame(value)
        schema, stream = self._schema(schema_id), io.BytesIO(payload)
        if schema is None:
            raise Invalid("unknown_schema")
        try:
            record = fastavro.schemaless_reader(stream, schema, None)
        except RecursionError:
            raise Invalid("too_large") from None
        except _UNREADABLE:
            raise Invalid("malformed") from None
        if stream.tell() != len(payload):
            raise Invalid("malformed")
        return record

    def _schema(self, schema_id: int | UUID) -> Any:
        known = self._known.get(schema_id)
        if known is None or known.expires <= self._clock():
            known = self._fetch(schema_id)
            if len(self._known) >= _MAX_SCHEMAS:
                # Ids out of damaged bytes go first, so that they cannot push out the schemas in use.
                del self._known[min(self._known, key=lambda key: self._known[key].expires)]
            self._known[schema_id] = known
        return known.schema

    def _fetch(self, schema_id: int | UUID) -> _Known:
        try:
            return _Known(self._parse(self._registry.by_id(schema_id), {}, set()))
        except (SchemaParseException, RecursionError, *_UNREADABLE) as error:
            log.warning("messages with schema id %s cannot be read: %s", schema_id, error)
            return _Known(None, self._clock() + _ASK_AGAIN_AFTER)

    def _parse(self, registered: Registered | None, named: dict[str, Any], seen: set[Reference]) -> Any:
        if registered is None:
            raise ValueError("the registry lacks that schema, or one that it refers to")
        if registered.schema_type != "AVRO":
            raise ValueError(f"the registry has it as {registered.schema_type}, not as Avro")
        for reference in registered.references or ():
            if len(seen) > _MAX_REFERENCES:
                raise ValueError(f"it refers to more than the limit of {_MAX_REFERENCES} other schemas")
            if reference not in seen:
                seen.add(reference)
                self._parse(self._registry.by_reference(reference), named, seen)
        return fastavro.parse_schema(json.loads(registered.schema, object_hook=self._under_wanted_names), named)

    def _under_wanted_names(self, node: dict[str, Any]) -> dict[str, Any]:
        """Names are not in Avro's bytes, so a field can simply be given the one that the model knows."""
        if node.get("type") in ("record", "error"):
            unclaimed = self._wanted - {fold(field["name"]) for field in node["fields"]}
            for field in node["fields"]:
                aliases = [alias for alias in field.get("aliases", ()) if fold(alias) in unclaimed]
                if aliases and fold(field["name"]) not in self._wanted:
                    field["name"] = aliases[0]
        return node
