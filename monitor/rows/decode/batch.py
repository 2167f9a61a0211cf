"""Assembles decoded cells into Rows, and finds the rows whose values cannot be scored."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.model.features import MAX_MAGNITUDE, Features, Matrix, Problem, Rows
from monitor.model.reading.convert import category_column


def assemble(
    features: Features, values: Matrix, categories: Mapping[str, Sequence[Any]], problems: dict[int, Problem]
) -> Rows:
    """`values` is (n, width) of any float type, and is left unchanged. `problems` gains those found here."""
    with np.errstate(over="ignore"):
        matrix: Matrix = values.astype(np.float64 if features.numbers else np.float32, copy=False)
    # A NaN fails this test too, so a batch without gaps or faults costs two passes and no temporary.
    if matrix.size and not -MAX_MAGNITUDE <= matrix.min() <= matrix.max() <= MAX_MAGNITUDE:
        matrix = _screened(features, values, matrix, problems)
    texts = {name: _categories(name, categories.get(name), len(values), problems) for name in features.categories}
    return Rows(matrix, texts, dict(sorted(problems.items())))


def _screened(features: Features, values: Matrix, matrix: Matrix, problems: dict[int, Problem]) -> Matrix:
    size = np.maximum(np.fmax.reduce(matrix, axis=1), -np.fmin.reduce(matrix, axis=1))
    for row in np.flatnonzero(np.isnan(size)).tolist():
        problems.setdefault(row, Problem("no_features"))
    wild = np.flatnonzero(size > MAX_MAGNITUDE)
    if not len(wild):
        return matrix
    for row, column in zip(wild.tolist(), (np.abs(matrix[wild]) > MAX_MAGNITUDE).argmax(axis=1).tolist(), strict=True):
        name = _column_name(features, column)
        problems.setdefault(row, Problem("not_finite" if np.isinf(values[row, column]) else "out_of_range", name))
    matrix = matrix.copy() if matrix is values else matrix
    matrix[wild] = np.nan
    return matrix


def _column_name(features: Features, column: int) -> str:
    name = features.names[column]
    return name if column < len(features.numbers) else name.rpartition("[")[0]


def _categories(name: str, cells: Sequence[Any] | None, rows: int, problems: dict[int, Problem]) -> NDArray[np.object_]:
    if cells is None:
        return np.full(rows, None, dtype=object)
    texts, faults = category_column(cells)
    for row in faults:
        problems.setdefault(row, Problem("malformed", name))
    return texts
