"""Filling gaps by their conditional mean, for a whole batch at once."""

import numpy as np

from monitor.pca.arrays import Array, Mask

_MOST_STEPS = 6


def fill_gaps(scaled: Array, gaps: Mask, precision: Array) -> None:
    """Change the zeros at `gaps` to the values that give each row its least Mahalanobis distance.

    This is conjugate gradients on every row side by side. A row with g gaps is exact after g steps, and a row with
    many is close after a few.
    """
    counts = np.count_nonzero(gaps, axis=1)
    rows = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    columns = np.flatnonzero(gaps.any(axis=0))
    unit = precision.diagonal()[columns] ** -0.5
    towards = precision[columns] * unit[:, None]
    among = towards[:, columns] * unit
    part = scaled[rows]
    free = gaps[rows][:, columns].astype(scaled.dtype)
    active = [np.count_nonzero(counts > step) for step in range(min(counts.max(), _MOST_STEPS))]
    with np.errstate(over="ignore", invalid="ignore"):
        found = _solve(among, -(part @ towards.T) * free, free, active) * unit
    part[:, columns] += np.where(np.isfinite(found), found, 0)
    scaled[rows] = part


def _solve(matrix: Array, slope: Array, free: Array, active: list[int]) -> Array:
    """At each step only the first `active[step]` rows go on."""
    found, direction, size = np.zeros_like(slope), slope.copy(), np.vecdot(slope, slope)
    for count in active:
        direction, slope, size = direction[:count], slope[:count], size[:count]
        bend = direction @ matrix
        bend *= free[:count]
        length = _ratio(size, np.vecdot(direction, bend))
        found[:count] += length * direction
        slope -= length * bend
        before, size = size, np.vecdot(slope, slope)
        direction *= _ratio(size, before)
        direction += slope
    return found


def _ratio(above: Array, below: Array) -> Array:
    ratio: Array = np.divide(above, below, out=np.zeros_like(above), where=below > 0)
    return ratio[:, None]
