"""Lays columns out as a model's rows."""

from collections.abc import Sequence

import numpy as np

from monitor.formats.assemble import assemble
from monitor.schema.cells import number
from monitor.schema.coerce import Column, Faults, convert, vector_column
from monitor.schema.features import Features, Matrix
from monitor.schema.rows import Problem, Rows


def columns_to_rows(columns: Sequence[Column], features: Features) -> Rows:
    """`columns` are the numbers, then the vectors, then the categories."""
    numbers, vectors = columns[: len(features.numbers)], columns[len(features.numbers) :]
    read: list[tuple[str, Matrix, Faults]]
    read = [(name, *convert(cells, number)) for name, cells in zip(features.numbers, numbers, strict=True)]
    read += [(name, *vector_column(cells, w)) for (name, w), cells in zip(features.vectors, vectors, strict=False)]
    problems: dict[int, Problem] = {}
    for name, _, faults in read:
        for row, reason in faults.items():
            problems.setdefault(row, Problem(reason, name))
    blocks = [values for _, values, _ in read]
    if numbers:  # stacked as rows and then turned, which is several times faster than filling columns
        blocks[: len(numbers)] = [np.ascontiguousarray(np.array(blocks[: len(numbers)]).T)]
    categories = {name: list(cells) for name, cells in zip(features.categories, columns[len(read) :], strict=True)}
    return assemble(features, blocks[0] if len(blocks) == 1 else np.hstack(blocks), categories, problems)
