"""The fast reader for JSON rows whose features are single numbers."""

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from operator import itemgetter, length_hint
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.formats.json_shape import Shape
from monitor.formats.json_structs import MISFITS, Cells, array_struct, guard_type, message_struct
from monitor.formats.records import Draft
from monitor.schema.names import KeyPath


class NumberReader:
    """Decodes into typed structs, which skip other fields and build no keys, and packs their cells into one buffer.

    Raises ValueError for a key that msgspec cannot match: one with a quote, a backslash or a control character.
    """

    def __init__(self, shape: Shape) -> None:
        # msgspec tries the next declared field first, so the message's own order is the fastest.
        numbers = set(shape.numbers)
        kinds: dict[KeyPath, Any] = {path: float | None for path in shape.order if path in numbers}
        kinds |= dict.fromkeys(shape.beside, Any)
        self._many = shape.rows_at is not None
        whole, partial, self._cells, paths = (_request_structs if self._many else _row_structs)(shape, kinds)
        self._decode: Callable[[bytes], Any] = msgspec.json.Decoder(whole, strict=False).decode
        self._other: Callable[[bytes], Any] = msgspec.json.Decoder(partial, strict=False).decode
        place = {path: i for i, path in enumerate(paths)}
        places = sorted(place[path] for path in numbers)
        self._numbers = None if len(places) == len(paths) else _picker(places)
        self._beside = [place.get(path) for path in shape.beside]
        columns = np.searchsorted(places, [place[path] for path in shape.numbers])
        self._columns = None if (columns == np.arange(len(columns))).all() else columns
        self._width = len(numbers)

    def read(self, values: list[bytes]) -> tuple[Draft, list[int]]:
        left: list[int] = []
        counts: list[int] = []
        beside: list[list[Any]] = [[] for _ in self._beside]
        rows = self._messages(values, left)
        if self._many:
            rows = chain.from_iterable(_counting(rows, counts))
        if self._numbers:
            rows = map(self._numbers, self._noting_beside(rows, beside))
        matrix = _packed(rows, self._width)
        matrix = matrix if self._columns is None else matrix.take(self._columns, axis=1)
        beside = [cells or [None] * len(matrix) for cells in beside]
        return Draft(matrix, beside, np.array(counts, np.intp) if self._many else None), left

    def _messages(self, values: list[bytes], left: list[int]) -> Iterator[tuple[Any, ...]]:
        """The cells of each message that fits, or its rows if it is a request."""
        remaining = iter(values)
        while True:
            try:
                yield from map(self._cells, map(self._decode, remaining))
                return
            except MISFITS:
                index = len(values) - length_hint(remaining) - 1
            if (cells := self._second_try(values[index])) is None:
                left.append(index)
            else:
                yield cells

    def _second_try(self, value: bytes) -> tuple[Any, ...] | None:
        """Python writes NaN for a gap. Where those letters are inside a string, the quotes make the JSON invalid."""
        quoted = value.replace(b"NaN", b'"nan"')
        if len(quoted) > len(value):
            with suppress(*MISFITS):
                return self._cells(self._decode(quoted))
        if not self._many:
            with suppress(*MISFITS):
                row = self._cells(self._other(quoted))
                self._decode, self._other = self._other, self._decode  # the next message is likely to be of this kind
                return row
        return None

    def _noting_beside(self, rows: Iterator[tuple[Any, ...]], into: list[list[Any]]) -> Iterator[tuple[Any, ...]]:
        columns = [(column, place) for column, place in zip(into, self._beside, strict=True) if place is not None]
        for row in rows:
            for column, place in columns:
                column.append(row[place])
            yield row


def _row_structs(shape: Shape, kinds: dict[KeyPath, Any]) -> tuple[Any, Any, Cells, Sequence[KeyPath]]:
    """For a message with every feature, and for one with gaps; what lists the cells of either, and their paths."""
    kinds = kinds | {path: guard_type(allowed) for path, allowed in shape.guards.items()}
    whole, cells, paths = message_struct(kinds, dict.fromkeys(shape.optional), closed=False)
    gaps = dict.fromkeys(shape.numbers, math.nan) | dict.fromkeys(shape.beside)
    # Beside an unknown key, a feature that seems absent may only be spelled otherwise, so this allows none.
    return whole, message_struct(kinds, gaps, closed=True)[0], cells, paths


def _request_structs(shape: Shape, kinds: dict[KeyPath, Any]) -> tuple[Any, Any, Cells, Sequence[KeyPath]]:
    """As `_row_structs`, but what is listed is a message's rows, and each must have every feature."""
    if shape.columns:
        row, cells, paths = array_struct(shape.columns, kinds)
    else:
        row, cells, paths = message_struct(kinds, dict.fromkeys(shape.optional), closed=False)
    rows: Any = Annotated[list[row], msgspec.Meta(min_length=1)]  # type: ignore[valid-type]
    if not shape.rows_at:
        return rows, rows, lambda message: tuple(map(cells, message)), paths
    outer = {path: guard_type(allowed) for path, allowed in shape.guards.items()} | {shape.rows_at: rows}
    request, fields, at = message_struct(outer, {}, closed=False)
    place = at.index(shape.rows_at)
    return request, request, lambda message: tuple(map(cells, fields(message)[place])), paths


def _counting(requests: Iterator[tuple[Any, ...]], counts: list[int]) -> Iterator[tuple[Any, ...]]:
    for rows in requests:
        counts.append(len(rows))
        yield rows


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
