"""The fast readers for arrays of numbers in JSON. They copy from simdjson's tape, with no Python float for a value."""

import math
import re
import struct
from typing import Any

import numpy as np
import simdjson
from numpy.typing import NDArray

from monitor.arrays import count_byte
from monitor.formats.json_shape import Shape
from monitor.formats.records import Draft
from monitor.schema.cells import Invalid, number
from monitor.schema.names import KeyPath

ARRAY_MISFITS = (AttributeError, Invalid, LookupError, RuntimeError, TypeError, ValueError, struct.error)
_OPENING, _CLOSING, _QUOTE = b'[]"'  # a search for a number is quicker than one for bytes
_FIRST_NESTING = re.compile(rb"\[\s*\[").search
_FEW_TENSORS = 8  # up to here, visiting each bracket is quicker than counting them


def flat_buffer(array: Any, size: int, nested: bool) -> Any:
    """The float64 bytes of an array of `size` numbers. simdjson would flatten any array within it.

    `nested` says that the message has an array within an array somewhere, so that this one needs a closer look.
    """
    if len(array) != size or (nested and simdjson.Array in set(map(type, array))):
        raise ValueError
    return array.as_buffer(of_type="d")


def nestings(text: bytes) -> int:
    """How many arrays reach another array before their end and before any string."""
    count, at, find = 0, text.find(_OPENING), text.find
    while (following := find(_OPENING, at + 1)) >= 0:
        if find(_CLOSING, at, following) < 0 and find(_QUOTE, at, following) < 0:
            count += 1
        at = following
    return count


