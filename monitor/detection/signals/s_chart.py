"""Shewhart's S chart: limits for a standard deviation of each column within a window. No wandering level moves it."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import ClassVar, Self

import numpy as np
from msgspec import field
from msgspec.structs import replace
from numpy.typing import NDArray

from monitor.arrays import Array, Mask, sample
from monitor.detection.columns import of_columns
from monitor.detection.limits import ControlChart, at_size, normal_quantile
from monitor.detection.signals.base import Normal, Signal, Statistic, Suspect, Tolerance
from monitor.detection.verdict import Reading
from monitor.detection.window import RUN, Window

FEWEST_FOR_CHART = 1000  # training rows
FLOOR = 0.02  # of the training standard deviation, so that a feature at rest has a logarithm
# Of the logarithms. At 0.35, heavy tails and short training sets gave false alarms; at this, almost none.
_LEAST_SPREAD = 0.5
_MOST_WINDOWS, _MOST_CELLS = 1000, 1 << 21


@dataclass(frozen=True, kw_only=True)
class Deviations(Statistic):
    """Each is (columns,). Deviations are in the signal's units, plus FLOOR."""

    found: Array
    usual: Array
    ratios: Array  # a column is over its limit at 1


class SChart(Signal, frozen=True):
    indirection = 1
    sentence: ClassVar[str]  # of a suspect, from its `name` and its deviations `now` and `then`

    columns: NDArray[np.int64] = field(name="columns")
    mean: Array = field(name="mean")
    unit: Array = field(name="unit")
    # Values are held within these, in that unit from the mean, so that a few wild ones are no change.
    low: Array = field(name="low")
    high: Array = field(name="high")
    charts: tuple[ControlChart, ...] = field(name="charts")  # of logarithms: of training, then of each accepted span

    @classmethod
    def measure(cls, normal: Normal, columns: NDArray[np.int64], anchor: Self | None) -> Self:
        some = normal.pca.fill(sample(normal.rows.values, 20_000))[:, columns].astype(np.float64)
        mean, unit = some.mean(axis=0), np.where(np.ptp(some, axis=0) > 0, some.std(axis=0), np.inf)
        low, high = (np.quantile(some, [0.002, 0.998], axis=0) - mean) / unit
        signal = cls(columns, mean, unit, low - 1, high + 1, ())
        chart = signal._chart(normal.rows.values)
        return replace(signal, charts=(chart.at_least(anchor.charts[0]) if anchor else chart,))

    def accept(self, normal: Normal) -> Self:
        return replace(self, charts=(*self.charts, self._chart(normal.rows.values).at_least(self.charts[0])))

    def expected(self, size: int, tolerance: Tolerance) -> Reading:
        """The statistic is the highest ratio of a feature's spread to its limit."""
        typical = self._at(size, tolerance)[2]
        return Reading(typical, typical, 1.0)

    def suspects(self, window: Window, statistic: Statistic, named: Collection[str]) -> Iterator[Suspect]:
        assert isinstance(statistic, Deviations)
        ratios = statistic.ratios
        for i in np.argsort(-ratios)[: min(np.count_nonzero(ratios > 1), 10)].tolist():
            name, found, usual = window.features.names[self.columns[i]], statistic.found[i], statistic.usual[i]
            now, then = ((each - FLOOR) * self.unit[i] for each in (found, usual))
            yield Suspect(name, float(np.log(found / usual)), self.sentence.format(name=name, now=now, then=then))

    def terms(self, scaled: Array) -> Array:
        """From scaled rows, what the deviation is taken of. Each run of RUN rows must give equally many."""
        return scaled

    def testable(self, chart: ControlChart) -> Mask | bool:
        return True

    @cached_property
    def _at(self) -> Callable[[int, Tolerance], tuple[Array, Array, float]]:
        """For a window size: the usual spreads, their limits, and the highest ratio of the two."""

        def limits(chart: ControlChart, tolerance: Tolerance) -> Array:
            beyond = max(normal_quantile(tolerance.rate / len(self.columns)) - normal_quantile(0.01), 1) / 2
            margin = np.maximum(beyond * np.maximum(chart.spread, _LEAST_SPREAD), np.log1p(tolerance.min_rise))
            return np.where(self.testable(chart), chart.centre + chart.peak + margin, 10)

        @lru_cache(4)
        def tables(tolerance: Tolerance) -> list[Array]:
            return [limits(chart, tolerance) for chart in self.charts]

        @lru_cache(2)
        def at(size: int, tolerance: Tolerance) -> tuple[Array, Array, float]:
            pairs = zip(self.charts, tables(tolerance), strict=True)
            most = np.exp(np.max([at_size(chart.sizes, table, size) for chart, table in pairs], axis=0))
            usual = np.exp(at_size(self.charts[0].sizes, self.charts[0].centre, size))
            return usual, most, round(float((usual / most).max()), 4)

        return at

    def _chart(self, values: Array) -> ControlChart:
        """Measured on blocks of a few rows, since no shorter window is judged."""
        blocks = min(len(values), max(_MOST_CELLS // len(self.columns), FEWEST_FOR_CHART)) // RUN
        sums = _sums(self.terms(self._scaled(values[-blocks * RUN :])).reshape(blocks, -1, len(self.columns)))
        totals = [np.vstack([0 * each[0], each.cumsum(axis=0)]) for each in sums]

        def windows(size: int) -> Array:
            step = max(size // 4, blocks // _MOST_WINDOWS, 1)
            logs: Array = np.log(_deviation(*(each[size::step] - each[:-size:step] for each in totals)))
            return logs

        chart = ControlChart.measure(blocks, windows)
        return replace(chart, sizes=chart.sizes * RUN)

    def _scaled(self, values: Array) -> Array:
        scaled: Array = of_columns(values, self.columns) - self.mean
        scaled *= 1 / self.unit
        np.maximum(scaled, self.low, out=scaled)
        return np.minimum(scaled, self.high, out=scaled)


def deviation(scaled: Array) -> Array:
    """Over the rows of (..., rows, columns), plus FLOOR. It overwrites its argument."""
    return _deviation(*_sums(scaled))


def _sums(scaled: Array) -> tuple[Array, Array, Array]:
    """Over the rows of (..., rows, columns): the count, the sum and the sum of squares. It overwrites the gaps."""
    ones = np.ones(scaled.shape[-2])
    total = ones @ scaled
    count = np.full_like(total, len(ones))
    if np.isnan(total).any():
        np.copyto(scaled, 0, where=(gaps := np.isnan(scaled)))
        count, total = count - gaps.sum(axis=-2), ones @ scaled
    return count, total, ones @ np.square(scaled, out=scaled)


def _deviation(count: Array, total: Array, squares: Array) -> Array:
    count = np.maximum(count, 1)
    found: Array = np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0)) + FLOOR
    return found
