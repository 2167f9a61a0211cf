"""The share of rows that lie far out. A few strange rows barely move a window's mean, and treble this."""

from collections.abc import Collection, Iterable
from typing import Self

import numpy as np
from msgspec import field

from monitor.arrays import Array, Mask
from monitor.detection.share_limits import Design, Shares
from monitor.detection.signals.base import Normal, Statistic, Suspect
from monitor.detection.signals.contributions import contributions
from monitor.detection.signals.share_signal import UNMEASURED, ShareSignal, ShareStatistic, count
from monitor.detection.window import Window
from monitor.schema.rows import Rows
from monitor.wording import percent

_QUANTILES = (0.8, 0.99, 0.998)  # the first is no test: it shows how far rows come in runs
_STATISTICS = ("error", "t2", "residual")
_FEWEST_ROWS = 1000  # which leave two past the last quantile


class Outliers(ShareSignal, frozen=True, tag="outliers"):
    name, title, indirection = "outliers", "Share of far rows", 2
    design = Design(rises=np.array(_QUANTILES) > 0.9, falls=False)

    edges: Array = field(name="edges")  # (statistics, quantiles)

    @classmethod
    def calibrate(cls, normal: Normal, anchor: Self | None) -> Self | None:
        if len(normal.rows) < _FEWEST_ROWS:
            return None
        # Clear of ties and of rounding, and of the rest of a season.
        edges = np.maximum(np.quantile(normal.statistics, _QUANTILES, axis=1), 2 * normal.floors) * 1.001
        edges[1:] = (np.sqrt(edges[1:]) + np.sqrt(normal.margins)) ** 2
        signal = cls(("",) * len(_STATISTICS), UNMEASURED, edges.T)
        return signal.measured(signal.encode(normal.rows, normal.statistics), anchor)

    def encode(self, rows: Rows, statistics: Array) -> Mask:
        far: Mask = np.ascontiguousarray(statistics)[:, None] > self.edges[:, :, None]
        return far.transpose(2, 0, 1)

    def shares(self, windows: Mask) -> Shares:
        size, far = windows.shape[1], count(np.ascontiguousarray(windows.transpose(0, 2, 3, 1)))
        return Shares(far / size, np.full(far.shape[:2], float(size)))

    def label(self, column: int, test: int) -> str:
        return f"farther than {_QUANTILES[test]:.1%} of training by {_STATISTICS[column]}"

    def suspects(self, window: Window, statistic: Statistic, named: Collection[str]) -> Iterable[Suspect]:
        assert isinstance(statistic, ShareStatistic)
        worst = np.unravel_index(statistic.scores.argmax(), statistic.scores.shape)
        now, then = statistic.shares[worst], statistic.interval.centre[worst]
        return contributions(window, named, f"is unlike training in {percent(now)} of rows; it was {percent(then)}")
