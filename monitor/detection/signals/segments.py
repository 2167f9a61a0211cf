"""Each segment against its own training rows: the means of its row statistics, its columns and their residuals.

All are in normal scores, so that no heavy tail or wild row moves a small segment's mean far.
"""

from collections.abc import Collection, Iterator
from typing import Self

import numpy as np
from msgspec import field
from msgspec.structs import replace
from numpy.typing import NDArray

from monitor.arrays import Array, sample
from monitor.detection.columns import scalar_columns, wide_vectors
from monitor.detection.limits import at_size
from monitor.detection.normal_scores import NormalScores
from monitor.detection.segments.evidence import Closed, Evidence
from monitor.detection.segments.reference import SegmentReference
from monitor.detection.signals.base import Normal, Signal, Statistic, Suspect, Tolerance, bonferroni
from monitor.detection.signals.share_signal import SEASON_FACTOR
from monitor.detection.verdict import Reading, SegmentFinding
from monitor.detection.window import Window
from monitor.schema.rows import Rows
from monitor.wording import listed

MOST_LISTED = 20
_MOST_COLUMNS = 64  # a change in any later one still shows in the row statistics
_STATISTICS = 4  # whether a row has a gap, and its three statistics
_GAP_WANDER = 0.4  # so about two thirds of a segment's rows must have gaps. Fewer come with a bad day everywhere
_RIDGE = 0.01
_FARTHEST = 3.5  # for a residual, as for a normal score


