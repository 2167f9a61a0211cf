"""Assembles decoded cells into Rows, and finds the rows whose values cannot be scored."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.schema.coerce import category_column
from monitor.schema.features import Features, Matrix
from monitor.schema.rows import Problem, Rows
from monitor.schema.validate import invalid_rows


def assemble(
    features: Features, values: Matrix, categories: Mapping[str, Sequence[Any]], problems: dict[int, Problem]
) -> Rows:
    """`values` is (n, width) of any float type, and is left unchanged. `problems` gains those found here."""
    with np.errstate(over="ignore"):
        matrix: Matrix = values.astype(np.float64 if features.numbers else np.float32, copy=False)
    found = invalid_rows(values, lambda column: _column_name(features, column))
    for row, problem in found.items():
        problems.setdefault(row, problem)
    if wild := [row for row, problem in found.items() if problem.reason != "no_features"]:
        matrix = matrix.copy() if matrix is values else matrix
        matrix[wild] = np.nan
    texts = {name: _categories(name, categories.get(name), len(values), problems) for name in features.categories}
    return Rows(matrix, texts, dict(sorted(problems.items())))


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
