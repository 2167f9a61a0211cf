"""Finds the row inside a Kafka Connect or Debezium envelope, or under a configured path."""

import base64
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from monitor.schema.cells import Invalid
from monitor.schema.limits import MAX_DEPTH
from monitor.schema.names import KeyPath, Names, fold

LIVE = ("c", "u")  # Debezium's create and update
SNAPSHOT = "r"
_OPERATIONS = (*LIVE, SNAPSHOT, "d", "t", "m")
MARKERS = ("__op", "__deleted")  # what Debezium's flattening transform adds to a row
# What Debezium sends for a large value that an update left alone.
UNCHANGED = "__debezium_unavailable_value"


@dataclass(frozen=True)
class Opened:
    row: Any
    path: KeyPath  # from the message to the row
    # The fields that made this message a row, each with the values that would do so again.
    guards: dict[KeyPath, tuple[Any, ...]]
    converted: bool  # some of the row's values are not as the message spells them


class Envelope:
    """`names` are a model's. Where they spell out an envelope's keys, as in `after.x`, it stays around the row."""

    def __init__(self, root: str | None, names: Iterable[str] = (), operations: Collection[str] = LIVE) -> None:
        self._root = [Names([key]) for key in root.split(".")] if root else []
        self._kept = {fold(name).partition(".")[0] for name in names if "." in name}
        self._operations = tuple(operations)

    def open(self, message: Any) -> Opened:
        path: KeyPath = ()
        guards: dict[KeyPath, tuple[Any, ...]] = {}
        row, converted = message, False
        if type(row) is dict and len(row) == 2 and "schema" in row and "payload" in row:
            converted = _convert_decimals(row["schema"], row["payload"])
            row, path = row["payload"], ("payload",)
        if _is_change_event(row):
            guards[*path, "op"] = self._require(row["op"], self._operations)
            row, path = row.get("after"), (*path, "after")
        if row is None:
            raise Invalid("not_a_row")
        if type(row) is dict:
            for key, allowed in zip(MARKERS, (self._operations, ("false", False)), strict=True):
                if key in row:
                    guards[*path, key] = self._require(row[key], allowed)
        path = self._rooted(message, path) if self._root else self._trimmed(path)
        for key in path:
            message = message[key]
        return Opened(message, path, guards, converted)

    @staticmethod
    def _require(value: Any, allowed: tuple[Any, ...]) -> tuple[Any, ...]:
        if value not in allowed:
            raise Invalid("not_a_row")
        return allowed

    def _trimmed(self, path: KeyPath) -> KeyPath:
        return next((path[:i] for i, key in enumerate(path) if key in self._kept), path)

    def _rooted(self, node: Any, path: KeyPath) -> KeyPath:
        """The configured path may start at the message, or inside any of its envelopes."""
        for depth in range(len(path) + 1):
            if found := self._follow(node):
                return (*path[:depth], *found)
            node = node[path[depth]] if depth < len(path) else None
        raise Invalid("no_features")

    def _follow(self, node: Any) -> KeyPath | None:
        path = []
        for step in self._root:
            if type(node) is not dict or (key := step.spelled_in(node)[0]) not in node:
                return None
            node = node[key]
            path.append(key)
        return tuple(path)


def _is_change_event(row: Any) -> bool:
    """A plain row may have fields named `op`, `source` or `after` too, but not objects in them."""
    if type(row) is not dict or row.get("op") not in _OPERATIONS:
        return False
    return any(type(row.get(key)) is dict for key in ("after", "before", "source")) or row.get("after", 0) is None


def _convert_decimals(schema: Any, record: Any, depth: int = 0) -> bool:
    """Turn Connect's base64 decimals into numbers, in place. True if the schema has any."""
    fields = schema.get("fields") if type(schema) is dict else None
    if type(fields) is not list or type(record) is not dict or depth > MAX_DEPTH:
        return False
    found = False
    try:
        for field in fields:
            key, kind = field["field"], field.get("name")
            value = record.get(key)
            if kind == "org.apache.kafka.connect.data.Decimal":
                found = True
                if type(value) is str:
                    record[key] = _decimal(value, field["parameters"]["scale"])
            elif kind == "io.debezium.data.VariableScaleDecimal":
                found = True
                if value is not None:
                    record[key] = _decimal(value["value"], value["scale"])
            elif type(value) is dict:
                found |= _convert_decimals(field, value, depth + 1)
    except (ArithmeticError, KeyError, TypeError, ValueError):
        raise Invalid("malformed") from None
    return found


def _decimal(encoded: str, scale: int | str) -> Decimal:
    unscaled = int.from_bytes(base64.b64decode(encoded, validate=True), signed=True)
    return Decimal(f"{unscaled}e{-int(scale)}")
