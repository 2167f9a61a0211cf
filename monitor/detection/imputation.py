"""Imputation of missing values by their conditional mean, for a whole batch at once."""

import numpy as np
from numpy.typing import NDArray

from monitor.arrays import Array, Mask

_STEPS = 6  # with 60% of a row missing, these leave it within 0.5 of its exact Mahalanobis distance


def impute(scaled: Array, gaps: Mask, precision: Array) -> None:
    """Change the zeros at `gaps` to the values that give each row its least Mahalanobis distance."""
    width = scaled.shape[1]
    rows, columns = np.divmod(np.flatnonzero(gaps), width)
    counts = np.bincount(rows)
    holed = counts.nonzero()[0]
    counts = counts[holed]
    place, alongside = np.arange(len(holed)).repeat(counts), counts.repeat(counts)  # for each gap
    used = np.bincount(columns, minlength=width) > 0
    found, few = np.zeros(len(rows), scaled.dtype), max(width // 16, _STEPS)
    with np.errstate(over="ignore", invalid="ignore"):
        slopes = -(scaled[holed] @ precision[used].T)[place, (used.cumsum() - 1)[columns]]
        # Solving a row's own system costs the cube of its gaps, and iterating the square of the width.
        for count in np.bincount(counts)[: few + 1].nonzero()[0].tolist():
            cells = (alongside == count).nonzero()[0].reshape(-1, count)
            found[cells] = _solve(precision, columns[cells], slopes[cells])
        if (many := alongside > few).any():
            found[many] = _iterate(precision, gaps[holed[counts > few]], slopes[many])
    scaled[rows, columns] = np.where(np.isfinite(found), found, 0)


def _solve(precision: Array, columns: NDArray[np.intp], slopes: Array) -> Array:
    """Exactly, for rows with equally many gaps. `columns` and `slopes` are (rows, gaps)."""
    if columns.shape[1] == 1:
        return slopes / precision[columns, columns]
    systems = precision.take(columns[:, :, None] * len(precision) + columns[:, None, :])
    # Features that are exact copies would make a system singular, once it is rounded.
    systems.reshape(len(systems), -1)[:, :: columns.shape[1] + 1] *= 1 + 100 * np.finfo(precision.dtype).eps
    return np.linalg.solve(systems, slopes[..., None])[..., 0]


def _iterate(precision: Array, gaps: Mask, slopes: Array) -> Array:
    """Closely, by a few steps of conjugate gradients on all the rows side by side."""
    slope = np.zeros(gaps.shape, precision.dtype)
    slope[gaps] = slopes
    ease = gaps / precision.diagonal()
    found, direction = np.zeros_like(slope), slope * ease
    size = np.vecdot(slope, direction)
    for _ in range(_STEPS):
        bend = direction @ precision
        length = _ratio(size, np.vecdot(direction, bend))
        found += length * direction
        slope -= length * bend
        eased = slope * ease
        before, size = size, np.vecdot(slope, eased)
        direction *= _ratio(size, before)
        direction += eased
    return found[gaps]


def _ratio(above: Array, below: Array) -> Array:
    ratio: Array = np.divide(above, below, out=np.zeros_like(above), where=below > 0)
    return ratio[:, None]
