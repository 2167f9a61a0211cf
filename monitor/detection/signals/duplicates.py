"""Repeated rows, as from a retry loop, a cached fallback or a flood of one query."""

from collections.abc import Collection, Iterable
from functools import cached_property
from typing import Self

import numpy as np
from msgspec import field

from monitor.arrays import Array, blocks
from monitor.detection.share_limits import SLACK, Design, Shares
from monitor.detection.signals.base import Normal, Statistic, Suspect
from monitor.detection.signals.share_signal import UNMEASURED, ShareSignal, ShareStatistic, runs
from monitor.detection.verdict import Fault
from monitor.detection.window import Window
from monitor.schema.rows import Rows
from monitor.wording import percent

_FEWEST_ROWS = 100
# Rows are the same if two random projections agree to this share of a standard deviation. That is more than an
# encoder's rounding, and two rows of a sample meet by chance in one window of a hundred.
_SAME = 2e-4
_FARTHEST = 1e8  # cells from the mean, within which a code tells all of them apart
_FAULT_SHARE = 0.05  # beyond any training window's. Less is a popular row, and no more than a shift
ONE_ROW, ANY_ROW = 0, 1


class Duplicates(ShareSignal, frozen=True, tag="duplicates"):
    name, title = "duplicates", "Repeated rows"
    design = Design(falls=False, alike=False, linear=False)

    mean: Array = field(name="mean")
    directions: Array = field(name="directions")  # (width, 2)

    @classmethod
    def calibrate(cls, normal: Normal, anchor: Self | None) -> Self | None:
        if anchor and anchor.unmoved(normal).all():
            return anchor
        if len(normal.rows) < _FEWEST_ROWS:
            return None
        some = normal.pca.fill(normal.rows.values[:: -(-len(normal.rows) // 512)]).astype(np.float64)
        spread = np.abs(some - normal.pca.mean).mean(axis=0)
        unit = np.where(normal.pca.constant | (spread == 0), np.inf, spread) * len(spread) ** 0.5 * _SAME
        directions = np.random.default_rng(0).normal(size=(len(spread), 2)) / unit[:, None]
        signal = cls(("",), UNMEASURED, normal.pca.mean, directions)
        return signal.measured(signal.encode(normal.rows, normal.statistics), anchor)

    def encode(self, rows: Rows, statistics: Array) -> Array:
        """A number that equal rows share."""
        cells = np.empty((len(rows), 2))
        for block in blocks(*rows.values.shape):
            values = rows.values[block]
            cells[block] = values @ self.directions - self._centre
            # A gap would spoil the sum, and a sentinel such as 2^63 would swamp the rest of its row.
            if not (near := np.abs(cells[block]) < _FARTHEST).all():
                odd = ~(near[:, 0] & near[:, 1])
                reach = _FARTHEST / np.maximum(np.abs(self.directions).max(axis=1), 1e-250)
                away = values[odd] - self.mean
                away[np.isnan(away)] = 0
                cells[block][odd] = np.minimum(np.maximum(away, -reach), reach) @ self.directions
        codes: Array = np.rint(cells) @ [1, 1e5 * np.pi]
        return codes

    def shares(self, windows: Array) -> Shares:
        series, _, length = runs(np.sort(windows))
        counts = np.zeros((len(windows), 1, 2), np.intp)
        np.maximum.at(counts[:, 0, ONE_ROW], series, length)
        np.add.at(counts[:, 0, ANY_ROW], series, length)
        return Shares(counts / windows.shape[1], np.full((len(windows), 1), float(windows.shape[1])))

    def label(self, column: int, test: int) -> str:
        return "copies of one row" if test == ONE_ROW else "copies of other rows"

    def describe(self, statistic: ShareStatistic, column: int, test: int | None = None) -> str:
        test = ONE_ROW if statistic.shares[0, ONE_ROW] > statistic.shares[0, ANY_ROW] / 2 else ANY_ROW
        now, then = statistic.shares[0, test], statistic.interval.centre[0, test]
        return f"{percent(now)} of rows are {self.label(0, test)}; it was {percent(then)}"

    def faults(self, window: Window, statistic: Statistic) -> Iterable[Fault]:
        """Where rows repeat in training too, a narrower population repeats more, and that is no fault."""
        assert isinstance(statistic, ShareStatistic)
        shares, high = statistic.shares[0], statistic.interval.high[0] - SLACK
        broken = statistic.over[0] & (shares > np.maximum(high + _FAULT_SHARE, 4 * high))
        if broken.any():
            yield Fault("duplicates", None, self.describe(statistic, 0), round(float(shares[broken].max()), 4))

    def suspects(self, window: Window, statistic: Statistic, named: Collection[str]) -> Iterable[Suspect]:
        return ()

    @cached_property
    def _centre(self) -> Array:
        return self.mean @ self.directions
