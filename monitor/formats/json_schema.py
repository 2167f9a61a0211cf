"""JSON in Confluent's framing, with the dates and decimals that its registered schema declares."""

import json
from typing import Any

from monitor.formats.framing import is_framed, split_frame
from monitor.formats.json_text import parse_json
from monitor.formats.logical_types import Convert, json_converter
from monitor.formats.registry import Registered, Registry, SchemaCache


class JsonSchemaParser:
    """JSON can be read without its schema, so one that the registry lacks makes no message invalid."""

    def __init__(self, registry: Registry) -> None:
        self._schemas = SchemaCache(registry, _converter)

    def __call__(self, value: bytes) -> Any:
        message = parse_json(value)
        convert = self._schemas.get(split_frame(value)[0]) if is_framed(value) else None
        return convert(message) if convert else message


def _converter(registered: Registered) -> Convert | None:
    return json_converter(json.loads(registered.schema))
