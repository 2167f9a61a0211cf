"""The normal levels of the three signals, and their limits."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from monitor.drift.ladder import Ladder
from monitor.pca.arrays import Array

# A row counts for at most this many times the 99th percentile of training rows.
_CAP = 4
_MOST_WINDOWS = 20_000


@dataclass(frozen=True, eq=False)
class Levels:
    """Each array is (3,), in the order of the signals. The ladder is of the logarithms of window means."""

    floor: Array
    cap: Array
    mean: Array
    ladder: Ladder

    @classmethod
    def measure(cls, signals: Array, floor: Array) -> Self:
        """From the signals (3, n) of rows that were held out, in time order."""
        rows = signals.shape[1]
        # A few rows tell little of the 99th percentile.
        cap = _CAP * (1 + 30 / rows) * np.maximum(np.quantile(signals, 0.99, axis=1), floor)
        capped = signals.T.clip(floor, cap)
        totals = np.concatenate([np.zeros((1, 3)), capped.cumsum(axis=0)])

        def windows(size: int) -> Array:
            step = max(size // 4, rows // _MOST_WINDOWS, 1)
            return np.log(np.maximum((totals[size::step] - totals[:-size:step]) / size, floor))

        return cls(floor, cap, capped.mean(axis=0), Ladder.measure(rows, windows))

    def at_least(self, parent: "Levels") -> Self:
        ladder = self.ladder.at_least(parent.ladder)
        return replace(self, ladder=ladder, cap=np.maximum(self.cap, self.mean * parent.cap / parent.mean))

    def caps(self, min_rise: float) -> Array:
        """The most that a row counts for. It leaves room for the rise that is asked for."""
        return np.maximum(self.cap, 2 * (1 + min_rise) * self.mean)

    def limits(self, rate: float, min_rise: float) -> Array:
        """(rungs, 3). Each lies under the cap, so that a window of wild rows always exceeds it."""
        chance = np.exp(np.minimum(self.ladder.upper(rate), np.log(0.9 * self.cap)))
        return np.maximum(chance, (1 + min_rise) * self.mean)
