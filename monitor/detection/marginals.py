"""What one numeric column's distribution looked like in training."""

from typing import Self

import numpy as np
from msgspec import field
from msgspec.structs import astuple
from numpy.typing import NDArray

from monitor.arrays import Array, Mask, sample
from monitor.detection.stored import Stored

# Even on the arcsine scale, roughly, so that each test has about the same power.
QUANTILES = (0.002, 0.01, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.99, 0.998)
COMMON_VALUES = 32
# A step is watched if it is at least this share of the standard deviation. A finer one is only rounding.
_COARSE = 0.01
_MOST_ROWS = 20_000


class Marginals(Stored, frozen=True):
    """Arrays have a row for each column, in its own units."""

    # A fence below all training values, a cut near each of the quantiles, and a fence above. Cuts lie between values,
    # so that ties and rounding to float32 move no row across one.
    edges: Array = field(name="edges")
    common: Array = field(name="common")  # the commonest values, the mode first; NaN where there are fewer
    common_shares: Array = field(name="common_shares")
    step: Array = field(name="step")  # that all values are multiples of, from the mode; infinite if there is none
    level: Array = field(name="level")  # the median magnitude, zeros aside
    scatter: Array = field(name="scatter")  # the mean distance from the median
    mean: Array = field(name="mean")
    deviation: Array = field(name="deviation")
    present: Array = field(name="present")  # share of rows

    @classmethod
    def measure(cls, values: Array) -> Self:
        """From rows in time order."""
        return cls(*map(np.array, zip(*map(_describe, values.T), strict=True)))

    def with_columns(self, chosen: Mask, other: "Marginals") -> Self:
        pairs = zip(astuple(other), astuple(self), strict=True)
        return type(self)(*(np.where(chosen, theirs.T, own.T).T for theirs, own in pairs))

    def share_of(self, column: int, value: float) -> float:
        """A value's share in training, if it was among the commonest, and otherwise 0."""
        return float(self.common_shares[column][np.isclose(self.common[column], value, 1e-6, 0)].sum())


def level_and_scatter(values: Array) -> tuple[float, float]:
    """Both go with a change of units. `values` has no gap."""
    sizes = np.abs(values[values != 0])
    level = _median(sizes) if len(sizes) else 0.0
    return level, float(np.abs(values - _median(values)).mean())


def _median(values: Array) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def _describe(column: Array) -> tuple[object, ...]:
    values = column.astype(np.float64)
    values = values[~gaps] if (gaps := np.isnan(values)).any() else values
    present = len(values) / len(column)
    values = values if len(values) else np.zeros(1)
    some = sample(values, _MOST_ROWS)
    distinct, counts = np.unique(some, return_counts=True)
    common, shares = np.full(COMMON_VALUES, np.nan), np.zeros(COMMON_VALUES)
    repeated = np.flatnonzero(counts >= min(counts.max(), 2))[: None if counts.max() > 1 else 1]
    order = repeated[np.argsort(-counts[repeated], kind="stable")[:COMMON_VALUES]]
    common[: len(order)], shares[: len(order)] = distinct[order], counts[order] / len(some)
    deviation = float(some.std()) if len(distinct) > 1 else 0.0
    edges = _edges(values, some, distinct, counts)
    step = _step(values, distinct, common[0], deviation)
    return edges, common, shares, step, *level_and_scatter(some), some.mean(), deviation, present


def _edges(values: Array, some: Array, distinct: Array, counts: NDArray[np.intp]) -> Array:
    if len(distinct) < 2:
        room = max(1e-6 * abs(distinct[0]), 1e-15)
        return np.array([distinct[0] + (room if share >= 0.5 else -room) for share in (0, *QUANTILES, 1)])
    gaps = np.diff(distinct)
    cuts = np.concatenate([[distinct[0] - gaps[0] / 2], distinct[:-1] + gaps / 2, [distinct[-1] + gaps[-1] / 2]])
    below = np.append(0, counts.cumsum() / counts.sum())
    inner = cuts[np.searchsorted((below[:-1] + below[1:]) / 2, QUANTILES)]
    # The fences leave room for what the first half of the rows did not foretell of the second.
    halves = [np.sort(half)[(np.array([0.01, 0.5, 0.99]) * len(half)).astype(int)] for half in np.array_split(some, 2)]
    room = (inner[-2] - inner[1]) / 4 + 2 * np.abs(halves[0] - halves[1]).max()
    return np.concatenate([[min(values.min(), inner[0]) - room], inner, [max(values.max(), inner[-1]) + room]])


def _step(values: Array, distinct: Array, mode: float, deviation: float) -> float:
    """Counts, codes and rounded readings lie on a grid. Values between its points are a change of their own."""
    if len(distinct) < 2 or len(distinct) > len(values) / 10:
        return np.inf
    rough = float(np.quantile(np.diff(distinct), 0.25, method="lower"))
    # The smallest gaps carry the values' rounding, and a long span divides it away.
    span = float(np.quantile(np.abs(distinct - mode), 0.5, method="higher"))
    step = span / max(round(span / rough), 1)
    off = np.abs((values - mode) / step - np.rint((values - mode) / step)) > 0.1
    return step if step >= _COARSE * deviation and off.mean() < 0.005 else np.inf
