"""The open window: running sums, and an even sample of bounded size."""

from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.arrays import Array, Mask
from monitor.detection.profile import FeatureProfile
from monitor.detection.statistics import RowStatistics
from monitor.schema.features import Features
from monitor.schema.rows import Rows

# A default window is kept whole. A share of this many rows has a standard error of at most 1.6 points.
SAMPLE_ROWS = 1024
RUN = 4  # neighbours are sampled together, or a row that is sent twice would never show
_MOST_PARTS = 64
_GOLDEN = (5**0.5 - 1) / 2


def even_sample(rows: int) -> NDArray[np.intp]:
    """Which of a window's rows its sample holds."""
    return np.flatnonzero(_tickets(0, rows) < SAMPLE_ROWS / rows)


def _tickets(start: int, count: int) -> Array:
    """A row's ticket depends only on its place in the window, and follows no period that the rows might have."""
    tickets = np.arange(start, start + count) // RUN * _GOLDEN
    tickets -= np.floor(tickets)
    return tickets


class Window:
    def __init__(self, start: int, features: Features, statistics: RowStatistics, profile: FeatureProfile) -> None:
        self.start, self.features, self.statistics, self.profile = start, features, statistics, profile
        width = features.width
        self.rows = self.scored = 0
        self.kept: dict[str, Array] = {}  # the sums that signals keep, by their names
        self.memory: dict[str, Any] = {}  # what they carry from window to window
        self.missing = np.zeros(width, dtype=np.int64)
        self.missing_categories = np.zeros(len(features.categories), dtype=np.int64)
        self.low, self.high = np.full(width, np.nan), np.full(width, np.nan)
        self.problems: Counter[tuple[str, str | None]] = Counter()
        self._total, self._squares = np.zeros((2, width))
        self._parts: list[tuple[Array, Rows, Array]] = []
        self._sampled = 0

    def add(self, rows: Rows) -> Array:
        """Scores valid rows. Returns their statistics, (3, n)."""
        scaled, gaps = self.statistics.scaled(rows.values)
        self._add_features(rows.values, scaled, gaps)
        self.missing_categories += [
            rows.categories[name].tolist().count(None) for name in self.features.categories
        ] or 0
        self.statistics.impute(scaled, gaps)
        statistics = self.statistics.of_scaled(scaled)
        tickets = _tickets(self.scored, len(rows))
        self.scored += len(rows)
        chosen = (tickets < SAMPLE_ROWS / self.scored).nonzero()[0]
        self._parts.append((tickets[chosen], rows.take(chosen), statistics.take(chosen, axis=1)))
        self._sampled += len(chosen)
        if self._sampled > 1.5 * SAMPLE_ROWS or len(self._parts) > _MOST_PARTS:
            self._thin()
        return statistics

    def keep(self, signal: str, sums: Array) -> None:
        self.kept[signal] = self.kept.get(signal, 0) + sums

    def following(self) -> "Window":
        window = Window(self.start + self.rows, self.features, self.statistics, self.profile)
        window.memory = self.memory
        return window

    @cached_property
    def sample(self) -> tuple[Rows, Array]:
        """Valid rows from all over the window, and their statistics, (3, n). This and the rest need a closed window."""
        if len(self._parts) > 1:
            self._thin()
        return self._parts[0][1:]

    @cached_property
    def present(self) -> Array:
        return (self.scored - self.missing).astype(np.float64)

    @cached_property
    def mean(self) -> Array:
        """In the model's scaled units, as is the deviation."""
        return self._total / np.maximum(self.present, 1)

    @cached_property
    def deviation(self) -> Array:
        variance = self._squares / np.maximum(self.present, 1) - self.mean**2
        return np.sqrt(np.maximum(variance, 0)) * (self.low < self.high)

    @cached_property
    def movement(self) -> Array:
        """(3, width): each feature's shift and spread, in its training deviations, and its missing share."""
        varied = self.profile.deviation > 0
        unit = np.where(varied, self.profile.deviation, 1)
        shift = (self.mean - self.profile.mean) / unit * (self.present > 0)
        spread = np.where((varied & (self.present > 0)) | (self.deviation > 0), self.deviation / unit, 1)
        return np.stack([shift, spread, self.missing / self.scored])

    def _add_features(self, values: Array, scaled: Array, gaps: Mask | None) -> None:
        """`scaled` is zero at the gaps."""
        self._total += np.ones(len(scaled), scaled.dtype) @ scaled
        self._squares += np.einsum("ij,ij->j", scaled, scaled)
        if gaps is not None:
            self.missing += gaps.sum(axis=0, dtype=np.int32)
        # The range only has to show whether a feature stood still, and a few rows settle that for nearly all.
        self._widen(slice(None), values[:8])
        if len(values) > 8 and len(still := np.flatnonzero(~(self.low < self.high))):
            self._widen(still.tolist(), values[:, still])

    def _widen(self, columns: slice | list[int], values: Array) -> None:
        self.low[columns] = np.fmin(self.low[columns], np.fmin.reduce(values))
        self.high[columns] = np.fmax(self.high[columns], np.fmax.reduce(values))

    def _thin(self) -> None:
        parts, self._parts = self._parts, []
        tickets, statistics = np.concatenate([part[0] for part in parts]), np.hstack([part[2] for part in parts])
        rows, chosen = Rows.concat([part[1] for part in parts]), np.flatnonzero(tickets < SAMPLE_ROWS / self.scored)
        if len(chosen) < len(rows):
            tickets, rows, statistics = tickets[chosen], rows.take(chosen), statistics.take(chosen, axis=1)
        self._parts, self._sampled = [(tickets, rows, statistics)], len(rows)
