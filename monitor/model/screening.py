"""Finds the rows whose values cannot be scored, whatever they were read from."""

import numpy as np

from monitor.model.features import MAX_MAGNITUDE, Matrix, Reason


def is_plain(values: Matrix) -> bool:
    """One quick pass, which shows of most batches that they have no gap and nothing out of range."""
    with np.errstate(over="ignore", invalid="ignore"):
        return float(np.vdot(values, values)) < MAX_MAGNITUDE**2


def screen(values: Matrix) -> dict[int, tuple[Reason, int | None]]:
    """Each such row of (n, width), with the reason and the first column to blame, if one is."""
    if is_plain(values):
        return {}
    size = np.maximum(np.fmax.reduce(values, axis=1), -np.fmin.reduce(values, axis=1))
    found: dict[int, tuple[Reason, int | None]]
    found = dict.fromkeys(np.flatnonzero(np.isnan(size)).tolist(), ("no_features", None))
    wild = np.flatnonzero(size > MAX_MAGNITUDE)
    for row, column in zip(wild.tolist(), (np.abs(values[wild]) > MAX_MAGNITUDE).argmax(axis=1).tolist(), strict=True):
        found[row] = "not_finite" if np.isinf(values[row, column]) else "out_of_range", column
    return found
