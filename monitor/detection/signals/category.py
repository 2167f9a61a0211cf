"""Text and boolean columns: the share of each value, and of values that training never had."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace as replace_field
from functools import cached_property
from itertools import repeat
from typing import Self

import numpy as np
from msgspec import field
from msgspec.structs import replace
from numpy.typing import NDArray

from monitor.arrays import Array
from monitor.detection.cross_validation import folds
from monitor.detection.share_limits import Design, Shares
from monitor.detection.signals.base import Normal, Statistic, Suspect, Tolerance
from monitor.detection.signals.share_signal import UNMEASURED, ShareSignal, ShareStatistic, bucket_shares
from monitor.detection.verdict import CategoryShare, Fault
from monitor.detection.window import Window
from monitor.schema.rows import Rows
from monitor.wording import listed, percent

# The commonest values have a bucket each. Three more hold the rare ones, the unseen ones and the gaps.
COMMON = 61
RARE, UNSEEN, MISSING = range(COMMON, COMMON + 3)
_MOST_KNOWN = 10_000
_SHOWN = 20  # columns, and values of each, whose shares every verdict gives

Texts = NDArray[np.object_]
Buckets = dict[str | None, int]


def buckets(known: Sequence[str]) -> Buckets:
    return {None: MISSING, **{value: min(rank, RARE) for rank, value in enumerate(known)}}


def encode_texts(lookup: Buckets, column: Texts) -> NDArray[np.intp]:
    return np.fromiter(map(lookup.get, column.tolist(), repeat(UNSEEN)), np.intp, len(column))


class Category(ShareSignal, frozen=True, tag="category"):
    name, title = "category", "Each category's values"
    design = Design(falls=np.arange(MISSING) != UNSEEN, alike=np.arange(MISSING) != UNSEEN)

    known: tuple[tuple[str, ...], ...] = field(name="known")  # for each column, the commonest first
    versioned_by: str | None = field(name="versioned_by")

    @classmethod
    def calibrate(cls, normal: Normal, anchor: Self | None) -> Self | None:
        """In a refit, a column that has not moved keeps the anchor's reference, and the others all its values."""
        if not (names := normal.features.categories):
            return None
        kept = anchor.unmoved(normal) if anchor else np.zeros(len(names), dtype=bool)
        before = anchor.known if anchor else [()] * len(names)
        known = (
            old if keep else _known([*_commonest(normal.rows.categories[name]), *old])
            for name, old, keep in zip(names, before, kept, strict=True)
        )
        versioned_by = anchor.versioned_by if anchor else normal.versioned_by
        signal = cls(names, UNMEASURED, tuple(known), versioned_by)._from(normal, before, anchor)
        return replace(signal, limits=signal.limits.with_columns(kept, anchor.limits)) if anchor else signal

    def accept(self, normal: Normal) -> Self:
        """New values become known, so that the next new one still shows."""
        columns = (normal.rows.categories[name] for name in self.names)
        known = (_known([*old, *_commonest(column)]) for old, column in zip(self.known, columns, strict=True))
        signal = replace(self, known=tuple(known))
        seen = signal._from(normal, self.known, None).limits.at_least(self.limits, 1)
        return replace(signal, limits=self.limits.covering(seen).with_columns(self.unmoved(normal), self.limits))

    def encode(self, rows: Rows, statistics: Array) -> NDArray[np.intp]:
        pairs = zip(self.names, self._lookups, strict=True)
        return np.column_stack([encode_texts(lookup, rows.categories[name]) for name, lookup in pairs])

    def shares(self, windows: NDArray[np.intp]) -> Shares:
        return bucket_shares(windows, MISSING)

    def label(self, column: int, test: int) -> str:
        return {RARE: "a rare value", UNSEEN: "a new value"}.get(test) or f'"{self.known[column][test]}"'

    def read(self, window: Window, tolerance: Tolerance) -> ShareStatistic:
        statistic = super().read(window, tolerance)
        now, then = (
            each[:_SHOWN, :_SHOWN].astype(float).round(4).tolist()
            for each in (statistic.shares, statistic.interval.centre)
        )
        shown = (
            CategoryShare(name, *value)
            for name, *column in zip(self.names, self.known, now, then, strict=False)
            for value in zip(*column, strict=False)
        )
        return replace_field(statistic, categories=tuple(shown))

    def faults(self, window: Window, statistic: Statistic) -> Iterable[Fault]:
        assert isinstance(statistic, ShareStatistic)
        if self.versioned_by in self.names and statistic.over[column := self.names.index(self.versioned_by), UNSEEN]:
            share = round(float(statistic.shares[column, UNSEEN]), 4)
            yield Fault("version", self.versioned_by, self._new_values(window, statistic, column), share)

    def suspects(self, window: Window, statistic: Statistic, named: Collection[str]) -> Iterable[Suspect]:
        assert isinstance(statistic, ShareStatistic)
        changed = np.maximum(statistic.shares - statistic.interval.centre, 0).sum(axis=1)
        for column, suspect in zip(statistic.moved, super().suspects(window, statistic, named), strict=False):
            new = statistic.scores[column].argmax() == UNSEEN
            detail = self._new_values(window, statistic, column) if new else suspect.detail
            yield suspect._replace(detail=detail, shift=float(changed[column]))

    def _new_values(self, window: Window, statistic: ShareStatistic, column: int) -> str:
        """It gives their number and not the values, which are message contents that no model holds."""
        name, share = self.names[column], statistic.shares[column, UNSEEN]
        distinct = len(set(window.sample[0].categories[name][statistic.codes[:, column] == UNSEEN].tolist()))
        new = "a value" if distinct == 1 else f"{distinct} values"
        known = f" (it had {listed(self.known[column])})" if len(self.known[column]) <= 3 else ""
        return f"{name} has {new} that training never had{known}, in {percent(share)} of rows"

    def _from(self, normal: Normal, before: Sequence[Sequence[str]], anchor: Self | None) -> Self:
        """Rare values that one fold alone has count as unseen. They show how often new values turn up."""
        codes = self.encode(normal.rows, normal.statistics)
        for i, name in enumerate(self.names):
            if name != self.versioned_by:
                column = normal.rows.categories[name]
                codes[encode_texts(dict.fromkeys(_passing(column).difference(before[i]), 0), column) == 0, i] = UNSEEN
        return self.measured(codes, anchor)

    @cached_property
    def _lookups(self) -> list[Buckets]:
        return list(map(buckets, self.known))


def _commonest(column: Texts) -> list[str]:
    return [value for value, _ in Counter(column.tolist()).most_common() if value is not None]


def _known(values: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(values))[:_MOST_KNOWN]


def _passing(column: Texts) -> set[str]:
    counts, rare = Counter(column.tolist()), 1 + len(column) // 100
    tallies = (Counter(column[fold].tolist()) for fold in folds(len(column)))
    return {value for tally in tallies for value, count in tally.items() if count == counts[value] <= rare} - {None}
