"""Each numeric column's own distribution: its shares between training quantiles, and its repeated values."""

from collections.abc import Collection, Iterable
from dataclasses import replace as replace_field
from functools import cached_property
from typing import Any, Self

import numpy as np
from msgspec import field
from msgspec.structs import replace
from numpy.typing import NDArray

from monitor.arrays import Array, Mask
from monitor.detection.columns import of_columns, scalar_columns
from monitor.detection.marginals import QUANTILES, Marginals
from monitor.detection.share_limits import Design, Shares
from monitor.detection.signals.base import Normal, Statistic, Suspect, Tolerance
from monitor.detection.signals.share_signal import UNMEASURED, ShareSignal, ShareStatistic, count, runs
from monitor.detection.signatures import COMMON_SHARE, column_faults, risen_values
from monitor.detection.verdict import Fault, FeatureSummary
from monitor.detection.window import Window
from monitor.schema.rows import Rows

_FEWEST_ROWS = 100  # fewer tell too little of the tails

# A column's tests: one beyond each edge, one between each of five symmetric pairs of edges, and four more.
_EDGES = len(QUANTILES) + 2
_MIDDLE, _PAIRS = _EDGES // 2, np.arange(2, 7)
MODE, REPEATED, DISTINCT, OFF_GRID = range(_EDGES + len(_PAIRS), _EDGES + len(_PAIRS) + 4)
_TESTS = np.arange(OFF_GRID + 1)
_FINEST = 1e-5  # of their distance from the median: between edges this close, float32 has a hundred values
# Up to the mode, each test counts the values below one cut, less those below another.
_CUT = np.eye(_EDGES + 3)
_COUNTED = np.vstack(
    [
        _CUT[: _MIDDLE + 1],
        _CUT[-1] - _CUT[_MIDDLE + 1 : _EDGES],
        _CUT[_EDGES - 1 - _PAIRS] - _CUT[_PAIRS],
        _CUT[-2] - _CUT[-3],
    ]
).T


class Columnwise(ShareSignal, frozen=True):
    design = Design(
        falls=~np.isin(_TESTS, [REPEATED, OFF_GRID]),
        alike=(_TESTS > 0) & (_TESTS != _EDGES - 1) & (_TESTS < MODE),
        linear=~np.isin(_TESTS, [REPEATED, DISTINCT]),
    )

    marginals: Marginals = field(name="marginals")

    def calibrated(self, normal: Normal, anchor: Self | None) -> Self:
        """In a refit, a column that has not moved keeps the anchor's reference, which has seen whole seasons."""
        signal = self.measured(self.encode(normal.rows, normal.statistics), anchor)
        if not anchor or anchor.names != self.names or anchor.limits.longest < signal.limits.longest:
            return signal
        kept = anchor.unmoved(normal)
        limits = signal.limits.with_columns(kept, anchor.limits)
        return replace(signal, limits=limits, marginals=signal.marginals.with_columns(kept, anchor.marginals))

    def shares(self, windows: Array) -> Shares:
        known = self.marginals
        centre, cuts = self._cuts
        values = np.ascontiguousarray((windows - centre).astype(cuts.dtype, copy=False).transpose(0, 2, 1))
        values.sort()  # which puts the gaps last
        below = _below(values, cuts)
        present, around = below[..., -1], below[..., _EDGES:-1]
        counts = np.empty((*present.shape, OFF_GRID + 1))
        counts[..., :REPEATED] = below @ _COUNTED
        counts[..., REPEATED], repeats = _repeats(values, around)
        counts[..., DISTINCT] = present - repeats
        counts[..., OFF_GRID] = 0
        if len(gridded := self._gridded):
            steps = (windows.transpose(0, 2, 1)[:, gridded] - known.common[gridded, :1]) / known.step[gridded, None]
            steps -= np.rint(steps)
            counts[:, gridded, OFF_GRID] = count(np.abs(steps, out=steps) > 0.1)
        return Shares(counts / np.maximum(present, 1)[..., None], present)

    @cached_property
    def _cuts(self) -> tuple[Array, Array]:
        """Each column's centre, and from there: its edges, either side of its mode, and infinity."""
        edges, mode = self.marginals.edges, self.marginals.common[:, :1]
        around = mode + np.array([-1e-7, 1e-7]) * np.maximum(np.abs(mode), 1e-30)
        centre = edges[:, [_MIDDLE]]
        cuts = np.hstack([edges, around, np.full_like(mode, np.inf)]) - centre
        # float32 sorts in under half the time, but merges what lies far from the median, as when that is a sentinel.
        gaps, least = np.diff(edges), np.maximum(_FINEST * np.abs(cuts[:, 1:_EDGES]), 1e-30)
        cuts = cuts if ((gaps > 0) & (gaps < least)).any() else cuts.astype(np.float32)
        # A value that rounds to the mode's upper cut must still lie below it.
        cuts[:, -2] = np.nextafter(cuts[:, -2], np.inf)
        return centre[:, 0], cuts

    @cached_property
    def _gridded(self) -> NDArray[np.intp]:
        return np.flatnonzero(np.isfinite(self.marginals.step))

    def comparable(self, present: Array) -> Mask:
        """How often values repeat depends on how many there are."""
        changed = np.abs(present - self.marginals.present) > 0.2 * self.marginals.present
        comparable: Mask = ~(changed[:, None] & ~np.asarray(self.design.linear))
        return comparable

    def label(self, column: int, test: int) -> str:
        edges = self.marginals.edges[column]
        if test < _EDGES:
            return f"{'below' if test <= _MIDDLE else 'above'} {edges[test]:.6g}"
        if test < MODE:
            pair = _PAIRS[test - _EDGES]
            return f"between {edges[pair]:.6g} and {edges[-1 - pair]:.6g}"
        return {
            MODE: f"{self.marginals.common[column, 0]:g}",
            REPEATED: "one repeated value",
            DISTINCT: "a value of its own",
            OFF_GRID: f"off its steps of {self.marginals.step[column]:.3g}",
        }[test]

    def describe(self, statistic: ShareStatistic, column: int, test: int | None = None) -> str:
        """By the plainest test that is over its limit."""
        over, scores = statistic.over[column], statistic.scores[column]
        if (over[MODE] or over[REPEATED]) and scores[MODE : REPEATED + 1].max() > scores[:MODE].max() / 2:
            top = risen_values(statistic.codes[:, column], self.marginals, column)[0]
            if top.share > 2 * top.before + 0.05:
                return top.describe(self.names[column])
        return super().describe(statistic, column, int(scores[:MODE].argmax()) if over[:MODE].any() else None)


