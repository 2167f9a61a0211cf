"""Reads whole columns, from a file, from messages or from Python, as numbers, vectors and texts."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.errors import InputError
from monitor.schema.category import boolean_category, category
from monitor.schema.cells import PLAIN_NUMBERS, Invalid, number, number_or_boolean, sized_vector
from monitor.schema.features import Matrix
from monitor.schema.limits import MAX_EMPTY_CELLS
from monitor.schema.rows import Reason

# (n,) or (n, width) floats, (n,) datetime64, or a list of cells that have yet to be read.
Column = NDArray[Any] | list[Any]
FlatRecord = Mapping[str, Any] | tuple[Any, ...]  # flat fields, or the cells of the first few columns
Faults = dict[int, Reason]


def convert(cells: Column, read: Callable[[Any], float]) -> tuple[NDArray[np.float64], Faults]:
    """(n,) numbers, NaN where `read` fails."""
    if read in (number, number_or_boolean):
        if isinstance(cells, np.ndarray) and cells.ndim == 1 and cells.dtype.kind == "f":
            return cells.astype(np.float64, copy=False), {}
        if PLAIN_NUMBERS.issuperset(map(type, cells)):
            try:
                return np.fromiter(cells, np.float64, len(cells)), {}
            except OverflowError:
                pass
    values = np.full(len(cells), np.nan)
    return values, _fill(values, cells, read)


def vector_column(cells: Column, width: int) -> tuple[Matrix, Faults]:
    if isinstance(cells, np.ndarray) and cells.shape[1:] == (width,):
        return cells, {}
    values = np.full((len(cells), width), np.nan)
    return values, _fill(values, cells, lambda cell: sized_vector(cell, width))


def _fill(values: NDArray[np.float64], cells: Column, read: Callable[[Any], Any]) -> Faults:
    faults = {}
    for row, cell in enumerate(cells):
        try:
            values[row] = read(cell)
        except Invalid as invalid:
            faults[row] = invalid.reason
    return faults


def category_column(cells: Column, boolean: tuple[str, str] | None = None) -> tuple[NDArray[np.object_], list[int]]:
    """The text of each cell, and the indexes of those that have none because they are lists or objects."""
    read = partial(boolean_category, boolean) if boolean else category
    cells = cells if isinstance(cells, list) else cells.tolist()
    kinds = set(map(type, cells)) - {type(None)}
    if len(kinds) <= 1 and kinds <= {str, int, bool, float}:  # True and 1 would be one key
        known = {cell: read(cell) for cell in set(cells)}
        return np.fromiter(map(known.__getitem__, cells), object, len(cells)), []
    texts, faults = np.full(len(cells), None, dtype=object), []
    for row, cell in enumerate(cells):
        if isinstance(cell, list | dict | np.ndarray):
            faults.append(row)
        else:
            texts[row] = read(cell)
    return texts, faults


def record_columns(records: Sequence[FlatRecord], names: Collection[str]) -> dict[str, list[Any]]:
    _check_density(len(records), len(names), sum(map(len, records)))
    blank = (None,) * len(names)
    rows = (row + blank[len(row) :] if isinstance(row, tuple) else tuple(map(row.get, names)) for row in records)
    columns = dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))
    # An object that is null in some records is no column of its own.
    for parent in {name.rpartition(".")[0] for name in columns if "." in name} & columns.keys():
        if all(cell is None for cell in columns[parent]):
            del columns[parent]
    return columns


def is_sparse(rows: int, fields: int, cells: int) -> bool:
    """Rows whose keys are data, such as ids, would make a table far larger than the input."""
    return rows * fields > max(MAX_EMPTY_CELLS, 100 * cells)


def _check_density(rows: int, fields: int, cells: int) -> None:
    if is_sparse(rows, fields, cells):
        raise InputError(
            f"{rows:,} rows have {fields:,} different fields between them, and under 1% of those are filled in; "
            "features need the same names in each row"
        )
