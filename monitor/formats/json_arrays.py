"""The fast readers for arrays of numbers in JSON. They copy from simdjson's tape, with no Python float for a value."""

import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
import simdjson
from numpy.typing import NDArray

from monitor.formats.json_shape import Shape
from monitor.formats.records import Draft
from monitor.schema.cells import Invalid, number
from monitor.schema.names import KeyPath

ARRAY_MISFITS = (AttributeError, Invalid, LookupError, RuntimeError, TypeError, ValueError)


def flat_buffer(array: Any, size: int, nested: bool) -> Any:
    """The float64 bytes of an array of `size` numbers. simdjson would flatten any array within it.

    `nested` says that the message has an array within an array somewhere, so that this one needs a closer look.
    """
    if len(array) != size or (nested and simdjson.Array in set(map(type, array))):
        raise ValueError
    return array.as_buffer(of_type="d")


def nestings(text: bytes) -> int:
    """How many arrays reach another array before their end and before any string."""
    count, at, find = 0, text.find(b"["), text.find
    while (following := find(b"[", at + 1)) >= 0:
        if find(b"]", at, following) < 0 and find(b'"', at, following) < 0:
            count += 1
        at = following
    return count


class _ArrayReader:
    """Each kind of message adds its rows to `_data`, in the order that they come in."""

    def __init__(self, shape: Shape) -> None:
        self._parser = simdjson.Parser()
        self._guards = [(_pointer(path), allowed) for path, allowed in shape.guards.items()]
        self._rows_at = None if shape.rows_at is None else _pointer(shape.rows_at)
        self._width = len(shape.numbers) + sum(width for _, width in shape.vectors)
        self._beside_count = len(shape.beside)

    def read(self, values: list[bytes]) -> tuple[Draft, list[int]]:
        parts: list[Any] = []
        beside: list[list[Any]] = [[] for _ in range(self._beside_count)]
        counts, left, rows = [], [], 0
        for index, value in enumerate(values):
            before = len(parts)
            try:
                counts.append(count := self._message(value, parts, beside))
                rows += count
            except ARRAY_MISFITS:
                left.append(index)
                del parts[before:]
                for cells in beside:
                    del cells[rows:]
        beside = [cells or [None] * rows for cells in beside]
        return Draft(self._matrix(parts), beside, None if self._rows_at is None else np.array(counts, np.intp)), left

    def _message(self, value: bytes, parts: list[Any], beside: list[list[Any]]) -> int:
        """The parser can be used again only once these locals are gone."""
        document: Any = self._parser.parse(value)
        for pointer, allowed in self._guards:
            if _cell(document, pointer, True, lists=True) not in allowed:
                raise ValueError
        return self._add(document.at_pointer(self._rows_at) if self._rows_at else document, value, parts, beside)

    def _add(self, node: Any, value: bytes, parts: list[Any], beside: list[list[Any]]) -> int:
        """Adds buffers to `parts` and cells to `beside`, and returns the number of rows."""
        raise NotImplementedError

    def _matrix(self, parts: list[Any]) -> NDArray[np.float64]:
        return _joined(parts, self._width)