class Distribution(Columnwise, frozen=True, tag="distribution"):
    name, title = "distribution", "Each feature's distribution"

    columns: NDArray[np.int64] = field(name="columns")  # in a row's values

    @classmethod
    def calibrate(cls, normal: Normal, anchor: Self | None) -> Self | None:
        columns = scalar_columns(normal.features)
        if not len(columns) or len(normal.rows) < _FEWEST_ROWS:
            return None
        names = tuple(normal.features.names[i] for i in columns)
        marginals = Marginals.measure(of_columns(normal.rows.values, columns))
        return cls(names, UNMEASURED, marginals, columns).calibrated(normal, anchor)

    def encode(self, rows: Rows, statistics: Array) -> Array:
        return of_columns(rows.values, self.columns)

    def faults(self, window: Window, statistic: Statistic) -> Iterable[Fault]:
        assert isinstance(statistic, ShareStatistic)
        repeats = statistic.over[:, MODE] | statistic.over[:, REPEATED]
        return column_faults(
            self.names, self.marginals, statistic.codes, statistic.moved, repeats, statistic.show_shape
        )

    def excuses(self, fault: Fault, statistic: Statistic) -> bool:
        """A value that was common can be every row's in another population, which moves other features too."""
        assert isinstance(statistic, ShareStatistic)
        if fault.kind != "stuck" or fault.feature not in self.names or len(statistic.moved) < 2:
            return False
        return self.marginals.share_of(self.names.index(fault.feature), fault.value) >= COMMON_SHARE


class OutputDistribution(Columnwise, frozen=True, tag="output"):
    """Predictions and labels may be absent, and a jump in them is the model's doing, not a broken pipeline's."""

    name, title = "output", "Each output's distribution"

    @classmethod
    def calibrate(cls, normal: Normal, anchor: Self | None) -> Self | None:
        if not (names := normal.features.outputs) or len(normal.rows) < _FEWEST_ROWS:
            return None
        values = np.column_stack([normal.rows.outputs[name] for name in names])
        return cls(names, UNMEASURED, Marginals.measure(values)).calibrated(normal, anchor)

    def encode(self, rows: Rows, statistics: Array) -> Array:
        return np.column_stack([rows.outputs.get(name, np.full(len(rows), np.nan)) for name in self.names])

    def read(self, window: Window, tolerance: Tolerance) -> ShareStatistic:
        statistic = super().read(window, tolerance)
        return replace_field(statistic, features=tuple(map(self._summary, range(len(self.names)), statistic.codes.T)))

    def suspects(self, window: Window, statistic: Statistic, named: Collection[str]) -> Iterable[Suspect]:
        shifts = {each.feature: each.shift for each in statistic.features}
        return (each._replace(shift=shifts[each.feature]) for each in super().suspects(window, statistic, named))

    def _summary(self, column: int, values: Array) -> FeatureSummary:
        name, present = self.names[column], values[~np.isnan(values)]
        if not len(present):
            return FeatureSummary(name, 0, 1, 1)
        scaled = (present - self.marginals.mean[column]) / (self.marginals.deviation[column] or 1)
        return FeatureSummary(
            name, *np.round([scaled.mean(), scaled.std(), 1 - len(present) / len(values)], 4).tolist()
        )


def _below(ordered: Array, cuts: Array) -> Array:
    """How many values lie below each of a column's cuts."""
    if len(ordered) == 1:
        return np.array([list(map(np.ndarray.searchsorted, ordered[0], cuts))], dtype=np.float64)
    # Calibration has too many windows for a call each: a binary search in all of them at once.
    size = ordered.shape[-1]
    flat, first = ordered.ravel(), np.arange(0, ordered.size, size).reshape(*ordered.shape[:-1], 1)
    at = np.repeat(first, cuts.shape[1], axis=-1)
    while size > 1:
        half = size // 2
        at += half * (flat.take(at + half) < cuts)
        size -= half
    below: Array = (at - first + (flat.take(at) < cuts)).astype(np.float64)
    return below


def _repeats(ordered: Array, mode: Array) -> tuple[Array, NDArray[Any]]:
    """By how many rows the commonest value leads the next, and how many rows repeat a value.

    A spike raises the lead, and a season barely does. The training mode, which lies at `mode`, does not count for it.
    """
    series, start, length = runs(ordered)
    lead = np.zeros(ordered.shape[:-1])
    repeats = np.bincount(series, length, lead.size).reshape(lead.shape)
    first, stop = mode.reshape(-1, 2)[series].T
    # In order of series and then of length, so that a series' last step is from its second longest run to its longest.
    keys = np.sort(series << 16 | length * ((start < first) | (start >= stop)))
    steps = keys & 0xFFFF
    np.minimum(steps[1:], keys[1:] - keys[:-1], out=steps[1:])
    lead.put(keys >> 16, steps)
    return lead, repeats
