"""A stretch of a file's rows with what goes beside them, and the sorting of such stretches by time."""

import logging
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.errors import InputError
from monitor.schema.rows import Rows
from monitor.schema.time_order import in_order, time_order

log = logging.getLogger(__name__)

Fields = dict[str, list[Any]]

SORTED_BYTES = 128 << 20
_SORTED_ROWS = 10_000  # in each chunk


class TableChunk(NamedTuple):
    rows: Rows
    times: NDArray[np.float64] | None
    fields: Fields

    def take(self, indices: NDArray[np.intp]) -> "TableChunk":
        fields = {name: [cells[i] for i in indices.tolist()] for name, cells in self.fields.items()}
        return TableChunk(self.rows.take(indices), None if self.times is None else self.times[indices], fields)

    def without(self, indices: list[int]) -> "TableChunk":
        return self.take(np.delete(np.arange(len(self.rows)), indices)) if indices else self


def in_time_order(chunks: Iterator[TableChunk], source: str, limit: int = SORTED_BYTES) -> Iterator[TableChunk]:
    """A table within `limit` is sorted. A larger one is refused where it turns out not to be in order."""
    held, size = [], 0
    for chunk in chunks:
        held.append(chunk)
        if (size := size + chunk.rows.values.nbytes) > limit:
            yield from _checked(held, chunks, source, limit)
            return
    if not held or in_order(times := _times(held)):
        yield from held
        return
    log.warning("the rows of %s are out of time order, so they are sorted", source)
    fields = {name: [cell for chunk in held for cell in chunk.fields[name]] for name in held[0].fields}
    whole, order = TableChunk(Rows.concat([chunk.rows for chunk in held]), times, fields), time_order(times)
    held.clear()
    yield from (whole.take(order[at : at + _SORTED_ROWS]) for at in range(0, len(order), _SORTED_ROWS))


def _checked(held: list[TableChunk], rest: Iterator[TableChunk], source: str, limit: int) -> Iterator[TableChunk]:
    recent = held
    for chunk in chain([None], rest):
        recent = [recent[-1], chunk] if chunk else recent
        if not in_order(_times(recent)):
            raise InputError(
                f"the rows of {source} are out of time order, and more than the {limit >> 20} MiB that can be sorted "
                "here. Sort them first, or give a part of them"
            )
        yield from [chunk] if chunk else held
        held = []


def _times(chunks: Sequence[TableChunk]) -> NDArray[np.float64]:
    return np.concatenate([chunk.times for chunk in chunks if chunk.times is not None])
