"""How window values vary in training, at a ladder of window sizes, and the limits that follow at any size."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Self

import numpy as np
from numpy.typing import NDArray

from monitor.pca.arrays import Array

# The longest rung still fits this many times into the training rows. Longer windows take its limit.
_FEWEST_WINDOWS = 10


def rungs(rows: int) -> NDArray[np.int64]:
    longest = max(rows // _FEWEST_WINDOWS, 1)
    return np.unique(np.minimum(2 ** np.arange(longest.bit_length() + 1), longest))


def at_size(sizes: NDArray[np.int64], table: Array, size: int) -> Array:
    """A row of `table`, which has one for each of `sizes`, interpolated on a log scale."""
    place = float(np.interp(np.log(size), np.log(sizes), np.arange(len(sizes))))
    below = int(place)
    row: Array = table[below] + (place - below) * (table[min(below + 1, len(sizes) - 1)] - table[below])
    return row


def normal_quantile(rate: float) -> float:
    return -NormalDist().inv_cdf(max(rate, 1e-300))


def student_quantile(rate: float, freedom: Array) -> Array:
    """The value that Student's t exceeds at this rate, by Wallace's approximation, which errs on the wide side."""
    normal = normal_quantile(rate) * (8 * freedom + 3) / (8 * freedom + 1)
    return np.sqrt(freedom * np.expm1(normal**2 / freedom))


@dataclass(frozen=True, eq=False)
class Ladder:
    """Several series of window values, on a scale where they are roughly normal. Tables are (rungs, series)."""

    sizes: NDArray[np.int64]
    centre: Array
    spread: Array  # from the upper side alone: quiet spells do not widen it, and a long upper tail does
    count: Array  # how many independent windows the estimate is worth

    @classmethod
    def measure(cls, rows: int, windows: Callable[[int], Array]) -> Self:
        """`windows(size)` gives (m, series): the values of windows that cover the rows evenly and in time order."""
        sizes = rungs(rows)
        centre, spread, count = zip(*(_describe(windows(size), rows // size) for size in sizes.tolist()), strict=True)
        return cls(sizes, np.array(centre), np.array(spread), np.array(count))

    def upper(self, rate: float) -> Array:
        """What a new window exceeds at this rate, allowing for the error of the estimates."""
        quantile = student_quantile(rate, np.maximum(self.count - 1, 3))
        return self.centre + quantile * self.spread * np.sqrt(1 + 1 / self.count)

    def at_least(self, parent: "Ladder") -> Self:
        """The same levels, with the parent's spread wherever that is wider."""
        inherited = np.array([parent.lasting_spread(size) for size in self.sizes.tolist()])
        count = np.array([at_size(parent.sizes, parent.count, size) for size in self.sizes.tolist()])
        wider = inherited > self.spread
        return replace(
            self,
            spread=np.where(wider, inherited, self.spread),
            count=np.where(wider, np.maximum(count, self.count), self.count),
        )

    def lasting_spread(self, size: int) -> Array:
        """The spread at this size. Past the longest rung it is less the noise that longer windows average away."""
        averaged = self.spread[0] ** 2 * max(1 / self.sizes[-1] - 1 / size, 0)
        spread: Array = np.sqrt(np.maximum(at_size(self.sizes, self.spread, size) ** 2 - averaged, 0))
        return spread


def _describe(values: Array, separate: int) -> tuple[Array, Array, Array]:
    """`separate` is how many of these windows fit into the rows without overlap."""
    centre = values.mean(axis=0)
    away = values - centre
    spread = np.sqrt(2 * (np.maximum(away, 0) ** 2).mean(axis=0) * separate / max(separate - 1, 1))
    lag = max(round(len(values) / separate), 1)
    memory = ((away[lag:] * away[:-lag]).sum(axis=0) / ((away**2).sum(axis=0) + 1e-300)).clip(0, 1)
    count = np.maximum(separate * (1 - memory) / (1 + memory), min(separate, _FEWEST_WINDOWS))
    return centre, spread, count
