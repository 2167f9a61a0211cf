"""Finds the rows whose values cannot be scored, whatever they were read from."""

from collections.abc import Callable

import numpy as np

from monitor.arrays import squared_lengths
from monitor.schema.features import MAX_MAGNITUDE, Matrix
from monitor.schema.rows import Problem


def is_plain(values: Matrix) -> bool:
    """One quick pass, which shows of most batches that they have no gap and nothing out of range."""
    with np.errstate(over="ignore", invalid="ignore"):
        return float(np.vdot(values, values)) < MAX_MAGNITUDE**2


def invalid_rows(values: Matrix, name_of: Callable[[int], str | None] = lambda column: None) -> dict[int, Problem]:
    """Each such row of (n, width). A row with a value out of range is blamed on the first column that has one."""
    if is_plain(values):
        return {}
    with np.errstate(over="ignore", invalid="ignore"):
        rows = np.flatnonzero(~(squared_lengths(values).astype(np.float64) < MAX_MAGNITUDE**2))
    sizes = np.abs(values[rows], dtype=np.promote_types(values.dtype, np.float32))
    found = dict.fromkeys(rows[np.isnan(sizes).all(axis=1)].tolist(), Problem("no_features"))
    wild = sizes > MAX_MAGNITUDE
    having = wild.any(axis=1)
    for row, column in zip(rows[having].tolist(), wild[having].argmax(axis=1).tolist(), strict=True):
        found[row] = Problem("not_finite" if np.isinf(values[row, column]) else "out_of_range", name_of(column))
    return found
