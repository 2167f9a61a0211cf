"""Rows to their three signals, in one matrix product."""

from functools import cached_property
from typing import Any

import numpy as np

from monitor.drift.gaps import fill_gaps
from monitor.pca.arrays import Array, Mask, squared_lengths
from monitor.pca.pca import Pca

SIGNALS = ("error", "t2", "residual")
NO_BAND = slice(0, 0)

# Added to each discarded eigenvalue before whitening, as a share of their mean.
_RIDGE = 0.01
# An error below this share of the total variance is rounding.
_ROUNDING = 1e-9
# Scaled values are held within this, so that sums of their squares fit in float32.
_FARTHEST = 1e12
# From this many axes on, those whose variances lie within a factor of each other are measured together.
_POOLED_FROM = 192
_POOLED_FACTOR = 4.0
_WIDEST_PRECISION = 2048


class Lens:
    """Each signal is a weighted sum of a row's squared scores.

    On a wide model, a `band` of axes with nearly equal variances shares one weight. Its squared scores then add up to
    what the other axes leave of the row's length, so it drops out of the product. Axes that a truncated solver left
    out are measured in the same way.
    """

    def __init__(self, pca: Pca, single: bool, band: slice | None = None) -> None:
        """`single` is for rows in float32."""
        dtype: type[np.floating[Any]] = np.float32 if single else np.float64
        self.pca, self.dtype = pca, dtype
        count, width = pca.axes.shape
        unlisted = max(pca.total_variance - float(pca.eigenvalues.sum()), 0)
        rounding = max(_ROUNDING * pca.total_variance, 1e-18 if single else 1e-100)
        ridge = _RIDGE * (pca.eigenvalues[pca.k :].sum() + unlisted) / max(width - pca.k, 1) + rounding
        kept = np.arange(count) < pca.k
        variances = pca.eigenvalues + np.where(kept, rounding, ridge)
        self.band = NO_BAND if count < width or pca.kernel else band or _flattest(variances, pca.k)
        self.floors = np.array([rounding, 1e-6, 1e-2])
        listed = np.ones(count, dtype=bool)
        listed[self.band] = False
        self._rest = np.zeros(3, dtype)
        if not listed.all():
            self._rest[:] = _weights(kept[self.band][:1], variances[self.band].mean(keepdims=True))[:, 0]
        elif count < width or pca.kernel:
            self._rest[:] = 1, 0, 1 / (unlisted / max(width - count, 1) + ridge)
        self._axes = pca.axes[listed].astype(dtype)
        self._weights = (_weights(kept[listed], variances[listed]) - self._rest[:, None]).astype(dtype)
        self._mean, self._constant = pca.mean.astype(dtype), np.flatnonzero(pca.constant)
        self._gain = None if (pca.scale == 1).all() else np.minimum(1 / pca.scale, np.finfo(dtype).max).astype(dtype)

    def scaled(self, values: Array) -> tuple[Array, Mask | None]:
        """A new array of centred and scaled rows, zero at each gap, and the gaps if there are any."""
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = self._centred(values)
            # One fast pass finds out that there is neither a gap nor a value that could overflow.
            if np.vdot(scaled, scaled) < _FARTHEST**2:
                return scaled, None
        gaps = np.isnan(scaled)
        np.copyto(scaled, 0, where=gaps)
        return scaled.clip(-_FARTHEST, _FARTHEST, out=scaled), gaps if gaps.any() else None

    def _centred(self, values: Array) -> Array:
        scaled: Array = np.subtract(values, self._mean, dtype=self.dtype)
        if self._gain is not None:
            scaled *= self._gain
        if len(constant := self._constant):
            moved = np.flatnonzero((np.abs(scaled[:, constant]) > 0).any(axis=1))
            scaled[moved] = np.where(np.isnan(values[moved]), np.nan, self.pca.scaled(values[moved]))
        return scaled

    def fill(self, scaled: Array, gaps: Mask | None) -> None:
        """Give each gap the value that the rest of its row predicts, so that a gap is no drift."""
        if gaps is not None and self.pca.kernel is None and scaled.shape[1] <= _WIDEST_PRECISION:
            fill_gaps(scaled, gaps, self._precision)

    def signals(self, scaled: Array) -> Array:
        """(3, n) in float64, uncapped."""
        mapped, outside = (scaled, 0) if self.pca.kernel is None else self.pca.kernel.apply(scaled)
        scores = mapped @ self._axes.T
        scores *= scores
        with np.errstate(over="ignore", invalid="ignore"):
            signals: Array = (self._weights @ scores.T).astype(np.float64, copy=False)
            if self._rest.any():
                signals += self._rest[:, None] * (squared_lengths(mapped) + outside)
        # Only an overflow gives NaN, and `fmin` turns it into the bound.
        return np.fmin(signals, 1e100, out=signals).clip(0, out=signals)

    def measure(self, values: Array) -> Array:
        scaled, gaps = self.scaled(values)
        self.fill(scaled, gaps)
        return self.signals(scaled)

    def surprise(self, scaled: Array) -> Array:
        """How far each value is from what the rest of its row predicts, in the standard deviations of that guess.

        Its square is the reconstruction-based contribution to `t2` plus `residual`. A kernel model has none.
        """
        rest, weights = self._whitening
        pull: Array = ((scaled @ self._axes.T) * weights) @ self._axes + rest * scaled
        return pull / self._stiffness

    @cached_property
    def _whitening(self) -> tuple[float, Array]:
        return float(self._rest[1:].sum()), self._weights[1:].sum(axis=0)

    @cached_property
    def _stiffness(self) -> Array:
        rest, weights = self._whitening
        diagonal: Array = np.einsum("i,ij,ij->j", weights, self._axes, self._axes) + rest
        return np.sqrt(np.maximum(diagonal, 1 / (self.pca.total_variance + self.floors[0]), dtype=self.dtype))

    @cached_property
    def _precision(self) -> Array:
        precision: Array = (self._axes.T * self._whitening[1]) @ self._axes
        np.fill_diagonal(precision, self._stiffness**2)
        return precision


def _weights(kept: Mask, variances: Array) -> Array:
    return np.stack([~kept, kept / variances, ~kept / variances])


def _flattest(variances: Array, k: int) -> slice:
    """The longest run of alike axes that are all kept or all discarded."""
    count = len(variances)
    if count < _POOLED_FROM:
        return NO_BAND
    stops = np.empty(count, dtype=int)
    for start, stop in ((0, k), (k, count)):
        falling = variances[start:stop]
        stops[start:stop] = start + np.searchsorted(-falling, -falling / _POOLED_FACTOR)
    # The band is found by subtraction, so it must be large beside the rounding of a row's length.
    sound = variances > 1e-3 * variances.mean()
    best = int(np.argmax((stops - np.arange(count)) * sound))
    return slice(best, int(stops[best]))
