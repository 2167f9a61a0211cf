"""Fast readers for JSON messages of one known shape.

Each message is parsed by itself, so none can shift its neighbours. `read` returns a draft, and the indexes of the
messages that did not fit the shape, whose rows it leaves blank.
"""

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter, length_hint
from typing import Any, Literal, Self

import msgspec
import numpy as np
import simdjson
from numpy.typing import NDArray

from monitor.formats.json_structs import MISFITS, Cells, message_struct
from monitor.formats.records import Draft
from monitor.schema.cells import Invalid, number
from monitor.schema.names import KeyPath


@dataclass(frozen=True)
class Shape:
    """Where a message holds each feature, with keys spelled as it spells them."""

    numbers: tuple[KeyPath, ...]
    vectors: tuple[tuple[KeyPath, int], ...]
    beside: tuple[KeyPath, ...]  # categories and outputs
    guards: dict[KeyPath, tuple[Any, ...]]
    order: tuple[KeyPath, ...]  # as they come in the message
    optional: frozenset[KeyPath] = frozenset()


class NumberReader:
    """Decodes into typed structs, which skip other fields and build no keys, and packs their cells into one buffer."""

    def __init__(self, shape: Shape) -> None:
        # msgspec tries the next declared field first, so the message's own order is the fastest.
        numbers = set(shape.numbers)
        kinds: dict[KeyPath, Any] = {path: float | None for path in shape.order if path in numbers}
        kinds |= dict.fromkeys(shape.beside, Any)
        for path, allowed in shape.guards.items():
            kinds[path] = Literal[tuple(value for value in allowed if isinstance(value, str))]
        whole, self._cells, paths = message_struct(kinds, dict.fromkeys(shape.optional), closed=False)
        gaps = dict.fromkeys(numbers, math.nan) | dict.fromkeys(shape.beside)
        # Beside an unknown key, a feature that seems absent may only be spelled otherwise, so this allows none.
        partial = message_struct(kinds, gaps, closed=True)[0]
        self._decode: Callable[[bytes], Any] = msgspec.json.Decoder(whole, strict=False).decode
        self._other: Callable[[bytes], Any] = msgspec.json.Decoder(partial, strict=False).decode
        place = {path: i for i, path in enumerate(paths)}
        places = sorted(place[path] for path in numbers)
        self._numbers = None if len(places) == len(paths) else _picker(places)
        self._categories = [place[path] for path in shape.beside]
        columns = np.searchsorted(places, [place[path] for path in shape.numbers])
        self._columns = None if (columns == np.arange(len(columns))).all() else columns
        self._blank = tuple(map(gaps.get, paths))
        self._width = len(numbers)

    @classmethod
    def build(cls, shape: Shape) -> Self | None:
        """None for a key that msgspec cannot match: one with a quote, a backslash or a control character."""
        try:
            return cls(shape)
        except ValueError:
            return None

    def read(self, values: list[bytes]) -> tuple[Draft, list[int]]:
        left: list[int] = []
        categories: list[list[Any]] = [[] for _ in self._categories]
        rows = self._rows(values, left)
        if self._numbers:
            rows = map(self._numbers, self._noting_categories(rows, categories))
        matrix = _packed(rows, self._width)
        return Draft(matrix if self._columns is None else matrix.take(self._columns, axis=1), categories), left

    def _rows(self, values: list[bytes], left: list[int]) -> Iterator[tuple[Any, ...]]:
        remaining = iter(values)
        while True:
            try:
                yield from map(self._cells, map(self._decode, remaining))
                return
            except MISFITS:
                index = len(values) - length_hint(remaining) - 1
            row = self._second_try(values[index])
            if row is None:
                left.append(index)
            yield row or self._blank

    def _second_try(self, value: bytes) -> tuple[Any, ...] | None:
        """Python writes NaN for a gap. Where those letters are inside a string, the quotes make the JSON invalid."""
        quoted = value.replace(b"NaN", b'"nan"')
        if len(quoted) > len(value):
            with suppress(*MISFITS):
                return self._cells(self._decode(quoted))
        with suppress(*MISFITS):
            row = self._cells(self._other(quoted))
            self._decode, self._other = self._other, self._decode  # the next message is likely to be of this kind
            return row
        return None

    def _noting_categories(self, rows: Iterator[tuple[Any, ...]], into: list[list[Any]]) -> Iterator[tuple[Any, ...]]:
        columns = list(zip(into, self._categories, strict=True))
        for row in rows:
            for column, place in columns:
                column.append(row[place])
            yield row


