"""Finds the fields of many Avro messages at once: one step for each field of their schema moves every cursor."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from monitor.arrays import Mask
from monitor.formats.binary_fields import (
    ByteString,
    Converted,
    Field,
    FixedWidth,
    Integer,
    NestedRecord,
    NumberArray,
    Payloads,
    zigzag,
)
from monitor.schema.batch import Indices
from monitor.schema.limits import MAX_DEPTH

CONVERTER = "driftmon"  # the attribute of a schema that holds the function for its logical type or its symbols

_FLOATS = {"float": ("<f4", 4), "double": ("<f8", 8)}
# Items of varying size take a step each, which is slower than fastavro where there are many.
_MAX_ITEMS, _MAX_BLOCKS = 32, 4
_SPARE_STEPS = 256
_MAX_BRANCHES = 64  # whose index is one byte
_text = partial(bytes.decode, errors="replace")


def scan_avro(payloads: Payloads, schema: Any, named: Mapping[str, Any]) -> Field:
    """`schema` and the types that it names are as fastavro has parsed them."""
    scanner = _Scanner(payloads, named)
    message = scanner.field(schema, payloads.all, 0)
    payloads.leave(scanner.at != payloads.ends)  # cursors never go back, so one that ends well never strayed
    return message


def _kind(schema: Any) -> str:
    return "union" if type(schema) is list else str(schema["type"] if type(schema) is dict else schema)


class _Scanner:
    """Each method moves the cursors of the messages where its value is `present`."""

    def __init__(self, payloads: Payloads, named: Mapping[str, Any]) -> None:
        self._payloads, self._named = payloads, named
        self.at = payloads.starts
        # A field takes a byte or more, so a scan that needs many more steps is one that few of the messages gain by.
        self._steps_left = 2 * len(payloads.data) // len(self.at) + _SPARE_STEPS

    def field(self, schema: Any, present: Mask, depth: int) -> Field:
        self._steps_left -= 1
        if depth > MAX_DEPTH or self._steps_left < 0:
            return self._unread(present)
        field = self._written(schema, present, depth + 1)
        if type(schema) is dict and schema.get("logicalType") == CONVERTER:
            return Converted(self._payloads, present, field, schema[CONVERTER])
        return field

    def _written(self, schema: Any, present: Mask, depth: int) -> Field:
        payloads = self._payloads
        match kind := _kind(schema):
            case "double" | "float":
                dtype, size = _FLOATS[kind]
                return FixedWidth(payloads, present, self._advance(size, present), dtype)
            case "union" if len(schema) <= _MAX_BRANCHES:
                return self._union(schema, present, depth)
            case "int" | "long":
                return Integer(payloads, present, self._long(present))
            case "boolean":
                return Converted(
                    payloads, present, FixedWidth(payloads, present, self._advance(1, present), "u1"), bool
                )
            case "string":
                return Converted(payloads, present, self._bytes(present), _text)
            case "bytes":
                return self._bytes(present)
            case "fixed" if type(size := schema["size"]) is int and 0 <= size < len(payloads.data):
                return ByteString(payloads, present, self._advance(size, present), size * present)
            case "enum":
                indexes, symbols = self._long(present), dict(enumerate(schema["symbols"]))
                payloads.leave(present & (indexes.view(np.uint64) >= len(symbols)))
                return Converted(payloads, present, Integer(payloads, present, indexes), symbols.get)
            case "record" | "error":
                fields = {field["name"]: self.field(field["type"], present, depth) for field in schema["fields"]}
                return NestedRecord(payloads, present, lambda: fields)
            case "array":
                return self._array(schema["items"], present, depth)
            case "map":
                return self._items(["string", schema["values"]], present, depth)
            case "null":
                return Field(payloads, ~payloads.all)
            case _ if type(schema) is str and kind in self._named:
                return self.field(self._named[kind], present, depth)
        return self._unread(present)

    def _unread(self, present: Mask) -> Field:
        self._payloads.leave(present)
        return Field(self._payloads, present)

    def _advance(self, size: int, present: Mask) -> Indices:
        """Returns where the cursors were."""
        at: Indices = self.at
        self.at = at + (size if present is self._payloads.all else size * present)
        return at

    def _long(self, present: Mask) -> Any:
        values, self.at = self._payloads.varint(self.at, present)
        return zigzag(values)

    def _bytes(self, present: Mask) -> Field:
        sizes = self._payloads.length(self._long(present))
        at, self.at = self.at, self.at + sizes
        return ByteString(self._payloads, present, at, sizes)

    def _union(self, branches: list[Any], present: Mask, depth: int) -> Field:
        """It is a column only if, null aside, the whole batch takes one branch."""
        payloads, unmatched, taken = self._payloads, present, []
        tags = payloads.byte(self._advance(1, present))
        for index, branch in enumerate(branches):
            chosen = (tags == 2 * index) & present
            unmatched = unmatched ^ chosen
            if branch != "null" and (count := np.count_nonzero(chosen)):
                taken.append(self.field(branch, payloads.all if count == len(chosen) else chosen, depth))
        payloads.leave(unmatched)
        if len(taken) == 1:
            return taken[0]
        return Field(payloads, np.any([~payloads.all, *(field.present for field in taken)], axis=0))

    def _array(self, items: Any, present: Mask, depth: int) -> Field:
        """Floats are read if they come in one block, with no null. Spark and Connect declare them nullable."""
        kinds = list(map(_kind, items if type(items) is list else [items]))
        floats = [kind for kind in kinds if kind != "null"]
        if len(kinds) > 2 or len(floats) != 1 or floats[0] not in _FLOATS:
            return self._items([items], present, depth)
        payloads, (dtype, size), gap = self._payloads, _FLOATS[floats[0]], int(type(items) is list)
        counts = payloads.length(self._long(present))
        at, self.at = self.at, self.at + counts * (gap + size)
        payloads.leave(self._long(counts > 0) != 0)
        if gap:
            self._require_tags(at, counts * (self.at <= payloads.ends), 1 + size, 2 * kinds.index(floats[0]))
        return NumberArray(payloads, present, at, counts, dtype, gap)

    def _require_tags(self, at: Indices, counts: Indices, stride: int, tag: int) -> None:
        for count in np.unique(counts[counts > 0]).tolist():
            rows = np.flatnonzero(counts == count)
            items = self._payloads.read(at[rows], f"V{count * stride}").view(np.uint8).reshape(len(rows), -1)
            self._payloads.left[rows] |= (items[:, ::stride] != tag).any(axis=1)

    def _items(self, parts: list[Any], present: Mask, depth: int) -> Field:
        """Passes over an array or a map. A block that gives its size in bytes has a negative count, and is left."""
        payloads, more = self._payloads, present
        for _ in range(_MAX_BLOCKS):
            counts = payloads.length(self._long(more))
            payloads.leave(counts > _MAX_ITEMS)
            counts *= ~payloads.left
            if not (more := counts > 0).any():
                break
            for item in range(counts.max()):
                for part in parts:
                    self.field(part, counts > item, depth)
        payloads.leave(more)
        return Field(payloads, present)
