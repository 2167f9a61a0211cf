"""What is normal for each segment of one column: the mean and the variance of its rows' normal scores."""

from collections import Counter
from itertools import repeat
from typing import Self

import numpy as np
from msgspec import field
from msgspec.structs import replace
from numpy.typing import NDArray

from monitor.arrays import Array
from monitor.detection.stored import Stored
from monitor.schema.batch import Indices

MOST_KNOWN = 10_000
FEWEST_EVIDENCE = 8  # of evidence, before a segment is judged
# In normal scores. With less, three rare flags among ten rows would be a change.
_LEAST_VARIANCE = 0.5
# A segment's mean may always move by about five times this, so that a change must matter however many rows show it.
_LEAST_WANDER = 0.08
_OWN_WANDER, _FEWEST_WINDOWS = 64, 12  # so many segments have a wander of their own, if so many windows show it
_TOO_FEW = 30  # normal scores from this few training rows are off by about 1
_PRIOR_ROWS = 10  # the pooled variance counts as this many of a segment's own rows
_TRAINING_Z = 4.0  # no segment of any training window scores above this


def group_sums(groups: Indices, values: Array) -> tuple[Indices, Indices, Array]:
    """The distinct groups, their sizes, and the sums of their rows."""
    order = np.argsort(groups.astype(np.min_scalar_type(groups.max())), kind="stable")
    ordered = groups[order]
    starts = np.flatnonzero(np.diff(ordered, prepend=-1))
    return ordered[starts], np.diff(starts, append=len(groups)), np.add.reduceat(values[order], starts)


class SegmentReference(Stored, frozen=True):
    """Tables are (segments + 1, scores), in float32. Their last row is for any segment that training did not have."""

    column: str = field(name="column")
    values: tuple[str, ...] = field(name="values")  # the commonest first
    shares: Array = field(name="shares")
    # The mean lies between these. They differ only once other rows have been accepted.
    low: Array = field(name="low")
    high: Array = field(name="high")
    variance: Array = field(name="variance")  # of a row
    uncertainty: Array = field(name="uncertainty")  # the variance of the mean's estimate
    sizes: NDArray[np.int64] = field(name="sizes")
    # (sizes, a few segments + 1, scores): the variance of a segment's mean between windows. The last is for the rest.
    wander: Array = field(name="wander")

    @classmethod
    def measure(cls, column: str, texts: NDArray[np.object_], scores: Array) -> Self:
        """By empirical Bayes: a small segment's mean leans on the pooled one, as far as segments resemble each other.

        A gap counts as its segment's mean.
        """
        counted = Counter(texts.tolist())
        values = tuple(value for value, _ in counted.most_common(MOST_KNOWN + 1) if value is not None)[:MOST_KNOWN]
        codes = np.fromiter(map({v: i for i, v in enumerate(values)}.get, texts, repeat(len(values))), np.intp)
        scores = _filled(codes, scores)
        rows, sums, squares = np.zeros((len(values) + 1, 1)), *np.zeros((2, len(values) + 1, scores.shape[1]))
        present, rows[present, 0], sums[present] = group_sums(codes, scores)
        squares[present] = group_sums(codes, scores**2)[2]
        shares = rows[:-1, 0] / len(codes)
        rows[-1] = sums[-1] = squares[-1] = 0
        means, pooled = sums / np.maximum(rows, 1), scores.mean(axis=0)
        scatter = np.maximum(squares - sums * means, 0)
        within = np.maximum(scatter.sum(axis=0) / max(np.maximum(rows - 1, 0).sum(), 1), 1e-3)
        # Each segment counts by its evidence, up to that of a few rows: a new segment is any one, not a typical row's.
        weights = np.minimum(rows, _PRIOR_ROWS) + 1e-9
        between = (weights * ((means - pooled) ** 2 - within / np.maximum(rows, 1))).sum(axis=0) / weights.sum()
        between = np.maximum(between, _LEAST_WANDER**2)
        trust = rows * between / (rows * between + within)
        centre = pooled + trust * (means - pooled)
        variance = np.maximum((scatter + _PRIOR_ROWS * within) / (rows + _PRIOR_ROWS), _LEAST_VARIANCE)
        uncertainty = (1 - trust) * between
        sizes, wander = _wander(codes, scores, centre, variance, uncertainty)
        centre, variance, uncertainty = (table.astype(np.float32) for table in (centre, variance, uncertainty))
        return cls(column, values, shares, centre, centre, variance, uncertainty, sizes, wander)

    def covering(self, other: "SegmentReference") -> Self:
        """With each segment's mean also where the other has it, if that is clearly elsewhere."""
        values = tuple(dict.fromkeys(self.values + other.values))[:MOST_KNOWN]
        own, theirs = (each._rows_of(values) for each in (self, other))
        low, high, centre = self.low[own], self.high[own], other.low[theirs]
        new = (own == len(self.values))[:, None] & (theirs < len(other.values))[:, None]
        seen = (theirs < len(other.values))[:, None]
        moved = seen & (
            (centre - centre.clip(low, high)) ** 2 > 4 * (self.uncertainty[own] + other.uncertainty[theirs])
        )
        return replace(
            self,
            values=values,
            shares=np.append(self.shares, np.zeros(len(values) - len(self.values))),
            low=np.where(new, centre, np.where(moved, np.minimum(low, centre), low)),
            high=np.where(new, centre, np.where(moved, np.maximum(high, centre), high)),
            variance=np.where(new | moved, np.maximum(self.variance[own], other.variance[theirs]), self.variance[own]),
            uncertainty=np.where(new | moved, other.uncertainty[theirs], self.uncertainty[own]),
        )

    def _rows_of(self, values: tuple[str, ...]) -> Indices:
        known = {value: i for i, value in enumerate(self.values)}
        return np.array([*(known.get(value, len(known)) for value in values), len(known)])


