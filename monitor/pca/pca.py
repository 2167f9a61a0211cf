"""A fitted PCA: preparation, an optional kernel map, and axes."""

from dataclasses import dataclass, replace

import numpy as np

from monitor.arrays import Array, Mask, squared_lengths
from monitor.pca.kernel import KernelMap, PreImage

# A constant that was stored in single precision and arrives in double has not changed, and nor has a rounded zero.
_RELATIVE_ROUNDING = 1.2e-7
_ABSOLUTE_ROUNDING = 1e-15
WIDE = 2048  # features, beyond which the axes are most of a process's memory
NO_BAND = (0, 0)


@dataclass(frozen=True, eq=False)
class Pca:
    """`axes` has the kept eigenvectors first, then every discarded one that the solver gave.

    A truncated solver, or fewer rows than features, leaves it short of square. The directions that are not listed
    then share `total_variance - eigenvalues.sum()`. A `compact` one also lacks the axes of some eigenvalues.
    """

    mean: Array  # (width,)
    scale: Array  # (width,), positive
    constant: Mask  # (width,): columns that did not vary in training, and so have no unit to measure a change in
    axes: Array  # (r, width), or (r, mapped width) with a kernel; orthonormal rows
    eigenvalues: Array  # (r,), never negative
    total_variance: float
    k: int
    kernel: KernelMap | None = None
    preimage: PreImage | None = None
    omitted: tuple[int, int] = NO_BAND  # the span of `eigenvalues` whose axes are left out

    @property
    def wide(self) -> bool:
        return self.kernel is None and len(self.mean) > WIDE

    @property
    def roundable(self) -> bool:
        """Whether it is wide, and its error is large beside float32's rounding of a row's squared length."""
        return self.wide and bool(self.shares[: self.k].sum() < 0.999)

    def compact(self, band: tuple[int, int]) -> "Pca":
        """A `roundable` PCA in float32, in which its rows are scored, and without the axes of a discarded band."""
        if not self.roundable or (self.axes.dtype == np.float32 and self.axes.flags.aligned):
            return self
        start, stop = band if band[0] >= self.k and self.omitted == NO_BAND else NO_BAND
        axes = np.concatenate([self.axes[:start], self.axes[stop:]], dtype=np.float32)
        return replace(self, axes=axes, omitted=max(self.omitted, (start, stop)))

    def for_errors(self) -> "Pca":
        """A wide PCA with only its kept axes or only its discarded ones, from which just the error still follows."""
        count, width = len(self.eigenvalues), len(self.mean)
        if self.wide and len(self.axes) == width < 2 * self.k:
            return replace(self, axes=self.axes[self.k :].copy(), omitted=(0, self.k))
        if self.roundable and self.k < count:  # the error is then found by subtraction
            return replace(self, axes=self.components.copy(), omitted=(self.k, count))
        return self

    @property
    def components(self) -> Array:
        return self.axes[: self.k]

    @property
    def shares(self) -> Array:
        """Each axis's share of the variance."""
        return self.eigenvalues / self.total_variance

    def fill(self, values: Array) -> Array:
        """The rows with the training mean for each NaN; the same array if there is none."""
        missing = np.isnan(values)
        return np.where(missing, self.mean.astype(values.dtype), values) if missing.any() else values

    def scaled(self, values: Array) -> Array:
        """Centred and scaled rows in float64, with zero, which is the training mean, for each NaN.

        Any change in a constant column counts as one fixed step, three times the length of a typical row.
        """
        scaled: Array = values - self.mean
        scaled[np.isnan(scaled)] = 0
        if self.constant.any():
            change, value = scaled[:, self.constant], np.abs(self.mean[self.constant])
            changed = np.abs(change) > np.where(value > 0, _RELATIVE_ROUNDING * value, _ABSOLUTE_ROUNDING)
            typical = self.total_variance if self.kernel is None else 1 / self.kernel.gamma
            scaled[:, self.constant] = changed * np.copysign(3 * np.sqrt(typical), change)
        scaled /= self.scale
        return scaled

    def embed(self, values: Array) -> tuple[Array, Array | None]:
        """Rows in the space of the axes, and each row's squared length that a kernel map does not capture."""
        scaled = self.scaled(values)
        return (scaled, None) if self.kernel is None else self.kernel.apply(scaled)

    def scores(self, values: Array) -> Array:
        return self.embed(values)[0] @ self.components.T

    def residuals(self, values: Array) -> tuple[Array, Array | None]:
        """As `embed`, less the part along the kept axes."""
        embedded, outside = self.embed(values)
        embedded -= (embedded @ self.components.T) @ self.components
        return embedded, outside

    def errors(self, values: Array) -> Array:
        residuals, outside = self.residuals(values)
        return squared_lengths(residuals) + (0 if outside is None else outside)

    def restore(self, scores: Array) -> Array:
        """The rows, in their own units, that have these scores."""
        scaled = scores @ self.components if self.preimage is None else self.preimage.apply(scores)
        return scaled * self.scale + self.mean
