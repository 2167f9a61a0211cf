"""Counts of rows since the process began."""

from collections import Counter
from typing import get_args

import msgspec
import numpy as np

from monitor.model.detector import Fed
from monitor.schema.features import Features
from monitor.schema.rows import Reason, Rows

# The same for every model and replica, so that histograms can be summed and followed across versions.
ERROR_BOUNDS = 2.0 ** np.arange(-20, 31)
MAX_MISSING_COLUMNS = 50


class CounterValues(msgspec.Struct, frozen=True):
    scored: int
    skipped: int
    invalid: dict[str, int]
    missing: dict[str, int]
    windows: int
    error_sum: float
    error_buckets: list[int]


class Counters:
    def __init__(self) -> None:
        self.skipped = 0
        self.windows = 0
        self._invalid = Counter[str]({reason: 0 for reason in get_args(Reason) if reason != "not_a_row"})
        self._missing = Counter[str]()
        self._error_sum = 0.0
        self._buckets = np.zeros(len(ERROR_BOUNDS) + 1, dtype=np.int64)

    def add(self, rows: Rows, fed: Fed, features: Features) -> None:
        self._buckets += np.bincount(np.searchsorted(ERROR_BOUNDS, fed.errors), minlength=len(self._buckets))
        self._error_sum += float(fed.errors.sum(dtype=np.float64))
        self._invalid.update(problem.reason for problem in rows.problems.values())
        if fed.missing.any():
            self._add_missing(fed.missing.tolist(), features)

    def _add_missing(self, counts: list[int], features: Features) -> None:
        at = 0
        for name, width in [*((name, 1) for name in features.numbers), *features.vectors]:
            count, at = int(sum(counts[at : at + width])), at + width
            if count and (name in self._missing or len(self._missing) < MAX_MISSING_COLUMNS):
                self._missing[name] += count

    def counts(self) -> CounterValues:
        buckets = self._buckets.tolist()
        return CounterValues(
            sum(buckets), self.skipped, dict(self._invalid), dict(self._missing), self.windows, self._error_sum, buckets
        )
