"""The open window: running sums, and a sample of bounded size for blame."""

from collections import Counter
from functools import cached_property

import numpy as np

from monitor.arrays import Array, Mask
from monitor.detection.categories import BUCKETS

_SAMPLE = 256
_GOLDEN = (5**0.5 - 1) / 2


class Window:
    def __init__(self, start: int, width: int, categories: int) -> None:
        self.start = start
        self.rows = self.scored = 0
        self.terms = np.zeros(6)
        self.total, self.squares = np.zeros((2, width))
        self.missing = np.zeros(width, dtype=np.int64)
        self.low, self.high = np.full(width, np.nan), np.full(width, np.nan)
        self.categories = np.zeros((categories, BUCKETS), dtype=np.int64)
        self.problems: Counter[tuple[str, str | None]] = Counter()
        self._sample: list[tuple[Array, Array, Array]] = []
        self._sampled = 0
        self._below = 1.0

    def add_features(self, values: Array, scaled: Array, gaps: Mask | None) -> None:
        """`scaled` is zero at the gaps."""
        self.total += np.ones(len(scaled), scaled.dtype) @ scaled
        self.squares += np.einsum("ij,ij->j", scaled, scaled)
        if gaps is not None:
            self.missing += gaps.sum(axis=0, dtype=np.int32)
        # The range only has to show whether a feature stood still, and a few rows settle that for nearly all.
        self._widen(slice(None), values[:8])
        if len(values) > 8 and len(still := np.flatnonzero(~(self.low < self.high))):
            self._widen(still.tolist(), values[:, still])

    def add_signals(self, terms: Array, filled: Array, weights: Array) -> None:
        """The same rows again, once they are scored. `weights` are below 1 for wild rows."""
        self.terms += terms.sum(axis=1)
        # A row's ticket depends only on its place in the window, and follows no period that the rows might have.
        tickets = np.arange(self.scored, self.scored + len(filled)) * _GOLDEN
        tickets -= np.floor(tickets)
        self.scored += len(filled)
        self._below = min(_SAMPLE / self.scored, 1)
        chosen = tickets < self._below if self._below < 1 else slice(None)
        self._sample.append((tickets[chosen], filled[chosen], weights[chosen]))
        self._sampled += len(self._sample[-1][0])
        if self._sampled > 2 * _SAMPLE or len(self._sample) > _SAMPLE:
            self._thin()

    def sample(self) -> tuple[Array, Array]:
        """Scaled rows from all over the window, and their weights."""
        if len(self._sample) > 1:
            self._thin()
        return self._sample[0][1:]

    @cached_property
    def present(self) -> Array:
        """This and what follows are for a window that has closed."""
        return (self.scored - self.missing).astype(np.float64)

    @cached_property
    def mean(self) -> Array:
        return self.total / np.maximum(self.present, 1)

    @cached_property
    def deviation(self) -> Array:
        variance = self.squares / np.maximum(self.present, 1) - self.mean**2
        return np.sqrt(np.maximum(variance, 0)) * (self.low < self.high)

    def _widen(self, columns: slice | list[int], values: Array) -> None:
        self.low[columns] = np.fmin(self.low[columns], np.fmin.reduce(values))
        self.high[columns] = np.fmax(self.high[columns], np.fmax.reduce(values))

    def _thin(self) -> None:
        tickets, rows, weights = map(np.concatenate, zip(*self._sample, strict=True))
        chosen = tickets < self._below
        self._sample = [(tickets[chosen], rows[chosen], weights[chosen])]
        self._sampled = len(self._sample[0][0])
