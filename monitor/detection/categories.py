"""Text and boolean columns, watched for a changed mix and for unseen values."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Self

import numpy as np
from numpy.typing import NDArray

from monitor.arrays import Array
from monitor.detection.limits import ControlChart, at_size, normal_quantile
from monitor.detection.shares import few_rows, share_chart
from monitor.detection.verdict import Reading

# The commonest values have a bucket each. Three more hold the rare ones, the unseen ones and the gaps.
_COMMON = 61
_RARE, UNSEEN, MISSING = range(_COMMON, _COMMON + 3)
BUCKETS = _COMMON + 3
_MOST_KNOWN = 10_000

BucketCounts = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Category:
    """The ladder's two series are the distance from the training mix, and the share of unseen values."""

    name: str
    known: tuple[str, ...]  # the commonest first
    mix: Array
    ladder: ControlChart

    @classmethod
    def measure(
        cls, name: str, column: NDArray[np.object_], folds: list[slice], parent: "Category | None" = None
    ) -> Self:
        counts = Counter(column.tolist())
        counts.pop(None, None)
        inherited = parent.known if parent else ()
        known = tuple(dict.fromkeys([*(value for value, _ in counts.most_common()), *inherited]))[:_MOST_KNOWN]
        codes = _encode(_buckets(known), column)
        mix = _mix(np.bincount(codes, minlength=BUCKETS))
        fresh = _encode(dict.fromkeys(_passing(column, folds, counts).difference(inherited), 0), column) == 0

        def shares(windows: NDArray[np.intp]) -> Array:
            changes = _changes(np.array([np.bincount(window, minlength=BUCKETS) for window in windows[..., 0]]), mix)
            changes[:, 1] += windows[..., 1].mean(axis=1)
            return changes

        ladder = share_chart(np.column_stack([codes, fresh]), shares)
        return cls(name, known, mix, ladder.at_least(parent.ladder) if parent else ladder)

    @cached_property
    def _lookup(self) -> dict[str | None, int]:
        return _buckets(self.known)

    def count(self, column: NDArray[np.object_]) -> BucketCounts:
        return np.bincount(_encode(self._lookup, column), minlength=BUCKETS)


class CategoryLimits:
    def __init__(self, category: Category, rate: float, min_rise: float) -> None:
        self._category, self._min_rise = category, min_rise
        self._upper = category.ladder.upper(rate) ** 2
        # However regular the training rows were, rows drawn at random stray this far, over the root of their number.
        mix = category.mix
        self._chance = float(0.4 * np.sqrt(mix * (1 - mix)).sum() + 0.45 * normal_quantile(rate))

    def read(self, counts: BucketCounts) -> Reading:
        """The distance of the mix or the share of unseen values, whichever is higher beside its limit."""
        size, ladder = max(int(counts[:MISSING].sum()), 1), self._category.ladder
        values = _changes(counts, self._category.mix)
        usual = at_size(ladder.sizes, ladder.centre, size) ** 2
        least = np.maximum(usual + self._min_rise * np.array([0.5, 0.1]), [self._chance / size**0.5, few_rows(size)])
        limits = np.maximum(at_size(ladder.sizes, self._upper, size).clip(max=0.99), least)
        worst = int(np.argmax(values / limits))
        return Reading(float(values[worst]), float(usual[worst]), float(limits[worst]))


def _passing(column: NDArray[np.object_], folds: list[slice], counts: Counter[str]) -> set[str]:
    """Rare values that one fold alone has. They show how often new values turn up."""
    rare = 1 + len(column) // 100
    tallies = (Counter(column[fold].tolist()) for fold in folds)
    return {value for tally in tallies for value, count in tally.items() if count == counts[value] <= rare}


def _buckets(known: tuple[str, ...]) -> dict[str | None, int]:
    return {None: MISSING, **{value: min(rank, _RARE) for rank, value in enumerate(known)}}


def _encode(buckets: dict[str | None, int], column: NDArray[np.object_]) -> NDArray[np.intp]:
    return np.fromiter(map(buckets.get, column.tolist(), repeat(UNSEEN)), np.intp, len(column))


def _mix(counts: BucketCounts) -> Array:
    present = counts[..., :MISSING]
    mix: Array = present / np.maximum(present.sum(axis=-1, keepdims=True), 1)
    return mix


def _changes(counts: BucketCounts, training: Array) -> Array:
    """The share of rows that would have to change to restore the mix (total variation), and the share unseen."""
    mix = _mix(counts)
    return np.stack([np.maximum(mix - training, 0).sum(axis=-1), mix[..., UNSEEN]], axis=-1)
