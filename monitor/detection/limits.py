"""Control limits by window size: how window values varied in training, and the limits that follow at any size."""

from bisect import bisect_left
from collections.abc import Callable
from functools import lru_cache
from math import log
from statistics import NormalDist
from typing import Self

import numpy as np
from msgspec import field
from msgspec.structs import astuple, replace
from numpy.typing import NDArray

from monitor.arrays import Array
from monitor.detection.stored import Stored

# The longest size still fits this many times into the training rows: with fewer, Student's t at the default rate is
# over 1.5 times the normal quantile. Longer windows take its limit.
_FEWEST_WINDOWS = 10
_PARTS = 5  # for block maxima: the fewest that leave their spread 4 degrees of freedom


def window_sizes(rows: int) -> NDArray[np.int64]:
    longest = max(rows // _FEWEST_WINDOWS, 1)
    return np.unique(np.minimum(2 ** np.arange(longest.bit_length() + 1), longest))


def at_size(sizes: NDArray[np.int64], table: Array, size: int) -> Array:
    """A row of `table`, which has one for each of `sizes`, interpolated on a log scale."""
    known = sizes.tolist()
    above = min(bisect_left(known, size), len(known) - 1)
    below = above - 1 if known[0] < size < known[above] else above
    part = log(size / known[below]) / log(known[above] / known[below]) if below < above else 0
    row: Array = table[below] + part * (table[above] - table[below])
    return row


@lru_cache(maxsize=64)
def normal_quantile(rate: float) -> float:
    return -NormalDist().inv_cdf(max(rate, 1e-300))


def student_quantile(rate: float, freedom: Array) -> Array:
    """The value that Student's t exceeds at this rate, by Wallace's approximation, which errs on the wide side."""
    normal = normal_quantile(rate) * (8 * freedom + 3) / (8 * freedom + 1)
    quantile: Array = np.sqrt(freedom * np.expm1(normal**2 / freedom))
    return quantile


class ControlChart(Stored, frozen=True):
    """Several series of window values, on a scale where they are roughly normal. Tables are (sizes, series)."""

    sizes: NDArray[np.int64] = field(name="sizes")
    centre: Array = field(name="centre")
    # Leans on the upper side: quiet spells do not widen it, and a long upper tail does.
    spread: Array = field(name="spread")
    peak: Array = field(name="peak")  # how far above the centre the 99th percentile lies
    count: Array = field(name="count")  # how many independent windows the centre is worth
    freedom: Array = field(name="freedom")  # the spread's degrees of freedom
    # The highest window in each of a few long blocks of the rows: their mean above the centre, and their spread.
    maximum: Array = field(name="crest")
    maximum_spread: Array = field(name="crest_spread")
    trough: Array = field(name="trough")  # how far below the centre the 1st percentile lies

    @classmethod
    def measure(cls, rows: int, windows: Callable[[int], Array]) -> Self:
        """`windows(size)` gives (m, series): the values of windows that cover the rows evenly and in time order."""
        sizes = window_sizes(rows)
        return cls(sizes, *np.stack([_describe(windows(size), rows // size) for size in sizes.tolist()], axis=1))

    def select(self, series: NDArray[np.intp]) -> Self:
        return type(self)(self.sizes, *(table[:, series] for table in astuple(self)[1:]))

    def upper(self, rate: float, ceiling: Array | float = np.inf) -> Array:
        """What a new window exceeds at this rate, allowing for the error of the estimates.

        Whatever the ceiling, it lies beyond what recurred in training, such as a nightly job that no bell curve fits.
        """
        predicted = student_quantile(rate, self.freedom) * self.spread * np.sqrt(1 + 1 / self.count)
        # A season has a wide spread, yet the same maximum every time. Without this bound, misses of a shift of 2 SD
        # after a refit on seasonal rows rose from 32% to 45%.
        maxima = student_quantile(rate, np.array(_PARTS - 1.0)) * self.maximum_spread * np.sqrt(1 + 1 / _PARTS)
        predicted = np.minimum(predicted, self.maximum + maxima)
        # Past the 99th percentile, three quarters of a normal tail holds a nightly job's false alarms to 0.2%.
        beyond = normal_quantile(rate) - normal_quantile(0.01)
        recurring = self.peak + 0.75 * beyond * np.minimum(self.spread, 1 / 3) if beyond > 0 else 0
        upper: Array = np.maximum(np.minimum(self.centre + predicted, ceiling), self.centre + recurring)
        return upper

    def at_least(self, anchor: "ControlChart") -> Self:
        """The same levels, with the anchor's spread and peak wherever those are wider."""

        def inherited(table: Array) -> Array:
            return np.array([at_size(anchor.sizes, table, size) for size in self.sizes.tolist()])

        # Past the anchor's longest size, leave out the noise that longer windows average away.
        averaged = anchor.spread[0] ** 2 * np.maximum(1 / anchor.sizes[-1] - 1 / self.sizes, 0)[:, None]
        lasting = np.sqrt(np.maximum(1 - averaged / (inherited(anchor.spread) ** 2 + 1e-300), 0))
        spread = lasting * inherited(anchor.spread)
        wider = spread > self.spread
        return replace(
            self,
            spread=np.maximum(spread, self.spread),
            peak=np.maximum(lasting * inherited(anchor.peak), self.peak),
            # These rows may all lie in the anchor's trough.
            maximum=np.where(wider, inherited(anchor.maximum + anchor.trough), self.maximum),
            maximum_spread=np.where(wider, inherited(anchor.maximum_spread), self.maximum_spread),
            trough=np.where(wider, 0, self.trough),
            freedom=np.where(wider, np.maximum(inherited(anchor.freedom), self.freedom), self.freedom),
        )


def _describe(values: Array, separate: int) -> Array:
    """One size's tables. `separate` is how many of these windows fit into the rows without overlap."""
    centre = values.mean(axis=0)
    away = values - centre
    above, around = 2 * (np.maximum(away, 0) ** 2).mean(axis=0), (away**2).mean(axis=0)
    # One or two high windows can make a tail look long, so it is believed by half.
    spread = np.sqrt(np.minimum(above, (above + around) / 2) * separate / max(separate - 1, 1))
    lag = max(round(len(values) / separate), 1)
    memory = ((away[lag:] * away[:-lag]).sum(axis=0) / ((away**2).sum(axis=0) + 1e-300)).clip(0, 1)
    fewest = min(separate, _FEWEST_WINDOWS)
    count = np.maximum(separate * (1 - memory) / (1 + memory), fewest)
    # Windows that overlap tell more of the spread than separate ones: by half, less a fifth for leaning on one side.
    freedom = np.maximum((1.2 if lag > 1 else 1) * separate * (1 - memory**2) / (1 + memory**2), fewest) - 1
    low, peak = np.quantile(away, [0.01, 0.99], axis=0)
    return np.stack([centre, spread, peak, count, np.maximum(freedom, 3), *_block_maxima(away, spread, separate), -low])


def _block_maxima(away: Array, spread: Array, separate: int) -> tuple[Array, Array]:
    """Parts of a few windows have no maximum to speak of, and get one that is too high to matter."""
    if separate < _PARTS * _FEWEST_WINDOWS:
        return 100 * spread, spread
    highest = np.array([part.max(axis=0) for part in np.array_split(away, _PARTS)])
    return highest.mean(axis=0), highest.std(axis=0, ddof=1)
