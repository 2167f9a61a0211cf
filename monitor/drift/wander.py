"""Directions in which healthy rows wander slowly, and so count for less.

Noise averages away over a window, and a creeping temperature or a daily cycle does not. Left alone, one such direction
would set the limit for all the others.
"""

import numpy as np

from monitor.drift.forms import Damping, variances
from monitor.pca.arrays import Array, squared_lengths
from monitor.pca.pca import Pca

# Slow variance counts this many times over in the whitening.
_WEIGHT = 20
_MOST_DIRECTIONS = 16
_FEWEST_STRETCHES = 20


def stretch_length(rows: int) -> int:
    return max(rows // 200, 4)


def damping(pca: Pca, band: slice, means: Array, length: int) -> Damping:
    """From the means (m, width) of scaled rows over stretches of this length."""
    if pca.kernel or len(means) < _FEWEST_STRETCHES:
        return Damping(pca.axes[:0], pca.axes[:0])
    whitening = pca.axes / np.sqrt(variances(pca, band)[:-1, None])
    return Damping(*(_slow(means @ part.T, length) @ part for part in np.split(whitening, [pca.k])))


def _slow(means: Array, length: int) -> Array:
    """The directions along which whitened means vary more than noise explains, each scaled by how much to take off."""
    if not means.shape[1]:
        return means[:0]
    # One wild stretch is no habit.
    sizes = squared_lengths(means - np.median(means, axis=0))
    means = means[sizes <= 10 * np.quantile(sizes, 0.95)]
    means = means - means.mean(axis=0)
    count, width = means.shape
    strengths, mixes = np.linalg.eigh(means @ means.T / count)
    # The Marchenko-Pastur edge, for axes that are as steady as the steadier ones here.
    noise = max(np.quantile(means.var(axis=0), 0.25), 1 / length) * (1 + np.sqrt(width / count)) ** 2
    slow = np.flatnonzero(strengths > noise)[-_MOST_DIRECTIONS:]
    extra = _WEIGHT * np.minimum(strengths[slow] - noise, 1)
    directions: Array = (mixes[:, slow] * np.sqrt(extra / (1 + extra) / (count * strengths[slow]))).T @ means
    return directions