def _filled(codes: Indices, scores: Array) -> Array:
    if not (gaps := np.isnan(scores)).any():
        return scores
    present, _, sums = group_sums(codes, np.where(gaps, 0, scores))
    means = sums / np.maximum(group_sums(codes, (~gaps).astype(scores.dtype))[2], 1)
    return np.where(gaps, means[present.searchsorted(codes)], scores)


def _wander(
    codes: Indices, scores: Array, centre: Array, variance: Array, uncertainty: Array
) -> tuple[NDArray[np.int64], Array]:
    sizes = np.unique(np.minimum(4 ** np.arange(3, 9), max(len(codes) // 4, 1)))
    own = min(len(centre) - 1, _OWN_WANDER)
    table = np.full((len(sizes), own + 1, scores.shape[1]), _LEAST_WANDER**2, dtype=np.float32)
    for part, size in zip(table, sizes.tolist(), strict=True):
        cells, rows, sums = group_sums(np.arange(len(codes)) // size * len(centre) + codes, scores)
        judged = (rows >= FEWEST_EVIDENCE) & (cells % len(centre) < len(centre) - 1)
        segments, rows = cells[judged] % len(centre), rows[judged, None]
        away, chance = (sums[judged] / rows - centre[segments]) ** 2, variance[segments] / rows + uncertainty[segments]
        part[:] = _beyond_chance(away, chance)
        for segment in np.flatnonzero(np.bincount(segments)[:own] >= _FEWEST_WINDOWS):
            part[segment] = _beyond_chance(away[segments == segment], chance[segments == segment])
    # A short window may hold too few of any segment's rows to show its wander, and has no less than a long one.
    return sizes, np.maximum.accumulate(table[::-1])[::-1] + (_TOO_FEW / len(codes)) ** 2


def _beyond_chance(away: Array, chance: Array) -> Array:
    """Twice what training's windows show beyond chance, and enough to pass the worst of them."""
    typical = 2 * (away - 1.2 * chance).sum(axis=0) / max(len(away), 1)
    wander: Array = np.maximum(typical, (away / _TRAINING_Z**2 - chance).max(axis=0, initial=_LEAST_WANDER**2))
    return wander
