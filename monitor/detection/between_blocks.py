"""Between-block covariance: how healthy rows move slowly, seen in the means (m, width) of blocks of scaled rows.

Noise averages away over a window, and a creeping temperature or a daily cycle does not.
"""

import numpy as np
from msgspec.structs import replace

from monitor.arrays import Array, squared_lengths
from monitor.detection.quadratic_forms import TEXTBOOK, Whitening
from monitor.detection.statistics import RowStatistics
from monitor.pca.pca import Pca

# Slow variance counts this many times over in the whitening, as it does beside noise in a window of this many rows.
_WEIGHT = 50
_MOST_DIRECTIONS = 16  # each adds an axis to the matrix product
_FEWEST_BLOCKS = 20  # with fewer, the Marchenko-Pastur edge is too rough to tell a slow direction from noise


def block_length(rows: int) -> int:
    return max(rows // 200, 4)


def shrunk(pca: Pca, whitening: Whitening, means: Array, length: int) -> Whitening:
    """Makes the slowest directions count for less. Left alone, one of them would set the limit for all the others."""
    if pca.kernel or len(means) < _FEWEST_BLOCKS:
        return whitening
    parts = zip(np.split(pca.axes, [pca.k]), np.split(_deviations(pca, whitening), [pca.k]), strict=True)
    kept, discarded = (_shrinkage(means @ axes.T / units, length) / units @ axes for axes, units in parts)
    return replace(whitening, kept=kept, discarded=discarded)


def slow_means(pca: Pca, means: Array, length: int) -> Array:
    """The block means about their centre, less what noise explains. It has no rows if noise explains everything."""
    if pca.kernel or len(means) < _FEWEST_BLOCKS:
        return means[:0]
    units = _deviations(pca, TEXTBOOK)
    means = _habitual(means, means @ pca.axes.T / units)
    strengths, slow, mixes = _beyond_noise(means @ pca.axes.T / units, 1.2 / length)
    cleaned: Array = (mixes * np.sqrt(slow / strengths)) @ (mixes.T @ means)
    return cleaned if len(slow) else means[:0]


def trend(offsets: Array) -> Array:
    """What is left of block means once their cycles are averaged away. It has not turned back, and may well go on."""
    return np.array([part.mean(axis=0) for part in np.array_split(offsets, 4)]) if len(offsets) else offsets


def seasonal_margin(statistics: RowStatistics, offsets: Array) -> Array:
    """(3,): what each statistic gains when rows go from one end of these block means to the other.

    Without it, 31% of the windows after a refit on part of a season were false alarms. With it, none were.
    """
    return np.quantile(statistics.of_scaled(2 * offsets), 0.99, axis=1) if len(offsets) else np.zeros(3)


def _deviations(pca: Pca, whitening: Whitening) -> Array:
    deviations: Array = np.sqrt(whitening.variances(pca)[:-1])
    return deviations


def _habitual(means: Array, whitened: Array) -> Array:
    """Centred, and without the odd wild block."""
    sizes = squared_lengths(whitened - np.median(whitened, axis=0))
    usual = means[sizes <= 10 * np.quantile(sizes, 0.95)]
    centred: Array = usual - usual.mean(axis=0)
    return centred


def _beyond_noise(whitened: Array, noise: float) -> tuple[Array, Array, Array]:
    """Principal variances above the Marchenko-Pastur edge of this noise, their excess, and their left vectors."""
    count, width = whitened.shape
    if width < count:
        mixes, roots, _ = np.linalg.svd(whitened, full_matrices=False)
        strengths = roots**2 / count
    else:
        strengths, mixes = np.linalg.eigh(whitened @ whitened.T / count)
    excess = strengths - noise * (1 + np.sqrt(width / count)) ** 2
    slow = np.argsort(-excess)[: min(np.count_nonzero(excess > 0), _MOST_DIRECTIONS)]
    return strengths[slow], excess[slow], mixes[:, slow]


def _shrinkage(whitened: Array, length: int) -> Array:
    """The directions that are slower than the steadier axes, each scaled by how much of it to take off."""
    if not whitened.shape[1]:
        return whitened[:0]
    whitened = _habitual(whitened, whitened)
    strengths, slow, mixes = _beyond_noise(whitened, max(float(np.quantile(whitened.var(axis=0), 0.25)), 1 / length))
    extra = _WEIGHT * np.minimum(slow, 1)
    directions: Array = (mixes * np.sqrt(extra / (1 + extra) / (len(whitened) * strengths))).T @ whitened
    return directions
