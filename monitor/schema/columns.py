"""Columns of a table as the numbers or the texts that a model reads."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.arrays import blocks
from monitor.schema.category import category
from monitor.schema.cells import number
from monitor.schema.coerce import convert
from monitor.schema.features import Features, Matrix, Table
from monitor.schema.rows import Problem, Rows
from monitor.schema.validate import invalid_rows


def length(table: Table) -> int:
    return max(map(len, table.values()), default=0)


def as_texts(column: NDArray[Any]) -> NDArray[np.object_]:
    if column.dtype == object:
        return column
    distinct, index = np.unique(column, return_inverse=True)
    return np.array([category(cell) for cell in distinct], dtype=object)[index]


def as_numbers(column: NDArray[Any]) -> tuple[Matrix, list[int]]:
    """The numbers, with NaN for each cell that is missing or no number, and the indices of the latter."""
    if column.dtype.kind == "f":
        return column, []
    numbers, faults = convert(column.tolist(), number)
    return numbers, list(faults)


def to_matrix(table: Table, features: Features) -> tuple[Matrix, dict[int, Problem]]:
    """The table's values in the order of the features, and the rows with a cell of the wrong kind."""
    count, problems = length(table), dict[int, Problem]()
    parts = []
    for name, width in [*((name, 1) for name in features.numbers), *features.vectors]:
        column = table.get(name, np.full(0, np.nan))
        numbers, bad = as_numbers(column)
        problems.update(dict.fromkeys(bad, Problem("not_a_number", name)))
        if numbers.size != count * width:
            present = ~np.isnan(numbers).all(axis=tuple(range(1, numbers.ndim)))
            problems.update(dict.fromkeys(np.flatnonzero(present).tolist(), Problem("wrong_length", name)))
            numbers = np.full((count, width), np.nan, dtype=np.float32)
        parts.append(numbers.reshape(count, width))
    if len(parts) == 1:
        return parts[0], problems
    values = np.empty((count, features.width), dtype=np.result_type(*{part.dtype for part in parts}))
    # Stacking columns and transposing them in the cache is several times quicker than writing each with a stride.
    for block in blocks(*values.shape):
        values[block] = np.concatenate([part[block].T for part in parts]).T
    return values, problems


def to_rows(table: Table, features: Features) -> Rows:
    """A column that the table lacks is missing in every row."""
    values, problems = to_matrix(table, features)
    for row, problem in invalid_rows(values, features.names.__getitem__).items():
        problems.setdefault(row, problem)
    absent = np.full(len(values), None, dtype=object)
    return Rows(values, {name: as_texts(table.get(name, absent)) for name in features.categories}, problems)
