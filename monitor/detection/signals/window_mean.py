"""The window means of the three row statistics: SPE (Q), Hotelling's T², and the whitened residual."""

from collections.abc import Callable, Collection, Iterable
from functools import cached_property, lru_cache
from typing import ClassVar, Self

import numpy as np
from msgspec import field
from msgspec.structs import replace

from monitor.arrays import Array
from monitor.detection.limits import ControlChart, at_size
from monitor.detection.signals.base import Normal, Signal, Statistic, Suspect, Tolerance
from monitor.detection.signals.contributions import contributions
from monitor.detection.stored import Stored
from monitor.detection.verdict import Reading
from monitor.detection.window import Window
from monitor.schema.rows import Rows

# A row counts for at most this many times the 99th percentile of training rows, which one squared normal exceeds
# less than once in a million.
_CAP = 4
# No sum of squared normals has a 99th percentile over this many times its 90th. A heavier tail is held to it.
_TAIL = 2.5
_MOST_WINDOWS = 20_000


class Level(Stored, frozen=True):
    """One set of normal rows. The chart is of the logarithms of window values."""

    mean: float = field(name="mean")
    margin: float = field(name="margin")  # room for a trend or a season that the rows did not span
    chart: ControlChart = field(name="chart")


class WindowMean(Signal, frozen=True):
    index: ClassVar[int]  # among the row statistics
    indirection = 4

    floor: float = field(name="floor")
    cap: float = field(name="cap")
    levels: tuple[Level, ...] = field(name="levels")  # of the training rows, then of each accepted span

    @classmethod
    def calibrate(cls, normal: Normal, anchor: Self | None) -> Self:
        """A refit takes its level from its own rows, and at least the anchor's relative spread."""
        values, floor = normal.statistics[cls.index], float(normal.floors[cls.index])
        common, rare = np.maximum(np.quantile(values, [0.9, 0.99]), floor)
        # A few rows tell little of a percentile.
        signal = cls(floor, float(_CAP * (1 + 30 / len(values)) * min(rare, _TAIL * common)), ())
        level = signal._level(normal)
        if anchor:
            level = replace(level, chart=level.chart.at_least(anchor.levels[0].chart))
        return replace(signal, levels=(level,))

    def accept(self, normal: Normal) -> Self:
        level = self._level(normal)
        level = replace(level, margin=self.levels[0].margin, chart=level.chart.at_least(self.levels[0].chart))
        return replace(self, levels=(*self.levels, level))

    def keep(self, window: Window, rows: Rows, statistics: Array) -> None:
        window.keep(self.name, self._terms(statistics[self.index]).sum(axis=1))

    def read(self, window: Window, tolerance: Tolerance) -> Statistic:
        value = self._value(window.kept[self.name] / window.scored).item()
        # The last digits of a sum depend on how its rows were batched.
        return Statistic(replace(self.expected(window.scored, tolerance), value=float(f"{value:.6g}")))

    def expected(self, size: int, tolerance: Tolerance) -> Reading:
        return self._expected(size, tolerance)

    def suspects(self, window: Window, statistic: Statistic, named: Collection[str]) -> Iterable[Suspect]:
        return contributions(window, named)

    @cached_property
    def _expected(self) -> Callable[[int, Tolerance], Reading]:
        """Each limit lies under the cap, so that a window of wild rows exceeds it, unless training had such."""

        def limits(level: Level, tolerance: Tolerance) -> Array:
            ceiling = np.log(0.9 * self.cap) if level.mean < self.cap / 2 else np.inf
            chance = np.exp(level.chart.upper(tolerance.rate, ceiling))
            limit: Array = np.maximum(chance, (1 + tolerance.min_rise) * level.mean) + level.margin
            return limit

        @lru_cache(4)
        def tables(tolerance: Tolerance) -> list[Array]:
            return [limits(level, tolerance) for level in self.levels]

        @lru_cache(2)
        def expected(size: int, tolerance: Tolerance) -> Reading:
            pairs = zip(self.levels, tables(tolerance), strict=True)
            limit, mean = max((float(at_size(level.chart.sizes, table, size)[0]), level.mean) for level, table in pairs)
            return Reading(mean, mean, limit)

        return expected

    def _level(self, normal: Normal) -> Level:
        rows = len(normal.rows)
        totals = np.hstack([np.zeros((2, 1)), self._terms(normal.statistics[self.index]).cumsum(axis=1)])

        def windows(size: int) -> Array:
            step = max(size // 4, rows // _MOST_WINDOWS, 1)
            values = self._value((totals[:, size::step] - totals[:, :-size:step]) / size)
            return np.log(np.maximum(values, self.floor))[:, None]

        mean = float(self._value(totals[:, -1] / rows))
        return Level(mean, float(normal.margins[self.index]), ControlChart.measure(rows, windows))

    def _terms(self, values: Array) -> Array:
        """What a window adds up, (2, n): each value capped, and its logarithm."""
        terms = np.empty((2, len(values)))
        raised = np.maximum(values, self.floor, out=terms[1])
        np.minimum(raised, self.cap, out=terms[0])
        np.log(raised, out=raised)
        return terms

    def _value(self, means: Array) -> Array:
        """The capped mean. When most rows are at the cap it says nothing of size, and the geometric mean takes over."""
        value: Array = np.where(means[0] > self.cap / 2, np.maximum(means[0], np.exp(means[1])), means[0])
        return value


class Error(WindowMean, frozen=True, tag="error"):
    name, title, index = "error", "Reconstruction error (SPE)", 0


class T2(WindowMean, frozen=True, tag="t2"):
    name, title, index = "t2", "Distance along the kept axes (T²)", 1


class Residual(WindowMean, frozen=True, tag="residual"):
    name, title, index = "residual", "Whitened residual", 2
