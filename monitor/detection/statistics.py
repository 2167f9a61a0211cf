"""Rows to their SPE (Q), Hotelling's T² and whitened residual, in one matrix product."""

from functools import cached_property
from typing import Any

import numpy as np

from monitor.arrays import Array, Mask, squared_lengths
from monitor.detection.imputation import impute
from monitor.detection.quadratic_forms import TEXTBOOK, Whitening
from monitor.pca.pca import Pca

_WIDEST_PRECISION = 2048  # its matrix then takes 32 MB


class RowStatistics:
    def __init__(self, pca: Pca, vectors: bool, whitening: Whitening = TEXTBOOK) -> None:
        """Rows that hold only `vectors` are worked in float32, unless their size is out of its comfortable range."""
        single = vectors and 1e-8 < pca.total_variance < 1e12 and 1e-12 < pca.scale.min() <= pca.scale.max() < 1e12
        dtype: type[np.floating[Any]] = np.float32 if single else np.float64
        self.pca, self._dtype = pca, dtype
        # Scaled values are held within this, so that sums of their squares stay finite.
        self._farthest = 1e12 if single else 1e40
        form = whitening.forms(pca)
        self.floors = whitening.floors(pca)
        self._axes = form.axes.astype(dtype, order="F")  # as BLAS packs them soonest, which counts in small batches
        self._weights, self._rest = form.weights.astype(dtype), form.rest.astype(dtype)
        self._mean, self._constant = pca.mean.astype(dtype), np.flatnonzero(pca.constant)
        self._gain = None if (pca.scale == 1).all() else (1 / pca.scale).astype(dtype)

    def scaled(self, values: Array) -> tuple[Array, Mask | None]:
        """A new array of centred and scaled rows, zero at each gap, and the gaps if there are any."""
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = self._centred(values)
            # One fast pass finds out that there is neither a gap nor a value that could overflow.
            if np.vdot(scaled, scaled) < self._farthest**2:
                return scaled, None
        gaps = np.isnan(scaled)
        np.copyto(scaled, 0, where=gaps)
        return scaled.clip(-self._farthest, self._farthest, out=scaled), gaps if gaps.any() else None

    def impute(self, scaled: Array, gaps: Mask | None) -> None:
        """Give each gap the value that the rest of its row predicts, so that a gap is no drift."""
        if gaps is not None and self.pca.kernel is None and scaled.shape[1] <= _WIDEST_PRECISION:
            impute(scaled, gaps, self._precision)

    def of_scaled(self, scaled: Array) -> Array:
        """(3, n) in float64, uncapped."""
        mapped, outside = (scaled, 0) if self.pca.kernel is None else self.pca.kernel.apply(scaled)
        scores = mapped @ self._axes.T
        with np.errstate(over="ignore", invalid="ignore"):
            scores *= scores
            statistics: Array = (self._weights @ scores.T).astype(np.float64, copy=False)
            if self._rest.any():
                statistics += self._rest[:, None] * (squared_lengths(mapped) + outside).astype(np.float64)
        if not statistics.sum() < 1e100 or statistics.min() == -np.inf:
            statistics[~(np.abs(statistics) < 1e100)] = 1e100
        return np.maximum(statistics, 0, out=statistics)

    def measure(self, values: Array) -> Array:
        scaled, gaps = self.scaled(values)
        self.impute(scaled, gaps)
        return self.of_scaled(scaled)

    def conditional_residuals(self, scaled: Array) -> Array:
        """How far each value is from what the rest of its row predicts, in the standard deviations of that guess.

        Its square is the reconstruction-based contribution to `t2` plus `residual`. A kernel model has none.
        """
        rest, weights = self._whitening
        pull: Array = ((scaled @ self._axes.T) * weights) @ self._axes + rest * scaled
        return pull / self._root_precision

    def _centred(self, values: Array) -> Array:
        scaled: Array = np.subtract(values, self._mean, dtype=self._dtype)
        if self._gain is not None:
            scaled *= self._gain
        if len(self._constant):
            moved = np.flatnonzero((np.abs(scaled[:, self._constant]) > 0).any(axis=1))
            scaled[moved] = np.where(np.isnan(values[moved]), np.nan, self.pca.scaled(values[moved]))
        return scaled

    @cached_property
    def _whitening(self) -> tuple[float, Array]:
        return float(self._rest[1:].sum()), self._weights[1:].sum(axis=0)

    @cached_property
    def _root_precision(self) -> Array:
        """The root of the precision matrix's diagonal."""
        rest, weights = self._whitening
        diagonal: Array = np.einsum("i,ij,ij->j", weights, self._axes, self._axes) + rest
        root: Array = np.sqrt(
            np.maximum(diagonal, 0.01 / (self.pca.total_variance + self.floors[0]), dtype=self._dtype)
        )
        return root

    @cached_property
    def _precision(self) -> Array:
        precision: Array = (self._axes.T * self._whitening[1]) @ self._axes
        np.fill_diagonal(precision, self._root_precision**2)
        return precision