class VectorReader(_ArrayReader):
    """Rows that hold vectors, and perhaps numbers too."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self._numbers = [_pointer(path) for path in shape.numbers]
        self._pack = struct.Struct(f"{len(shape.numbers)}d").pack
        self._vectors = [(_pointer(path), width) for path, width in shape.vectors]
        self._beside = [(_pointer(path), path in shape.optional) for path in shape.beside]

    def _add(self, node: Any, value: bytes, parts: list[Any], beside: list[list[Any]]) -> int:
        nested = nestings(value) > 0
        rows = (node,) if self._rows_at is None else _array(node)
        for row in rows:
            if self._numbers:
                cells = map(row.at_pointer, self._numbers)
                parts.append(self._pack(*[cell if type(cell) is float else number(cell) for cell in cells]))
            for pointer, width in self._vectors:
                parts.append(flat_buffer(row.at_pointer(pointer), width, nested))
            if self._beside:
                for column, (pointer, optional) in zip(beside, self._beside, strict=True):
                    column.append(_cell(row, pointer, optional))
        return len(rows)


class MatrixReader(_ArrayReader):
    """Requests whose rows are arrays of nothing but numbers."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self._size = len(shape.columns) or self._width
        self._columns = [shape.columns.index(name) for (name,) in shape.numbers]

    def _add(self, node: Any, value: bytes, parts: list[Any], beside: list[list[Any]]) -> int:
        parts.append(_rows_buffer(node, self._size, nestings(value) > 1))
        return len(node)

    def _matrix(self, parts: list[Any]) -> NDArray[np.float64]:
        matrix = _joined(parts, self._size)
        return matrix if self._columns in ([], list(range(self._size))) else matrix.take(self._columns, axis=1)


class TensorReader(_ArrayReader):
    """Requests whose tensors all have the rows as their first dimension."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self._tensors = [(name, list(within)) for name, within in shape.tensors]
        names = [name for name, _ in shape.tensors]
        widths = {**dict.fromkeys(shape.numbers, 1), **dict(shape.vectors)}
        if list(widths) == [()] and len(names) == 1:
            widths = {(names[0],): self._width}
        self._numeric = [(names.index(name), width) for (name,), width in widths.items()]
        self._beside = [(i, names.index(path[0])) for i, path in enumerate(shape.beside) if path in shape.order]
        sizes = [*self._numeric, *((place, 1) for _, place in self._beside)]
        if any(math.prod(self._tensors[place][1]) != size for place, size in sizes):
            raise ValueError

    def _add(self, node: Any, value: bytes, parts: list[Any], beside: list[list[Any]]) -> int:
        tensors, nested = list(_array(node)), nestings(value)
        count: int = tensors[0]["shape"][0]
        for tensor, (name, within) in zip(tensors, self._tensors, strict=True):
            if tensor["name"] != name or tensor["shape"].as_list() != [count, *within]:
                raise ValueError
        for place, width in self._numeric:
            data = tensors[place]["data"]
            if nested and len(data) == count and type(data[0]) is simdjson.Array:
                parts.append(_rows_buffer(data, width, nested > 1))
            else:
                parts.append(flat_buffer(data, count * width, nested > 0))
        for column, place in self._beside:
            cells = tensors[place]["data"].as_list()
            if len(cells) != count or not {list, dict}.isdisjoint(map(type, cells)):
                raise ValueError
            beside[column] += cells
        return len(range(count))

    def _matrix(self, parts: list[Any]) -> NDArray[np.float64]:
        step = len(self._numeric)
        blocks = [_joined(parts[i::step], width) for i, (_, width) in enumerate(self._numeric)]
        return blocks[0] if step == 1 else np.hstack(blocks)


def _rows_buffer(rows: Any, size: int, nested: bool) -> Any:
    if nested:
        return b"".join([flat_buffer(row, size, True) for row in _array(rows)])
    if set(map(len, rows)) != {size}:
        raise ValueError
    return rows.as_buffer(of_type="d")


def _joined(parts: Sequence[Any], width: int) -> NDArray[np.float64]:
    return np.frombuffer(bytearray().join(parts)).reshape(-1, width)


def _array(node: Any) -> Any:
    if type(node) is not simdjson.Array:
        raise TypeError
    return node


def _cell(node: Any, pointer: str, optional: bool, *, lists: bool = False) -> Any:
    try:
        cell = node.at_pointer(pointer)
    except KeyError:
        if not optional:
            raise
        return None
    if lists and type(cell) is simdjson.Array:
        return cell.as_list()
    if isinstance(cell, simdjson.Array | simdjson.Object):
        raise TypeError
    return cell


def _pointer(path: KeyPath) -> str:
    return "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path)
