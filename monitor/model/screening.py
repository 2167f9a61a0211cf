"""Finds the rows whose values cannot be scored, whatever they were read from."""

import numpy as np

from monitor.model.features import MAX_MAGNITUDE, Matrix, Reason
from monitor.pca.arrays import squared_lengths


def is_plain(values: Matrix) -> bool:
    """One quick pass, which shows of most batches that they have no gap and nothing out of range."""
    with np.errstate(over="ignore", invalid="ignore"):
        return float(np.vdot(values, values)) < MAX_MAGNITUDE**2


def screen(values: Matrix) -> dict[int, tuple[Reason, int | None]]:
    """Each such row of (n, width), with the reason and the first column to blame, if one is."""
    if is_plain(values):
        return {}
    with np.errstate(over="ignore", invalid="ignore"):
        rows = np.flatnonzero(~(squared_lengths(values).astype(np.float64) < MAX_MAGNITUDE**2))
    sizes = np.abs(values[rows], dtype=np.promote_types(values.dtype, np.float32))
    found: dict[int, tuple[Reason, int | None]]
    found = dict.fromkeys(rows[np.isnan(sizes).all(axis=1)].tolist(), ("no_features", None))
    wild = sizes > MAX_MAGNITUDE
    having = wild.any(axis=1)
    for row, column in zip(rows[having].tolist(), wild[having].argmax(axis=1).tolist(), strict=True):
        found[row] = "not_finite" if np.isinf(values[row, column]) else "out_of_range", column
    return found
