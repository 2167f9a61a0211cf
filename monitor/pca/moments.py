"""Sums from which the mean and covariance of any union of parts follow, without reading a row again."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from monitor.arrays import Array, blocks

_PANEL_ROWS = 128


class _LowerTriangle:
    """A symmetric matrix in little over half the memory: panels of rows, each up to the diagonal."""

    def __init__(self, width: int) -> None:
        self.panels = [np.zeros((rows.stop - rows.start, rows.stop)) for rows in _panel_rows(width)]

    def add(self, matrix: Array) -> None:
        for rows, panel in zip(_panel_rows(len(matrix)), self.panels, strict=True):
            panel += matrix[rows, : rows.stop]


def _panel_rows(width: int) -> Iterator[slice]:
    return (slice(start, min(start + _PANEL_ROWS, width)) for start in range(0, width, _PANEL_ROWS))


@dataclass(eq=False)
class Moments:
    """Float64 sums about a fixed origin near the mean, so that a large offset loses nothing.

    A missing cell counts as the origin.
    """

    origin: Array  # (width,)
    count: int
    observed: Array  # (width,): cells that were not missing
    total: Array  # (width,)
    squares: Array  # (width,)
    products: tuple[_LowerTriangle, ...]  # of each part, and kept only for the covariance solver

    @classmethod
    def empty(cls, origin: Array, products: bool) -> "Moments":
        width = len(origin)
        observed, total, squares = np.zeros((3, width))
        return cls(origin, 0, observed, total, squares, (_LowerTriangle(width),) if products else ())

    def add(self, values: Array) -> None:
        for block in blocks(*values.shape):
            shifted = values[block] - self.origin
            ones = np.ones(len(shifted))
            total = ones @ shifted
            if np.isnan(total).any():
                missing = np.isnan(shifted)
                shifted[missing] = 0
                total = ones @ shifted
                self.observed -= missing.sum(axis=0)
            self.count += len(shifted)
            self.observed += len(shifted)
            self.total += total
            self.squares += np.einsum("ij,ij->j", shifted, shifted)
            if self.products:
                self.products[0].add(shifted.T @ shifted)

    def __add__(self, other: "Moments") -> "Moments":
        """The union shares the products of its parts, so no rows may be added to it."""
        return Moments(
            self.origin,
            self.count + other.count,
            self.observed + other.observed,
            self.total + other.total,
            self.squares + other.squares,
            self.products + other.products,
        )

    @property
    def mean(self) -> Array:
        return self.origin + self.total / max(self.count, 1)

    @property
    def scatter(self) -> Array:
        """Each column's sum of squares about its mean."""
        return np.maximum(self.squares - self.total**2 / max(self.count, 1), 0)

    @property
    def deviation(self) -> Array:
        """The standard deviation of each column's observed cells."""
        return np.sqrt(self.scatter / np.maximum(self.observed, 1))

    def covariance(self, scale: Array) -> Array:
        """The sample covariance of the columns, each divided by its scale."""
        covariance = np.empty((len(scale), len(scale)))
        for i, rows in enumerate(_panel_rows(len(scale))):
            panel = sum(triangle.panels[i] for triangle in self.products) - np.outer(
                self.total[rows], self.total[: rows.stop] / max(self.count, 1)
            )
            panel /= scale[rows, None] * max(self.count - 1, 1)
            panel /= scale[: rows.stop]
            covariance[: rows.stop, rows], covariance[rows, : rows.stop] = panel.T, panel
        return covariance
