"""Sums from which the mean and covariance of any union of parts follow, without reading a row again."""

from dataclasses import dataclass

import numpy as np

from monitor.arrays import Array, blocks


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
    products: Array | None  # (width, width), kept only for the covariance solver

    @classmethod
    def empty(cls, origin: Array, products: bool) -> "Moments":
        width = len(origin)
        observed, total, squares = np.zeros((3, width))
        return cls(origin, 0, observed, total, squares, np.zeros((width, width)) if products else None)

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
            if self.products is not None:
                self.products += shifted.T @ shifted

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            self.origin,
            self.count + other.count,
            self.observed + other.observed,
            self.total + other.total,
            self.squares + other.squares,
            None if self.products is None or other.products is None else self.products + other.products,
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
        assert self.products is not None
        covariance = self.products - np.outer(self.total, self.total / max(self.count, 1))
        covariance /= scale[:, None] * max(self.count - 1, 1)
        covariance /= scale
        return covariance
