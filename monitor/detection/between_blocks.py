"""How healthy rows wander slowly, seen in the means (m, width) of scaled rows over stretches of some length.

Noise averages away over a window, and a creeping temperature or a daily cycle does not.
"""

import numpy as np

from monitor.arrays import Array, squared_lengths
from monitor.detection.quadratic_forms import NO_BAND, Shrinkage, variances
from monitor.detection.statistics import RowStatistics
from monitor.pca.pca import Pca

# Slow variance counts this many times over in the whitening.
_WEIGHT = 50
_MOST_DIRECTIONS = 16
_FEWEST_STRETCHES = 20


def stretch_length(rows: int) -> int:
    return max(rows // 200, 4)


def damping(pca: Pca, band: slice, means: Array, length: int) -> Shrinkage:
    """Makes the slowest directions count for less. Left alone, one of them would set the limit for all the others."""
    if pca.kernel or len(means) < _FEWEST_STRETCHES:
        return Shrinkage(pca.axes[:0], pca.axes[:0])
    return Shrinkage(*(_damped(means @ part.T, length) @ part for part in np.split(_whitening(pca, band), [pca.k])))


def course(pca: Pca, means: Array, length: int) -> Array:
    """The means about their centre, less what noise explains. It has no rows if noise explains everything."""
    if pca.kernel or len(means) < _FEWEST_STRETCHES:
        return means[:0]
    whitening = _whitening(pca, NO_BAND)
    means = _habitual(means, means @ whitening.T)
    strengths, slow, mixes = _beyond_noise(means @ whitening.T, 1.2 / length)
    cleaned: Array = (mixes * np.sqrt(slow / strengths)) @ (mixes.T @ means)
    return cleaned if len(slow) else means[:0]


def trend(offsets: Array) -> Array:
    """What is left of a course once its cycles are averaged away. It has not turned back, and may well go on."""
    return np.array([part.mean(axis=0) for part in np.array_split(offsets, 4)]) if len(offsets) else offsets


def swing(lens: RowStatistics, offsets: Array) -> Array:
    """(3,): what each signal gains when rows go from one end of a course to the other."""
    return np.quantile(lens.signals(2 * offsets), 0.99, axis=1) if len(offsets) else np.zeros(3)


def _whitening(pca: Pca, band: slice) -> Array:
    whitening: Array = pca.axes / np.sqrt(variances(pca, band)[:-1, None])
    return whitening


def _habitual(means: Array, whitened: Array) -> Array:
    """Centred, and without the odd wild stretch."""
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


def _damped(whitened: Array, length: int) -> Array:
    """The directions that are slower than the steadier axes, each scaled by how much of it to take off."""
    if not whitened.shape[1]:
        return whitened[:0]
    whitened = _habitual(whitened, whitened)
    strengths, slow, mixes = _beyond_noise(whitened, max(float(np.quantile(whitened.var(axis=0), 0.25)), 1 / length))
    extra = _WEIGHT * np.minimum(slow, 1)
    directions: Array = (mixes * np.sqrt(extra / (1 + extra) / (len(whitened) * strengths))).T @ whitened
    return directions
