"""A few cells of a column of text, which spare a fit from reading all of one that it leaves out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from monitor.schema.coerce import Column


@dataclass(frozen=True)
class LazyText:
    """A column of text whose cells are no Python objects yet."""

    rows: int
    sample: Callable[[int], list[Any]]  # as `sample_cells`
    read: Callable[[], Column]

    def __len__(self) -> int:
        return self.rows


def read_cells(cells: Column | LazyText) -> Column:
    return cells.read() if isinstance(cells, LazyText) else cells


def sample_cells(cells: Column | LazyText, count: int) -> list[Any]:
    """Up to so many of the cells that are not null; none of an array, which holds no text."""
    if isinstance(cells, LazyText):
        return cells.sample(count)
    if isinstance(cells, np.ndarray):
        return []
    found = [cells[place] for place in places(len(cells), count)]
    if any(cell is None for cell in found):
        return sample_cells([cell for cell in cells if cell is not None], count)
    return found


@lru_cache(64)
def places(rows: int, count: int) -> tuple[int, ...]:
    """A stratified sample: it meets every long run of a sorted file, and falls in step with no cycle."""
    if rows <= count:
        return tuple(range(rows))
    edges = np.arange(count + 1) * rows // count
    return tuple(np.random.default_rng(0).integers(edges[:-1], edges[1:]).tolist())