class Segments(Signal, frozen=True, tag="segments"):
    name, title, indirection = "segments", "The worst segment", 5

    columns: NDArray[np.int64] = field(name="columns")
    normal_scores: NormalScores = field(name="normal_scores")  # of the row statistics, then of the columns
    regression: Array = field(name="regression")  # from the columns' scores to their conditional residuals
    references: tuple[SegmentReference, ...] = field(name="references")

    @classmethod
    def calibrate(cls, normal: Normal, anchor: Self | None) -> Self | None:
        if not (names := tuple(each.column for each in anchor.references) if anchor else normal.segments):
            return None
        columns = scalar_columns(normal.features)[:_MOST_COLUMNS]
        some = sample(_measures(normal.rows, normal.statistics, columns, normal.floors), 20_000)
        normal_scores = NormalScores.measure(some)
        own = np.nan_to_num(normal_scores(some))[:, _STATISTICS - 1 :].astype(np.float64)
        precision = np.linalg.inv(own.T @ own / len(own) + _RIDGE * np.eye(len(columns)))
        signal = cls(columns, normal_scores, (precision / np.sqrt(precision.diagonal())).astype(np.float32), ())
        references = signal._measure(names, normal)
        if anchor:
            references = list(map(_at_least, references, anchor.references))
        return replace(signal, references=tuple(references))

    def accept(self, normal: Normal) -> Self:
        seen = self._measure(tuple(each.column for each in self.references), normal)
        return replace(self, references=tuple(map(SegmentReference.covering, self.references, seen)))

    def expected(self, size: int, tolerance: Tolerance) -> Reading:
        """Bonferroni's correction over all segments and scores, with room for a few hundred new segments."""
        tests = (_STATISTICS + 4 * len(self.columns)) * sum(len(each.values) + 200 for each in self.references)
        return bonferroni(0.7 / tests, tolerance.rate / tests)

    def keep(self, window: Window, rows: Rows, statistics: Array) -> None:
        scores = self._scores(rows, statistics, window.statistics.floors)
        for evidence in self._evidence(window):
            evidence.add(rows.categories[evidence.reference.column], scores)

    def read(self, window: Window, tolerance: Tolerance) -> Statistic:
        reading, worst, over, found = self.expected(window.scored, tolerance), 0.0, 0, []
        closed = [(each, each.close(window.scored, 0.8 * tolerance.min_rise)) for each in self._evidence(window)]
        for evidence, (tested, *_) in closed:
            scores = _size(tested.z).max(axis=1, initial=0)
            order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > reading.limit)]
            evidence.watched, worst, over = (
                tested.slots[order],
                max(worst, float(scores.max(initial=0))),
                over + len(order),
            )
            for slot, rows, z in zip(*(each[order[:MOST_LISTED]] for each in tested), strict=True):
                found.append(
                    self._finding(window, evidence.reference.column, evidence.values[slot], int(rows), z, reading)
                )
        shown = tuple(sorted(found, key=lambda finding: -finding.score)[:MOST_LISTED])
        return Statistic(
            replace(reading, value=round(worst, 4)),
            segments=shown,
            segments_left_out=over - len(shown),
            untracked_rows=max(each.untracked for _, each in closed),
            explained_by_mix=not over and any(_only_mix(each, reading.limit) for _, each in closed),
        )

    def suspects(self, window: Window, statistic: Statistic, named: Collection[str]) -> Iterator[Suspect]:
        for segment in statistic.segments[:3]:
            for feature in segment.features:
                yield Suspect(feature, segment.score**2 / window.scored / 4, segment.detail)

    def _scores(self, rows: Rows, statistics: Array, floors: Array) -> Array:
        """(n, 4 + 2 * columns). NaN at each gap, and in the residuals of its row."""
        own, scores = len(self.columns), np.empty((len(rows), _STATISTICS + 2 * len(self.columns)), np.float32)
        scores[:, 1 : _STATISTICS + own] = self.normal_scores(_measures(rows, statistics, self.columns, floors))
        residuals = scores[:, _STATISTICS : _STATISTICS + own] @ self.regression
        np.clip(residuals, -_FARTHEST, _FARTHEST, out=scores[:, _STATISTICS + own :])
        scores[:, 0] = _FARTHEST * np.isnan(scores[:, -1])
        return scores

    def _evidence(self, window: Window) -> list[Evidence]:
        if self.name not in window.memory:
            window.memory[self.name] = list(map(Evidence, self.references))
        evidence: list[Evidence] = window.memory[self.name]
        return evidence

    def _measure(self, names: tuple[str, ...], normal: Normal) -> list[SegmentReference]:
        scores = self._scores(normal.rows, normal.statistics, normal.floors)
        least = np.eye(scores.shape[1], dtype=np.float32)[0] * _GAP_WANDER**2
        found = (SegmentReference.measure(name, normal.rows.categories[name], scores) for name in names)
        return [replace(each, wander=np.maximum(each.wander, least)) for each in found]

    def _finding(
        self, window: Window, column: str, value: str, rows: int, z: Array, reading: Reading
    ) -> SegmentFinding:
        """A feature's change disturbs its neighbours' residuals too, but moves only its own values."""
        values, residuals = np.split(z[_STATISTICS:], 2)
        own = np.where(
            values * residuals > 0, 2 * values + residuals, np.where(abs(values) > 2, 2 * values, residuals / 2)
        )
        moved = np.abs(own) > max(reading.limit, 0.7 * np.abs(own).max(initial=0))
        first = np.argsort(-np.abs(own))[: min(int(moved.sum()), 3)].tolist()
        features = tuple(window.features.names[self.columns[i]] for i in first)
        changes = [f"{name} is {'higher' if own[i] > 0 else 'lower'}" for name, i in zip(features, first, strict=True)]
        how = f"{listed(changes)} than in its training rows" if changes else "its rows are unlike its training rows"
        if z[0] > reading.limit:
            how = "more of its rows lack a value than did in training"
        score, named = round(float(_size(z).max()), 2), features or tuple(wide_vectors(window.features))
        return SegmentFinding(column, value, rows, score, named, f'where {column} is "{value}", {how}')


def _measures(rows: Rows, statistics: Array, columns: NDArray[np.int64], floors: Array) -> Array:
    values = rows.values if len(columns) == rows.values.shape[1] else rows.values[:, columns]
    return np.column_stack([np.log(np.maximum(statistics.T, floors)), values])


def _size(z: Array) -> Array:
    """Only a rise of a row statistic is a change."""
    return np.where(np.arange(z.shape[-1]) < _STATISTICS, z, np.abs(z))


def _only_mix(closed: Closed, limit: float) -> bool:
    return closed.some_absent and bool(_size(closed.overall).max() <= limit)


def _at_least(own: SegmentReference, anchor: SegmentReference) -> SegmentReference:
    """A refit's rows may be one end of a season, so what the anchor's segments wandered counts several times."""
    theirs = np.array([at_size(anchor.sizes, anchor.wander[:, -1:], size) for size in own.sizes.tolist()])
    least = anchor.wander.min(axis=(0, 1))
    seasonal = (theirs - least) * SEASON_FACTOR + least
    return replace(own, wander=np.maximum(own.wander, seasonal, dtype=np.float32))