def _packed(rows: Iterator[tuple[Any, ...]], width: int) -> NDArray[np.float64]:
    """`struct` takes floats a little faster than numpy does, so numpy takes over only at the first None."""
    pack, out = struct.Struct(f"{width}d").pack, bytearray()
    try:
        for row in rows:
            out += pack(*row)
    except struct.error:
        out += np.fromiter(chain.from_iterable(chain([row], rows)), np.float64).data
    return np.frombuffer(out).reshape(-1, width)


def _picker(places: Sequence[int]) -> Cells:
    """Picks rising places from a tuple."""
    contiguous = places[-1] - places[0] == len(places) - 1
    return itemgetter(slice(places[0], places[-1] + 1)) if contiguous else itemgetter(*places)


class VectorReader:
    """Copies arrays straight from simdjson's tape, without a Python float for each value."""

    def __init__(self, shape: Shape) -> None:
        self._parser = simdjson.Parser()
        self._numbers = [_pointer(path) for path in shape.numbers]
        self._vectors = [(_pointer(path), width) for path, width in shape.vectors]
        self._categories = [(_pointer(path), path in shape.optional) for path in shape.beside]
        self._guards = [(_pointer(path), allowed) for path, allowed in shape.guards.items()]
        self._width = len(shape.numbers) + sum(width for _, width in shape.vectors)

    @classmethod
    def build(cls, shape: Shape) -> Self:
        return cls(shape)

    def read(self, values: list[bytes]) -> tuple[Draft, list[int]]:
        draft = Draft(np.empty((len(values), self._width)), [[None] * len(values) for _ in self._categories])
        out, left = draft.values.data.cast("B"), []
        for index, value in enumerate(values):
            try:
                self._read(value, draft, out, index)
            except (AttributeError, Invalid, LookupError, RuntimeError, TypeError, ValueError):
                left.append(index)
        draft.values[left] = np.nan
        return draft, left

    def _read(self, value: bytes, draft: Draft, out: memoryview, index: int) -> None:
        """The parser can be used again only once these locals are gone."""
        document: Any = self._parser.parse(value)
        for pointer, allowed in self._guards:
            if document.at_pointer(pointer) not in allowed:
                raise Invalid("not_a_row")
        at = 8 * (index * self._width + len(self._numbers))
        for pointer, width in self._vectors:
            array = document.at_pointer(pointer)
            if len(array) != width or isinstance(array[0], simdjson.Array):  # the buffer would flatten it
                raise Invalid("wrong_length")
            out[at : at + 8 * width] = array.as_buffer(of_type="d")
            at += 8 * width
        if self._numbers:
            cells = map(document.at_pointer, self._numbers)
            draft.values[index, : len(self._numbers)] = [
                cell if type(cell) is float else number(cell) for cell in cells
            ]
        if self._categories:
            for column, (pointer, optional) in zip(draft.beside, self._categories, strict=True):
                try:
                    cell = document.at_pointer(pointer)
                except KeyError:
                    if not optional:
                        raise
                    cell = None
                if isinstance(cell, simdjson.Array | simdjson.Object):
                    raise Invalid("malformed")
                column[index] = cell


def _pointer(path: KeyPath) -> str:
    return "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path)
