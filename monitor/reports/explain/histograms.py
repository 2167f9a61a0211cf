"""A column's rows sorted into bins, beside the share that each bin had before."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from monitor.arrays import Array
from monitor.reports.charts import format_number
from monitor.reports.explain.result import Bin
from monitor.schema.batch import Indices

_MOST_VALUES = 12
_MANY = 1e9  # rows: training shares are taken as exact
_LEAST_SHARE = 1e-3  # that a likelihood takes for a bin
# Below this distance, two histograms are too alike to date the change between them.
_DATABLE = 0.02


@dataclass(frozen=True)
class Binned:
    """The last bin holds the missing values."""

    labels: list[str]
    codes: Indices  # each row's bin
    before: Array | None

    @classmethod
    def of_numbers(cls, values: Array, edges: Array, below: Array | None, missing: float = 0) -> Self:
        """`below` is the share of the values that were under each edge, and `missing` the share of rows with none."""
        while below is not None and len(edges) > 1 and below[0] == 0 and not (values < edges[0]).any():
            edges, below = edges[1:], below[1:]  # or amounts would have a bin from some negative number up
        codes = np.where(np.isnan(values), len(edges) + 1, edges.searchsorted(values, side="right"))
        before = None if below is None else np.append(np.diff(below, prepend=0, append=1) * (1 - missing), missing)
        return cls([*_ranges(edges.tolist()), "missing"], codes, before)

    @classmethod
    def of_categories(cls, cells: NDArray[np.object_], mix: dict[str, float], span: slice, missing: float) -> Self:
        """A bin for each of the values whose share changed most in the span."""
        counts, total = Counter(cells[span].tolist()), len(cells[span])
        change = {value: abs(counts[value] / total - mix.get(value, 0)) for value in {**mix, **counts} if value}
        values = sorted(change, key=change.__getitem__, reverse=True)[:_MOST_VALUES]
        bins = {value: i for i, value in enumerate([*values, "", None])}
        codes = np.array([bins.get(cell, len(values)) for cell in cells.tolist()], dtype=np.intp)
        shares = np.array([mix.get(value, 0) for value in values])
        before = np.append(np.append(shares, max(1 - shares.sum(), 0)) * (1 - missing), missing)
        return cls([*values, "other values", "missing"], codes, before)

    def shares(self, rows: slice) -> Array:
        return np.bincount(self.codes[rows], minlength=len(self.labels)) / len(self.codes[rows])

    def by_segment(self, segments: Indices, count: int, rows: slice) -> Array:
        """(count, bins): how many of the rows each segment has in each bin."""
        bins = len(self.labels)
        cells = np.bincount(segments[rows] * bins + self.codes[rows], minlength=count * bins)
        return cells.reshape(count, bins).astype(np.float64)

    def moved(self, rows: slice) -> float:
        counts = np.bincount(self.codes[rows], minlength=len(self.labels)).astype(np.float64)
        return 0 if self.before is None else float(distance(counts, self.before * _MANY))

    def change_point(self, rows: slice, earliest: int) -> int | None:
        """The likeliest first row, from `earliest` on, of the distribution that `rows` have (a CUSUM estimate)."""
        if self.before is None or self.moved(rows) < _DATABLE:
            return None
        ratios = np.log(np.maximum(self.shares(rows), _LEAST_SHARE) / np.maximum(self.before, _LEAST_SHARE))
        return earliest + int(ratios[self.codes[earliest : rows.stop]][::-1].cumsum()[::-1].argmax())

    def histogram(self, rows: slice) -> tuple[Bin, ...]:
        """Bins that were empty and still are, are left out."""
        before = [None] * len(self.labels) if self.before is None else self.before.tolist()
        bins = map(Bin, self.labels, before, self.shares(rows).tolist())
        return tuple(each for each in bins if each.after or (each.before or 0) > 1e-6)


def distance(counts: Array, others: Array) -> Array:
    """The total variation distance between histograms, less what two samples of their sizes would have by chance."""
    sizes = [np.maximum(each.sum(axis=-1, keepdims=True), 1) for each in (counts, others)]
    pooled = (counts + others) / (sizes[0] + sizes[1])
    # The mean absolute value of a normal variable is 0.8 of its standard deviation.
    chance = 0.8 * np.sqrt(pooled * (1 - pooled) * (1 / sizes[0] + 1 / sizes[1]))
    found: Array = np.maximum((np.abs(counts / sizes[0] - others / sizes[1]) - chance).sum(axis=-1) / 2, 0)
    return found


def _ranges(edges: list[float]) -> list[str]:
    """With as many digits as it takes to tell the edges apart."""
    spellings = ([format_number(edge, digits) for edge in edges] for digits in range(3, 18))
    texts = next((each for each in spellings if len(set(each)) == len(each)), list(map(repr, edges)))
    return [f"under {texts[0]}", *(f"{low} to {high}" for low, high in pairwise(texts)), f"{texts[-1]} or more"]
