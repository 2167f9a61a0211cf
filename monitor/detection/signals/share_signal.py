"""A signal made of share tests: a few for each of its columns. Its statistic is the worst test's z-score."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from msgspec import field
from msgspec.structs import replace
from numpy.typing import NDArray

from monitor.arrays import Array, Mask
from monitor.detection.share_limits import Design, Interval, ShareLimits, Shares, crossed, divergence, z_scores
from monitor.detection.signals.base import Normal, Signal, Statistic, Suspect, Tolerance, bonferroni
from monitor.detection.signatures import FEWEST_VALUES
from monitor.detection.verdict import Reading, ShareTest
from monitor.detection.window import Window
from monitor.schema.rows import Rows
from monitor.wording import percent

MOST_TESTS = 500
_MANY_ROWS = 200  # longer than a gauge rests in the recorded servers
# A refit's rows may be one end of a season, and so seem narrower than they will be. See `ShareLimits.at_least`.
SEASON_FACTOR = 3.0

UNMEASURED = ShareLimits(0, np.zeros(0, np.int64), *np.zeros((4, 0, 0, 0), np.float32))


@dataclass(frozen=True, kw_only=True)
class ShareStatistic(Statistic):
    """Arrays are (columns, tests)."""

    codes: NDArray[Any]  # of the sample
    shares: Array
    interval: Interval
    scores: Array

    @cached_property
    def over(self) -> Mask:
        return self.scores > self.reading.limit

    @cached_property
    def show_shape(self) -> Mask:
        """The columns of which the window shows the shape. A few rows of a slow gauge show only its level."""
        rows = len(self.codes)
        shown: Mask = (rows / np.median(self.interval.dispersion, axis=1) >= FEWEST_VALUES) | (rows >= _MANY_ROWS)
        return shown

    @cached_property
    def moved(self) -> list[int]:
        """The columns with a test over its limit, the worst first."""
        worst = self.scores.max(axis=1)
        order: list[int] = np.argsort(-worst, kind="stable")[: self.over.any(axis=1).sum()].tolist()
        return order


class ShareSignal(Signal, frozen=True):
    """A subclass says how rows become codes, how windows of codes become shares, and what each test is called."""

    design: ClassVar[Design] = Design()

    names: tuple[str, ...] = field(name="names")  # of its columns
    limits: ShareLimits = field(name="limits")

    def encode(self, rows: Rows, statistics: Array) -> NDArray[Any]:
        """(n, ...)"""
        raise NotImplementedError

    def shares(self, windows: NDArray[Any]) -> Shares:
        """From windows of codes, (m, size, ...)."""
        raise NotImplementedError

    def label(self, column: int, test: int) -> str:
        """What holds for the rows that a test counts, to follow "<feature> is"."""
        raise NotImplementedError

    def measured(self, codes: NDArray[Any], anchor: Self | None) -> Self:
        """With limits from these codes of normal rows."""
        limits = ShareLimits.measure(codes, self.shares, self.design)
        alike = anchor and anchor.names == self.names
        return replace(self, limits=limits.at_least(anchor.limits, SEASON_FACTOR) if anchor and alike else limits)

    def unmoved(self, normal: Normal) -> Mask:
        """The columns in which these rows lie where training's windows did."""
        codes = self.encode(normal.rows, normal.statistics)
        some = codes[:: -(-len(codes) // 4096)]
        size = min(len(some), self.limits.longest)
        found = self.shares(some[len(some) % size :].reshape(-1, size, *some.shape[1:]))
        interval, weight = self.limits.at(size), self.limits.weight(found.rows, 0)[..., None]
        worst = z_scores(found.values, interval, weight).max(axis=(0, 2))
        typical = z_scores(found.values.mean(axis=0), interval, weight.mean(axis=0)).max(axis=1)
        # A column that is typically halfway to its limit would cross it now and then.
        limit = self.expected(size, Tolerance(0.01, 0)).limit
        unmoved: Mask = (worst < limit) & (typical < limit / 2)
        return unmoved

    def accept(self, normal: Normal) -> Self:
        seen = self.measured(self.encode(normal.rows, normal.statistics), None).limits
        # A column that has not moved keeps its limits, and all its sensitivity.
        if seen.longest < self.limits.longest:
            seen = replace(seen, low=seen.low * self.design.linear)
        widened = self.limits.covering(seen.at_least(self.limits, 1))
        return replace(self, limits=widened.with_columns(self.unmoved(normal), self.limits))

    def expected(self, size: int, tolerance: Tolerance) -> Reading:
        """Bonferroni's correction, for both sides of each test. The baseline is the median of the worst."""
        return bonferroni(0.35 / self._tests, tolerance.rate / 2 / self._tests)

    def read(self, window: Window, tolerance: Tolerance) -> ShareStatistic:
        codes = self.encode(*window.sample)
        found, interval = self.shares(codes[None]), self.limits.at(window.scored)
        shares, weight = found.values[0], self.limits.weight(found.rows[0], tolerance.min_rise)[:, None]
        if len(codes) > 1.05 * self.limits.longest and not np.all(self.design.linear):
            # How often values repeat depends on their number, so those tests take no more rows than training's did.
            part = self.shares(codes[None, -self.limits.longest :])
            shares = np.where(self.design.linear, shares, part.values[0])
            weight = np.where(self.design.linear, weight, np.minimum(weight, part.rows[0][:, None]))
        scores = (z_scores(shares, interval, weight) * self.comparable(found.rows[0] / len(codes))).round(4)
        reading = replace(self.expected(window.scored, tolerance), value=float(scores.max()))
        tests = self._failed(shares, interval, weight, scores, reading.limit) if reading.over else ()
        return ShareStatistic(reading, tests, codes=codes, shares=shares, interval=interval, scores=scores)

    def comparable(self, present: Array) -> Mask | bool:
        """Which tests hold when this share of each column's values is present."""
        return True

    def suspects(self, window: Window, statistic: Statistic, named: Collection[str]) -> Iterable[Suspect]:
        assert isinstance(statistic, ShareStatistic)
        for column in statistic.moved[:20]:
            # By how far it moved, and not by how sure that is.
            moved = divergence(statistic.shares[column], statistic.interval.centre[column].clip(0.001))
            weight = 2 * float(moved[statistic.over[column]].max())
            yield Suspect(self.names[column], weight, self.describe(statistic, column))

    def describe(self, statistic: ShareStatistic, column: int, test: int | None = None) -> str:
        test = int(statistic.scores[column].argmax()) if test is None else test
        now, then = statistic.shares[column, test], statistic.interval.centre[column, test]
        return f"{self.names[column]} is {self.label(column, test)} in {percent(now)} of rows; it was {percent(then)}"

    @cached_property
    def _tests(self) -> int:
        return max(int(np.count_nonzero(self.limits.centre[-1])), len(self.names))

    def _failed(
        self, shares: Array, interval: Interval, weight: Array, scores: Array, limit: float
    ) -> tuple[ShareTest, ...]:
        order = np.argsort(-scores, axis=None, kind="stable")[: min(np.count_nonzero(scores > limit), MOST_TESTS)]
        at = columns, tests = np.unravel_index(order, scores.shape)
        row = columns[None], tests[None]  # as the tests of one column
        weight = np.broadcast_to(weight, shares.shape)[row]
        limits = crossed(shares[row], Interval(*(table[row] for table in interval)), weight, limit)[0]
        figures = np.column_stack([shares[at], interval.centre[at], limits]).astype(float).round(4).tolist()
        # Tests at tied quantiles are one test.
        failed, linear = {}, np.broadcast_to(self.design.linear, scores.shape[1]).tolist()
        for column, test, (share, baseline, edge) in zip(columns.tolist(), tests.tolist(), figures, strict=True):
            key = self.names[column], self.label(column, test)
            failed[key] = ShareTest(self.name, *key, share, baseline, edge, linear[test])
        return tuple(failed.values())


def count(holds: Mask) -> NDArray[np.uint16]:
    """Along the last axis, which is at most a sample long."""
    counts: NDArray[np.uint16] = np.add.reduce(holds.view(np.uint8), axis=-1, dtype=np.uint16)
    return counts


def runs(ordered: Array) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp]]:
    """Of each run of equal values along the last axis: its series, its start, and how many repeat its first."""
    size, flat = ordered.shape[-1], ordered.ravel()
    repeated = np.zeros(len(flat) + 1, dtype=bool)
    np.equal(flat[1:], flat[:-1], out=repeated[1:-1])
    repeated[::size] = False
    ends = (repeated[1:] != repeated[:-1]).nonzero()[0]
    series, start = np.divmod(ends[::2], size)
    return series, start, ends[1::2] - ends[::2]


def bucket_shares(windows: NDArray[np.intp], buckets: int) -> Shares:
    """From windows (m, size, columns) of bucket numbers. The number `buckets` itself is a missing value."""
    m, _, columns = windows.shape
    first = np.arange(m * columns).reshape(m, 1, columns) * (buckets + 1)
    counts = np.bincount((windows + first).ravel(), minlength=first.size * (buckets + 1)).reshape(m, columns, -1)
    present = counts[..., :-1].sum(axis=-1).astype(float)
    return Shares(counts[..., :-1] / np.maximum(present, 1)[..., None], present)
