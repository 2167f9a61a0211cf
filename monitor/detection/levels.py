"""The normal levels of the three signals, and their limits."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from monitor.arrays import Array
from monitor.detection.limits import ControlChart

# A row counts for at most this many times the 99th percentile of training rows. Where the tail is heavier than that of
# any sum of squared normals, that percentile is taken as this many times the 90th.
_CAP = 4
_TAIL = 2.5
_MOST_WINDOWS = 20_000


@dataclass(frozen=True, eq=False)
class Levels:
    """Each array is (3,), in the order of the signals. The ladder is of the logarithms of window values."""

    floor: Array
    cap: Array
    mean: Array
    swing: Array  # room for a trend or a season that the rows did not span
    ladder: ControlChart

    @classmethod
    def measure(cls, signals: Array, floor: Array, swing: Array) -> Self:
        """From the signals (3, n) of rows that were held out, in time order."""
        rows = signals.shape[1]
        common, rare = np.maximum(np.quantile(signals, [0.9, 0.99], axis=1), floor)
        # A few rows tell little of a percentile.
        cap = _CAP * (1 + 30 / rows) * np.minimum(rare, _TAIL * common)
        totals = np.hstack([np.zeros((6, 1)), terms(signals, floor, cap).cumsum(axis=1)]).T

        def windows(size: int) -> Array:
            step = max(size // 4, rows // _MOST_WINDOWS, 1)
            return np.log(np.maximum(window_values((totals[size::step] - totals[:-size:step]) / size, cap), floor))

        return cls(floor, cap, totals[-1, :3] / rows, swing, ControlChart.measure(rows, windows))

    def at_least(self, parent: "Levels") -> Self:
        return replace(self, ladder=self.ladder.at_least(parent.ladder))

    def limits(self, rate: float, min_rise: float) -> Array:
        """(rungs, 3). Each lies under the cap, so that a window of wild rows exceeds it, unless training had such."""
        chance = np.exp(self.ladder.upper(rate, ceiling=np.log(0.9 * self.cap)))
        limits: Array = np.maximum(chance, (1 + min_rise) * self.mean) + self.swing
        return limits


def terms(signals: Array, floor: Array, cap: Array) -> Array:
    """What a window adds up, (6, n): each signal capped, then its logarithm."""
    result = np.empty((6, signals.shape[1]))
    raised = np.maximum(signals, floor[:, None], out=result[3:])
    np.minimum(raised, cap[:, None], out=result[:3])
    np.log(raised, out=raised)
    return result


def window_values(means: Array, cap: Array) -> Array:
    """From the means (..., 6) of the terms: the capped means.

    When most rows are at the cap, that says nothing of the change's size. The geometric mean then takes over.
    """
    capped = means[..., :3]
    return np.where(capped > cap / 2, np.maximum(capped, np.exp(means[..., 3:])), capped)
