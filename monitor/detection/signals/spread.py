"""Each feature's standard deviation within a window."""

from typing import Self

import numpy as np

from monitor.arrays import Mask
from monitor.detection.columns import scalar_columns
from monitor.detection.limits import ControlChart
from monitor.detection.signals.base import Normal, Statistic, Tolerance
from monitor.detection.signals.s_chart import FEWEST_FOR_CHART, FLOOR, Deviations, SChart, deviation
from monitor.detection.verdict import Reading
from monitor.detection.window import Window

_SHORTEST = 8  # a window of fewer rows has no spread to speak of


class Spread(SChart, frozen=True, tag="spread"):
    name, title = "spread", "Spread within a window"
    sentence = "{name} has a standard deviation of {now:.3g} within the window; it was about {then:.3g}"

    @classmethod
    def calibrate(cls, normal: Normal, anchor: Self | None) -> Self | None:
        columns = scalar_columns(normal.features)
        return cls.measure(normal, columns, anchor) if len(columns) and len(normal.rows) >= FEWEST_FOR_CHART else None

    def testable(self, chart: ControlChart) -> Mask:
        """A feature that mostly rests has shown too few bursts to say how large one may be."""
        active: Mask = chart.centre > np.log(2 * FLOOR)
        return active

    def read(self, window: Window, tolerance: Tolerance) -> Statistic:
        usual, limits, typical = self._at(window.scored, tolerance)
        found = deviation(self._scaled(window.sample[0].values))
        ratios = found / limits
        # On ordered rows the spread grows with the window, so training says nothing of much longer ones.
        known = _SHORTEST <= window.scored <= 1.5 * self.charts[0].sizes[-1]
        reading = Reading(round(float(ratios.max()), 4) if known else typical, typical, 1.0)
        return Deviations(reading, found=found, usual=usual, ratios=ratios)
