"""Each feature's standard deviation within a window: Shewhart's S chart. No wandering level moves it."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from msgspec import field
from msgspec.structs import replace
from numpy.typing import NDArray

from monitor.arrays import Array, sample
from monitor.detection.columns import of_columns, scalar_columns
from monitor.detection.limits import ControlChart, at_size, normal_quantile
from monitor.detection.signals.base import Normal, Signal, Statistic, Suspect, Tolerance
from monitor.detection.verdict import Reading
from monitor.detection.window import Window

_FEWEST_ROWS = 1000
_BLOCK = 4
_SHORTEST = 8  # a window of fewer rows has no spread to speak of
_FLOOR = 0.02  # of the training standard deviation, so that a feature at rest has a logarithm
# Of the logarithms. At 0.35, heavy tails and short training sets gave false alarms; at this, almost none.
_LEAST_SPREAD = 0.5
_MOST_WINDOWS, _MOST_CELLS = 1000, 1 << 21


@dataclass(frozen=True, kw_only=True)
class _Spreads(Statistic):
    """Each is (columns,), in the features' own units."""

    found: Array
    usual: Array
    limits: Array


class Spread(Signal, frozen=True, tag="spread"):
    name, title, indirection = "spread", "Spread within a window", 1

    columns: NDArray[np.int64] = field(name="columns")
    mean: Array = field(name="mean")
    unit: Array = field(name="unit")
    # Values are held within these, in that unit from the mean, so that a few wild ones are no change.
    low: Array = field(name="low")
    high: Array = field(name="high")
    charts: tuple[ControlChart, ...] = field(name="charts")  # of logarithms: of training, then of each accepted span

    @classmethod
    def calibrate(cls, normal: Normal, anchor: Self | None) -> Self | None:
        columns = scalar_columns(normal.features)
        if not len(columns) or len(normal.rows) < _FEWEST_ROWS:
            return None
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

    def read(self, window: Window, tolerance: Tolerance) -> Statistic:
        usual, limits, typical = self._at(window.scored, tolerance)
        found = _deviation(*_sums(self._scaled(window.sample[0].values))) + _FLOOR
        # On ordered rows the spread grows with the window, so training says nothing of much longer ones.
        known = _SHORTEST <= window.scored <= 1.5 * self.charts[0].sizes[-1]
        reading = Reading(round(float((found / limits).max()), 4) if known else typical, typical, 1.0)
        return _Spreads(reading, found=found, usual=usual, limits=limits)

    def suspects(self, window: Window, statistic: Statistic, named: Collection[str]) -> Iterator[Suspect]:
        assert isinstance(statistic, _Spreads)
        ratios = statistic.found / statistic.limits
        for i in np.argsort(-ratios)[: min(np.count_nonzero(ratios > 1), 10)].tolist():
            name, found, usual = window.features.names[self.columns[i]], statistic.found[i], statistic.usual[i]
            now, then = ((each - _FLOOR) * self.unit[i] for each in (found, usual))
            detail = f"{name} has a standard deviation of {now:.3g} within the window; it was about {then:.3g}"
            yield Suspect(name, float(np.log(found / usual)), detail)

    @cached_property
    def _at(self) -> Callable[[int, Tolerance], tuple[Array, Array, float]]:
        """For a window size: the usual spreads, their limits, and the highest ratio of the two."""

        def limits(chart: ControlChart, tolerance: Tolerance) -> Array:
            beyond = max(normal_quantile(tolerance.rate / len(self.columns)) - normal_quantile(0.01), 1) / 2
            margin = np.maximum(beyond * np.maximum(chart.spread, _LEAST_SPREAD), np.log1p(tolerance.min_rise))
            # A feature that mostly rests has shown too few bursts to say how large one may be.
            return np.where(chart.centre > np.log(2 * _FLOOR), chart.centre + chart.peak + margin, 10)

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
        blocks = min(len(values), max(_MOST_CELLS // len(self.columns), _FEWEST_ROWS)) // _BLOCK
        sums = _sums(self._scaled(values[-blocks * _BLOCK :]).reshape(blocks, _BLOCK, -1))
        totals = [np.vstack([0 * each[0], each.cumsum(axis=0)]) for each in sums]

        def windows(size: int) -> Array:
            step = max(size // 4, blocks // _MOST_WINDOWS, 1)
            logs: Array = np.log(_deviation(*(each[size::step] - each[:-size:step] for each in totals)) + _FLOOR)
            return logs

        chart = ControlChart.measure(blocks, windows)
        return replace(chart, sizes=chart.sizes * _BLOCK)

    def _scaled(self, values: Array) -> Array:
        scaled: Array = of_columns(values, self.columns) - self.mean
        scaled *= 1 / self.unit
        np.maximum(scaled, self.low, out=scaled)
        return np.minimum(scaled, self.high, out=scaled)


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
    deviation: Array = np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))
    return deviation
