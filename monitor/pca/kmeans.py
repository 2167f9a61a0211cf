"""k-means: Lloyd's algorithm, from a seeded random choice of rows."""

import numpy as np
from numpy.typing import NDArray

from monitor.arrays import Array, sample, squared_lengths


def nearest_centre(rows: Array, centres: Array) -> NDArray[np.intp]:
    nearest: NDArray[np.intp] = (rows @ centres.T - squared_lengths(centres) / 2).argmax(axis=1)
    return nearest


def kmeans(rows: Array, count: int, steps: int = 12) -> Array:
    """(at most `count`, width) centres. Centre the rows first, or an offset cancels the digits that matter."""
    centres = np.unique(sample(rows, count), axis=0)
    for _ in range(steps):
        members = (nearest_centre(rows, centres) == np.arange(len(centres))[:, None]).astype(rows.dtype)
        sizes = members.sum(axis=1, keepdims=True)
        centres = (members @ rows / np.maximum(sizes, 1))[sizes[:, 0] > 0]
    return centres
