"""Rows to their SPE (Q), Hotelling's T² and whitened residual, in one matrix product."""

from functools import cached_property
from typing import Any

import numpy as np

from monitor.arrays import Array, Mask, squared_lengths
from monitor.detection.imputation import impute
from monitor.detection.quadratic_forms import TEXTBOOK, Whitening
from monitor.pca.pca import Pca


class RowStatistics:
    def __init__(self, pca: Pca, vectors: bool, whitening: Whitening = TEXTBOOK) -> None:
        """A `roundable` PCA's rows, and rows of only `vectors`, are worked in float32 if their size suits its range."""
        suits = 1e-8 < pca.total_variance < 1e12 and 1e-12 < pca.scale.min() <= pca.scale.max() < 1e12
        single = suits and (vectors or pca.roundable)
        dtype: type[np.floating[Any]] = np.float32 if single else np.float64
        self.pca, self._dtype = pca, dtype
        # Scaled values are held within this, so that sums of their squares stay finite.
        self._farthest = 1e12 if single else 1e40
        form = whitening.forms(pca)
        self.floors = whitening.floors(pca)
        if pca.wide:  # a stored model's axes are used where they lie
            self._axes = [part.astype(dtype, copy=False) for part in form.axes]
        else:  # as BLAS packs them soonest, which counts in small batches
            stacked = np.empty((form.weights.shape[1], pca.axes.shape[1]), dtype, order="F")
            self._axes = [np.concatenate(form.axes, out=stacked)]
        self._weights, self._rest = form.weights.astype(dtype), form.rest.astype(dtype)
        # A named column may lie far from zero, so it is always centred in float64.
        self._mean, self._constant = pca.mean.astype(dtype if vectors else np.float64), np.flatnonzero(pca.constant)
        self._gain = None if (pca.scale == 1).all() else (1 / pca.scale).astype(self._mean.dtype)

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
        if gaps is not None and self.pca.kernel is None and not self.pca.wide:
            impute(scaled, gaps, self._precision)

    def of_scaled(self, scaled: Array) -> Array:
        """(3, n) in float64, uncapped."""
        mapped, outside = (scaled, 0) if self.pca.kernel is None else self.pca.kernel.apply(scaled)
        scores = self._scores(mapped)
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
        pull: Array = rest * scaled + sum(((scaled @ part.T) * own) @ part for part, own in weights)
        return pull / self._root_precision

    def _scores(self, mapped: Array) -> Array:
        if len(self._axes) == 1:
            return mapped @ self._axes[0].T
        return np.hstack([mapped @ part.T for part in self._axes])

    def _centred(self, values: Array) -> Array:
        scaled: Array = np.subtract(values, self._mean, dtype=self._mean.dtype)
        if self._gain is not None:
            scaled *= self._gain
        if len(self._constant):
            moved = np.flatnonzero((np.abs(scaled[:, self._constant]) > 0).any(axis=1))
            scaled[moved] = np.where(np.isnan(values[moved]), np.nan, self.pca.scaled(values[moved]))
        return scaled.astype(self._dtype, copy=False)

    @cached_property
    def _whitening(self) -> tuple[float, list[tuple[Array, Array]]]:
        """The weight of a row's squared length in `t2` plus `residual`, and each part of the axes with its weights."""
        weights = np.split(self._weights[1:].sum(axis=0), np.cumsum([len(part) for part in self._axes[:-1]], dtype=int))
        return float(self._rest[1:].sum()), list(zip(self._axes, weights, strict=True))

    @cached_property
    def _root_precision(self) -> Array:
        """The root of the precision matrix's diagonal."""
        rest, weights = self._whitening
        diagonal = sum(np.einsum("i,ij,ij->j", own, part, part) for part, own in weights) + rest
        root: Array = np.sqrt(
            np.maximum(diagonal, 0.01 / (self.pca.total_variance + self.floors[0]), dtype=self._dtype)
        )
        return root

    @cached_property
    def _precision(self) -> Array:
        [(axes, weights)] = self._whitening[1]
        precision: Array = (axes.T * weights) @ axes
        np.fill_diagonal(precision, self._root_precision**2)
        return precision
