"""A fitted PCA: preparation, an optional kernel map, and axes."""

from dataclasses import dataclass

import numpy as np

from monitor.pca.arrays import Array, Mask, squared_lengths
from monitor.pca.kernel import KernelMap


@dataclass(frozen=True, eq=False)
class Pca:
    """`axes` has the kept eigenvectors first, then every discarded one that the solver gave.

    A truncated solver, or fewer rows than features, leaves it short of square. The directions that are not listed
    then share `total_variance - eigenvalues.sum()`.
    """

    mean: Array  # (width,)
    scale: Array  # (width,), positive; for a constant column, a unit taken from its value
    constant: Mask  # (width,): the columns that did not vary in training
    axes: Array  # (r, width), or (r, mapped width) with a kernel; orthonormal rows
    eigenvalues: Array  # (r,), falling, never negative
    total_variance: float
    k: int
    kernel: KernelMap | None = None

    @property
    def components(self) -> Array:
        return self.axes[: self.k]

    def fill(self, values: Array) -> Array:
        """The rows with the training mean for each NaN; the same array if there is none."""
        missing = np.isnan(values)
        return np.where(missing, self.mean.astype(values.dtype), values) if missing.any() else values

    def scaled(self, values: Array) -> Array:
        """Centred and scaled rows in float64, with zero, which is the training mean, for each NaN."""
        scaled: Array = values - self.mean
        scaled /= self.scale
        scaled[np.isnan(scaled)] = 0
        return scaled

    def embed(self, values: Array) -> tuple[Array, Array | None]:
        """Rows in the space of the axes, and each row's squared length that a kernel map does not capture."""
        scaled = self.scaled(values)
        return (scaled, None) if self.kernel is None else self.kernel.apply(scaled)

    def errors(self, values: Array) -> Array:
        """The squared length of each row's residual."""
        embedded, outside = self.embed(values)
        embedded -= (embedded @ self.components.T) @ self.components
        return squared_lengths(embedded) + (0 if outside is None else outside)
