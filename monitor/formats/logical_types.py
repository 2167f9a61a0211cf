"""The dates, times and decimals that a schema declares: Connect's, Debezium's and Avro's own.

A value that does not fit its type stays as it was written, so it matters only to a model that reads it.
"""

from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any

from monitor.schema.cells import Moment
from monitor.schema.limits import MAX_DEPTH
from monitor.schema.wrappers import decimal

Convert = Callable[[Any], Any]

_CONNECT, _DEBEZIUM = "org.apache.kafka.connect.data.", "io.debezium.time."
_DECIMALS = ("decimal", _CONNECT + "Decimal")
# Seconds in each unit. A time of day counts from midnight.
_UNITS = {
    **dict.fromkeys(("date", _CONNECT + "Date", _DEBEZIUM + "Date"), 86_400.0),
    **{prefix + kind: 1e-3 for prefix in (_CONNECT, _DEBEZIUM) for kind in ("Time", "Timestamp")},
    **{_DEBEZIUM + "Micro" + kind: 1e-6 for kind in ("Time", "Timestamp")},
    **{_DEBEZIUM + "Nano" + kind: 1e-9 for kind in ("Time", "Timestamp")},
    **{
        f"{kind}-{unit}": size
        for kind in ("time", "timestamp", "local-timestamp")
        for unit, size in (("millis", 1e-3), ("micros", 1e-6), ("nanos", 1e-9))
    },
}


def converter(name: object, scale: Any = 0) -> Convert | None:
    """For a value of the logical type with that name, if it is one of these."""
    if name in _DECIMALS:
        return partial(_decimal, scale)
    return partial(_moment, _UNITS[name]) if isinstance(name, str) and name in _UNITS else None


def declared_scale(schema: dict[str, Any]) -> Any:
    parameters = schema.get("parameters") or schema.get("connect.parameters")
    return schema.get("scale", parameters.get("scale", 0) if type(parameters) is dict else 0)


def json_converter(schema: Any, depth: int = 0) -> Convert | None:
    """For a value of Connect's own kind of schema, or of the JSON Schema that its converter registers."""
    if type(schema) is not dict or depth > MAX_DEPTH:
        return None
    if (name := schema.get("name") or schema.get("title")) and (found := converter(name, declared_scale(schema))):
        return found
    fields = schema.get("properties")
    if type(schema.get("fields")) is list:
        fields = {str(field.get("field")): field for field in schema["fields"] if type(field) is dict}
    if type(fields) is dict:
        each = {key: found for key, field in fields.items() if (found := json_converter(field, depth + 1))}
        return partial(_fields, each) if each else None
    if type(schema.get("oneOf")) is list:
        branches = [branch for branch in schema["oneOf"] if branch != {"type": "null"}]
        return json_converter(branches[0], depth + 1) if len(branches) == 1 else None
    inner = schema.get("items") or schema.get("values") or schema.get("additionalProperties")
    return partial(_items, found) if inner and (found := json_converter(inner, depth + 1)) else None


def _fields(each: dict[str, Convert], record: Any) -> Any:
    if type(record) is dict:
        for key in each.keys() & record.keys():
            record[key] = each[key](record[key])
    return record


def _items(convert: Convert, items: Any) -> Any:
    if type(items) is dict:
        return {key: convert(item) for key, item in items.items()}
    return list(map(convert, items)) if type(items) is list else items


def _decimal(scale: Any, value: Any) -> Any:
    """Null is a Decimal too, which keeps the column from a reader that would take base64 digits for a number."""
    try:
        return Decimal("NaN") if value is None else decimal(value, scale)
    except (ArithmeticError, TypeError, ValueError):
        return value


def _moment(unit: float, value: Any) -> Any:
    return Moment(value, unit) if type(value) is int else value
