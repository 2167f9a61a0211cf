"""The three signals as weighted sums of a row's squared scores."""

from dataclasses import dataclass

import numpy as np

from monitor.arrays import Array, Mask
from monitor.pca.pca import Pca

SIGNALS = ("error", "t2", "residual")
NO_BAND = slice(0, 0)

# Added to each discarded eigenvalue before whitening, as a share of their mean.
_RIDGE = 1e-3
# An error below this share of the total variance is rounding.
_ROUNDING = 1e-9
# From this many axes on, those whose variances lie within a factor of each other are measured together.
_POOLED_FROM = 192
_POOLED_FACTOR = 4.0


@dataclass(frozen=True, eq=False)
class QuadraticForms:
    """signals = weights @ (axes @ row)² + rest * |row|², for a scaled row."""

    axes: Array  # (m, width)
    weights: Array  # (3, m)
    rest: Array  # (3,)


@dataclass(frozen=True, eq=False)
class Shrinkage:
    """Squared scores along these directions, each (m, width), are taken off `t2` and off `residual`."""

    kept: Array
    discarded: Array


def floors(pca: Pca) -> Array:
    """The least that each signal counts for. What lies below is rounding."""
    return np.array([max(_ROUNDING * pca.total_variance, 1e-100), 1e-6, 1e-2])


def variances(pca: Pca, band: slice = NO_BAND) -> Array:
    """What each listed axis is whitened by, and last the directions that are not listed."""
    count, width = pca.axes.shape
    unlisted = max(pca.total_variance - float(pca.eigenvalues.sum()), 0)
    result: Array = np.append(pca.eigenvalues, unlisted / max(width - count, 1)) + floors(pca)[0]
    result[pca.k :] += _RIDGE * (pca.eigenvalues[pca.k :].sum() + unlisted) / max(width - pca.k, 1)
    if _complete(pca) and band != NO_BAND:
        result[band] = result[band].mean()
    return result


def flattest_band(pca: Pca) -> slice:
    """On a wide model, the longest run of alike axes that are all kept or all discarded.

    They can share one weight. Their squared scores then add up to what the other axes leave of a row's length, so
    they drop out of the matrix product.
    """
    count, spectrum = len(pca.axes), variances(pca)[:-1]
    if count < _POOLED_FROM or not _complete(pca):
        return NO_BAND
    stops = np.empty(count, dtype=int)
    for start, stop in ((0, pca.k), (pca.k, count)):
        falling = spectrum[start:stop]
        stops[start:stop] = start + np.searchsorted(-falling, -falling / _POOLED_FACTOR)
    # The band is found by subtraction, so it must be large beside the rounding of a row's length.
    best = int(np.argmax((stops - np.arange(count)) * (spectrum > 1e-3 * spectrum.mean())))
    return slice(best, int(stops[best])) if stops[best] > best + 1 else NO_BAND


def quadratic_forms(pca: Pca, band: slice, damping: Shrinkage | None) -> QuadraticForms:
    count = len(pca.axes)
    weights = _weights(np.arange(count + 1) < pca.k, variances(pca, band))
    listed, rest = np.arange(count), weights[:, count] * (not _complete(pca))
    if _complete(pca) and band != NO_BAND:
        listed, rest = np.delete(listed, band), weights[:, band.start]
    axes, columns = [pca.axes[listed]], [weights[:, listed] - rest[:, None]]
    for signal, directions in enumerate((damping.kept, damping.discarded) if damping else (), start=1):
        axes.append(directions)
        columns.append(-np.eye(3)[:, [signal] * len(directions)])
    return QuadraticForms(np.vstack(axes), np.hstack(columns), rest)


def _complete(pca: Pca) -> bool:
    return pca.kernel is None and len(pca.axes) == len(pca.mean)


def _weights(kept: Mask, spectrum: Array) -> Array:
    return np.stack([~kept, kept / spectrum, ~kept / spectrum])
