"""Normal scores: each value's rank in training, as a standard normal quantile."""

from functools import cached_property
from statistics import NormalDist
from typing import Self

import numpy as np
from msgspec import field
from numpy.typing import NDArray

from monitor.arrays import Array, blocks
from monitor.detection.stored import Stored

_RANKS = np.array([NormalDist().cdf(score) for score in np.linspace(-3.5, 3.5, 29)])
# Scores come from a table, at a tenth of the cost of interpolating. Its cells are even in u / (1 + |u|), for a value
# that lies u units from the median: a thousandth of a unit wide there, and a tenth at ten units.
_CELLS = 2048


class NormalScores(Stored, frozen=True):
    """Arrays have a row for each column."""

    knots: Array = field(name="knots")  # quantiles, from about the least value to about the greatest
    scores: Array = field(name="scores")  # of the knots
    unit: Array = field(name="unit")  # the mean distance from the median

    @classmethod
    def measure(cls, values: Array) -> Self:
        return cls(*map(np.array, zip(*map(_describe, values.T), strict=True)))

    def __call__(self, values: Array, columns: int | slice = slice(None)) -> Array:
        """(n, columns) in float32, NaN at each gap. With one of the `columns`, all values are scored as its own."""
        median, gain = self.knots[columns, len(_RANKS) // 2].copy(), 1 / self.unit[columns]
        scores = np.empty(values.shape, dtype=np.float32)
        for block in blocks(*values.shape):
            away = values[block] - median
            away *= gain
            units = away.clip(-1e6, 1e6, out=away).astype(np.float32)
            size = np.abs(units)
            size += 1
            units /= size
            units += 1
            units *= (_CELLS - 1) / 2
            np.rint(units, out=units)
            if np.isnan(units.max()):
                np.fmin(units, _CELLS, out=units)  # the cell past the last is for a gap
            cells = units.astype(np.int32)
            cells += self._first_cells[columns]
            self._table.take(cells, out=scores[block], mode="wrap")
        return scores

    def beyond(self, values: Array, columns: int | slice = slice(None)) -> Array:
        """The share of each column of values that lies outside the training range."""
        share: Array = ((values < self.knots[columns, 0]) | (values > self.knots[columns, -1])).mean(axis=0)
        return share

    @cached_property
    def _first_cells(self) -> NDArray[np.int32]:
        return np.arange(0, len(self._table), _CELLS + 1, dtype=np.int32)

    @cached_property
    def _table(self) -> Array:
        squashed = np.linspace(-1, 1, _CELLS)
        units = squashed / np.maximum(1 - np.abs(squashed), 1e-9)
        table = np.full((len(self.unit), _CELLS + 1), np.nan, dtype=np.float32)
        for row, knots, scores, unit in zip(table, self.knots, self.scores, self.unit, strict=True):
            row[:-1] = np.interp(knots[len(knots) // 2] + unit * units, knots, scores)
        return table.ravel()


def _describe(column: Array) -> tuple[Array, Array, float]:
    """Tied values share the score of their middle rank."""
    ordered = np.sort(column[~np.isnan(column)].astype(np.float64)) if not np.isnan(column).all() else np.zeros(1)
    knots = ordered[(_RANKS * len(ordered)).astype(int)]
    ranks = (ordered.searchsorted(knots) + ordered.searchsorted(knots, side="right")) / 2 / len(ordered)
    scores = np.array([NormalDist().inv_cdf(rank) for rank in ranks.tolist()])
    some = ordered[len(ordered) // 4000 :: -(-len(ordered) // 2000)]
    unit = float(np.abs(some.clip(knots[4], knots[-5]) - knots[len(knots) // 2]).mean()) or float(np.ptp(knots)) or 1.0
    return knots, scores - np.interp(some, knots, scores).mean(), unit
