"""Serial correlation, by von Neumann's mean square successive difference.

In ordered rows a gauge changes little from one row to the next, whatever the season. A broken join, noise or a default
value in some rows ends that, even where every value is one that the season could have had.
"""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from monitor.arrays import Array
from monitor.detection.columns import scalar_columns
from monitor.detection.signals.base import Normal, Statistic, Tolerance
from monitor.detection.signals.s_chart import FEWEST_FOR_CHART, FLOOR, Deviations, SChart, deviation
from monitor.detection.verdict import Reading
from monitor.detection.window import RUN, Window

_SHORTEST = 200  # rows of a window. In fewer, one step of a gauge is most of its differences
_SMOOTH = 0.5  # differences within this share of the spread: a lag-one autocorrelation of 0.75
# Rows that are reordered, thinned or shared among replicas disturb all smooth columns, and are no change. It takes
# this many columns to tell that from a fault in one.
_FEWEST_COLUMNS = 3
_LEAST_NOISE = 0.15  # the share of a column's variance in the window that must be new differences
_MOST_STRETCHES = 20


class Serial(SChart, frozen=True, tag="serial"):
    name, title = "serial", "Differences between successive rows"
    sentence = "{name} jumps by about {now:.3g} from one row to the next; it was about {then:.3g}"

    @classmethod
    def calibrate(cls, normal: Normal, anchor: Self | None) -> Self | None:
        if len(normal.rows) < FEWEST_FOR_CHART:
            return anchor
        columns = anchor.columns if anchor else _smooth_columns(normal)
        return cls.measure(normal, columns, anchor) if len(columns) >= _FEWEST_COLUMNS else None

    def terms(self, scaled: Array) -> Array:
        """Only within its runs does a window's sample hold neighbours."""
        width = scaled.shape[1]
        runs = scaled[: len(scaled) // RUN * RUN].reshape(-1, RUN, width)
        return (runs[:, 1:] - runs[:, :-1]).reshape(-1, width)

    def read(self, window: Window, tolerance: Tolerance) -> Statistic:
        if window.scored < _SHORTEST:
            return Statistic(self.expected(window.scored, tolerance))
        usual, limits, typical = self._at(window.scored, tolerance)
        scaled = self._scaled(window.sample[0].values)
        found, spread = deviation(self.terms(scaled)), deviation(scaled)
        noise = (found**2 - usual**2) / (2 * spread**2)
        # What most columns show comes from the order of rows, and the others may show it more strongly.
        common_rise, common_noise = np.sort([found / usual, noise])[:, 3 * (len(noise) - 1) // 4]
        limits, least_noise = limits * max(common_rise, 1) ** 2, _LEAST_NOISE + 3 * max(common_noise, 0)
        ratios = np.minimum(found / limits, noise / least_noise)
        reading = Reading(round(float(max(ratios.max(), 0)), 4), typical, 1.0)
        return Deviations(reading, found=found, usual=usual, ratios=ratios)


def _smooth_columns(normal: Normal) -> NDArray[np.int64]:
    """Those that vary within a typical stretch of training rows, and do so in small steps."""
    columns, values, pca = scalar_columns(normal.features), normal.rows.values, normal.pca
    starts = np.linspace(0, len(values) - FEWEST_FOR_CHART, min(len(values) // FEWEST_FOR_CHART, _MOST_STRETCHES))
    stretches = np.array([values[at : at + FEWEST_FOR_CHART, columns] for at in starts.astype(int)], np.float64)
    stretches = (stretches - pca.mean[columns]) / pca.scale[columns]
    steps, spread = (deviation(each) - FLOOR for each in (np.diff(stretches, axis=1), stretches))
    smooth = np.median(steps / (spread + 1e-300), axis=0) < _SMOOTH * 2**0.5
    active = np.median(spread, axis=0) > 0.1 * spread.max(axis=0)
    return columns.compress(smooth & active)
