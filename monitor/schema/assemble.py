"""Lays columns out as a model's rows, whether they came from messages, a file or Python."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.arrays import blocks
from monitor.schema.cells import number, number_or_boolean
from monitor.schema.coerce import Column, category_column, convert, vector_column
from monitor.schema.features import MAX_MAGNITUDE, Features, Matrix
from monitor.schema.rows import Problem, Rows
from monitor.schema.validate import invalid_rows


def length(columns: Mapping[str, Column]) -> int:
    return max(map(len, columns.values()), default=0)


def to_rows(columns: Mapping[str, Column], features: Features, *, narrow: bool = True) -> Rows:
    """A column that is not given is missing in every row. Without `narrow`, vectors keep their precision."""
    values, problems = to_matrix(columns, features)
    return assemble(features, values, columns, problems, narrow=narrow)


def to_matrix(columns: Mapping[str, Column], features: Features) -> tuple[Matrix, dict[int, Problem]]:
    """The values in the order of the features, and the rows with a cell of the wrong kind."""
    count, problems = length(columns), dict[int, Problem]()
    parts: list[Matrix] = []
    for name, width in features.widths.items():
        if name not in columns:
            parts.append(np.full((count, width or 1), np.nan, np.float32))
            continue
        read = number_or_boolean if name in features.spellings else number
        numbers, faults = vector_column(columns[name], width) if width else convert(columns[name], read)
        parts.append(numbers.reshape(count, width or 1))
        for row, reason in faults.items():
            problems.setdefault(row, Problem(reason, name))
    if len(parts) == 1:
        return parts[0], problems
    values = np.empty((count, features.width), dtype=np.result_type(*{part.dtype for part in parts}))
    # Stacking columns and transposing them in the cache is several times quicker than writing each with a stride.
    for block in blocks(*values.shape):
        values[block] = np.concatenate([part[block].T for part in parts]).T
    return values, problems


def assemble(
    features: Features,
    values: Matrix,
    columns: Mapping[str, Column],
    problems: dict[int, Problem],
    *,
    narrow: bool = True,
) -> Rows:
    """`values` is (n, width) of any float type, and is left unchanged. `columns` has the categories and outputs."""
    with np.errstate(over="ignore"):
        kind = np.float64 if features.numbers else np.float32 if narrow else values.dtype
        matrix: Matrix = values.astype(kind, copy=False)
    found = invalid_rows(values, lambda column: _column_name(features, column))
    if wild := [row for row, problem in found.items() if problem.reason != "no_features"]:
        matrix = matrix.copy() if matrix is values else matrix
        matrix[wild] = np.nan
    problems = found | problems
    texts = {name: _texts(name, columns.get(name), len(values), features, problems) for name in features.categories}
    outputs = {name: _output(columns.get(name), len(values)) for name in features.outputs}
    return Rows(matrix, texts, dict(sorted(problems.items())), outputs)


def _column_name(features: Features, column: int) -> str:
    name = features.names[column]
    return name if column < len(features.numbers) else name.rpartition("[")[0]


def _texts(
    name: str, cells: Column | None, rows: int, features: Features, problems: dict[int, Problem]
) -> NDArray[np.object_]:
    if cells is None:
        return np.full(rows, None, dtype=object)
    texts, faults = category_column(cells, features.spellings.get(name))
    if name not in features.optional:
        for row in faults:
            problems.setdefault(row, Problem("malformed", name))
    return texts


def _output(cells: Column | None, rows: int) -> NDArray[Any]:
    """Whatever is no usable number is absent."""
    values = np.full(rows, np.nan) if cells is None else convert(cells, number_or_boolean)[0]
    return np.where(np.abs(values) <= MAX_MAGNITUDE, values, np.nan)