class _ArrayReader:
    def __init__(self, shape: Shape) -> None:
        self._parse = simdjson.Parser().parse
        self._guards = [(_pointer(path), allowed) for path, allowed in shape.guards.items()]
        self._rows_at = None if shape.rows_at is None else _pointer(shape.rows_at)
        self._plain = not (self._guards or self._rows_at)
        self._width = len(shape.numbers) + sum(width for _, width in shape.vectors)
        self._beside_count = len(shape.beside)

    def read(self, values: list[bytes]) -> tuple[Draft, list[int]]:
        # A number takes at least two bytes of text, and the room that stays unused is never touched.
        room = np.empty(len(values) * self._width if self._rows_at is None else sum(map(len, values)) // 2 + 1)
        out, beside = room.data.cast("B"), [list[Any]() for _ in range(self._beside_count)]
        counts: list[int] = []
        left, add, rows, size = [], self._add, 0, 8 * self._width
        for index, value in enumerate(values):
            try:
                counts.append(count := add(value, out, rows * size, beside))
                rows += count
            except ARRAY_MISFITS:
                left.append(index)
                for cells in beside:
                    del cells[rows:]
        matrix = room[: rows * self._width].reshape(-1, self._width)
        beside = [cells or [None] * rows for cells in beside]
        return Draft(self._ordered(matrix), beside, None if self._rows_at is None else np.array(counts, np.intp)), left

    def _add(self, value: bytes, out: memoryview, at: int, beside: list[list[Any]]) -> int:
        """Writes a message's rows from byte `at`, and counts them. The parser is free once its locals are gone."""
        raise NotImplementedError

    def _open(self, value: bytes) -> Any:
        document: Any = self._parse(value)
        for pointer, allowed in self._guards:
            if _cell(document, pointer, True, lists=True) not in allowed:
                raise ValueError
        return document.at_pointer(self._rows_at) if self._rows_at else document

    def _ordered(self, matrix: NDArray[np.float64]) -> NDArray[np.float64]:
        return matrix


class VectorReader(_ArrayReader):
    """Rows that hold vectors, and perhaps numbers too."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self._numbers = [_pointer(path) for path in shape.numbers]
        self._pack = struct.Struct(f"{len(shape.numbers)}d").pack_into
        self._vectors = [(_pointer(path), width) for path, width in shape.vectors]
        self._beside = [(_pointer(path), path in shape.optional) for path in shape.beside]

    def _add(self, value: bytes, out: memoryview, at: int, beside: list[list[Any]]) -> int:
        node: Any = self._parse(value) if self._plain else self._open(value)
        nested = value.find(_OPENING) != value.rfind(_OPENING) and nestings(value) > 0
        rows = (node,) if self._rows_at is None else _array(node)
        for row in rows:
            if self._numbers:
                cells = map(row.at_pointer, self._numbers)
                self._pack(out, at, *[cell if type(cell) is float else number(cell) for cell in cells])
                at += 8 * len(self._numbers)
            for pointer, width in self._vectors:
                out[at : (at := at + 8 * width)] = flat_buffer(row.at_pointer(pointer), width, nested)
            if self._beside:
                for column, (pointer, optional) in zip(beside, self._beside, strict=True):
                    column.append(_cell(row, pointer, optional))
        return len(rows)


class MatrixReader(_ArrayReader):
    """Requests whose rows are arrays of nothing but numbers."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self._width = len(shape.columns) or self._width
        self._columns = [shape.columns.index(name) for (name,) in shape.numbers]

    def _add(self, value: bytes, out: memoryview, at: int, beside: list[list[Any]]) -> int:
        rows, first = self._open(value), _FIRST_NESTING(value)  # which is where the rows begin, or before
        # Where the arrays that were read account for every bracket, none of them hides another.
        counted = first and count_byte(value, _OPENING, first.start()) == 1 + len(rows)
        buffer = _rows_buffer(rows, self._width, not counted and nestings(value) > 1)
        out[at : at + 8 * self._width * len(rows)] = buffer
        return len(rows)

    def _ordered(self, matrix: NDArray[np.float64]) -> NDArray[np.float64]:
        return matrix if self._columns in ([], list(range(self._width))) else matrix.take(self._columns, axis=1)


class TensorReader(_ArrayReader):
    """Requests whose tensors all have the rows as their first dimension."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self._names = names = [name for name, _ in shape.tensors]
        self._shapes = [[0, *within] for _, within in shape.tensors]  # as the last message had them
        widths = {**dict.fromkeys(shape.numbers, 1), **dict(shape.vectors)}
        if list(widths) == [()] and len(names) == 1:
            widths = {(names[0],): self._width}
        self._numeric = [(names.index(name), width) for (name,), width in widths.items()]
        self._beside = [(i, names.index(path[0])) for i, path in enumerate(shape.beside) if path in shape.order]
        sizes = [*self._numeric, *((place, 1) for _, place in self._beside)]
        if any(math.prod(self._shapes[place][1:]) != size for place, size in sizes):
            raise ValueError
        self._arrays = 1 + len(names) + len({place for place, _ in self._numeric})  # that are read in each message

    def _add(self, value: bytes, out: memoryview, at: int, beside: list[list[Any]]) -> int:
        tensors = list(_array(self._open(value)))
        count = self._row_count(tensors)
        nested = 0 if len(tensors) > _FEW_TENSORS and count_byte(value, _OPENING) == self._arrays else nestings(value)
        parts = []
        for place, width in self._numeric:
            array = tensors[place]["data"]
            if nested and len(array) == count and type(array[0]) is simdjson.Array:
                parts.append(_rows_buffer(array, width, nested > 1))
            else:
                parts.append(flat_buffer(array, count * width, nested > 0))
        out[at : at + 8 * self._width * count] = self._side_by_side(parts, count)
        for column, place in self._beside:
            cells = tensors[place]["data"].as_list()
            if len(cells) != count or not {list, dict}.isdisjoint(map(type, cells)):
                raise ValueError
            beside[column] += cells
        return count

    def _row_count(self, tensors: list[Any]) -> int:
        shapes = [tensor["shape"].as_list() for tensor in tensors]
        count: int = shapes[0][0]
        if type(count) is int and count != self._shapes[0][0]:
            self._shapes = [[count, *shape[1:]] for shape in self._shapes]
        if shapes != self._shapes or [tensor["name"] for tensor in tensors] != self._names:
            raise ValueError
        return count

    def _side_by_side(self, parts: list[Any], count: int) -> Any:
        if len(parts) == 1:
            return parts[0]
        if len(parts) == self._width:
            return np.frombuffer(b"".join(parts)).reshape(self._width, count).T.tobytes()
        return np.hstack([np.frombuffer(part).reshape(count, -1) for part in parts]).tobytes()


def _rows_buffer(rows: Any, size: int, nested: bool) -> Any:
    if nested:
        return b"".join([flat_buffer(row, size, True) for row in _array(rows)])
    if set(map(len, rows)) != {size}:
        raise ValueError
    return rows.as_buffer(of_type="d")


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
