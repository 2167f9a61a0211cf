"""Measuring a model's baseline."""

from collections.abc import Callable, Iterator

import numpy as np
from msgspec.structs import replace

from monitor.arrays import blocks, sample
from monitor.config.model import ModelConfig
from monitor.detection import between_blocks
from monitor.detection.baseline import Baseline
from monitor.detection.cross_validation import folds, for_final_model, last_step
from monitor.detection.limits import ControlChart
from monitor.detection.profile import FeatureProfile
from monitor.detection.quadratic_forms import TEXTBOOK, Whitening
from monitor.detection.shares import share_chart
from monitor.detection.signals import SIGNALS, TITLES
from monitor.detection.signals.base import Normal
from monitor.detection.statistics import RowStatistics
from monitor.pca.pca import Pca
from monitor.pca.threads import after_job, in_threads, side_by_side
from monitor.schema.features import Features, Matrix
from monitor.schema.names import Names
from monitor.schema.rows import Rows

# How many times its usual cost holding a block out may have. A refit's rows often hold the change itself.
_NOVELTY, _REFIT_NOVELTY = 3.0, 1.25
# A feature whose old season spans this many of its present standard deviations has come to rest. Room for that season
# would blind every signal: on a recorded server it made the limits 10,000 times as loose.
_AT_REST = 20


def calibrate(
    pca: Pca,
    features: Features,
    rows: Rows,
    fit_without: Callable[[int], Pca],
    anchor: Baseline | None = None,
    recipe: ModelConfig | None = None,
) -> Baseline:
    """`rows` are in time order, and `fit_without(i)` fits the same recipe, at the same k and scale, without fold i.

    With an `anchor`, the levels come from these rows, and the spreads and ranges are at least the anchor's. A first
    fit's `recipe` names the columns that have a role in detection.
    """
    valid = rows.valid()
    scorer = _FoldScorer(pca, not features.numbers, valid.values, anchor)
    in_sample = _measure(scorer.statistics, valid.values)
    others = ((fit_without(fold), part) for fold, part in enumerate(_valid_folds(rows)))
    held_out = np.hstack(side_by_side(lambda other: scorer.held_out(*other), others, features.width))
    held_out = for_final_model(held_out, in_sample, len(folds(len(rows))), _REFIT_NOVELTY if anchor else _NOVELTY)
    start = last_step(held_out) if anchor else 0
    means = scorer.slow_means(start)
    floors, margins = scorer.statistics.floors, scorer.margins(means)
    normal = Normal(features, pca, valid[start:], held_out[:, start:], floors, margins, *_roles(recipe, features))
    # A refit's rows may be part of a season. Only a signal that has seen the whole of it knows how much room to leave.
    known = {signal.name for signal in anchor.signals} if anchor and len(anchor.block_means) else TITLES
    kinds = [kind for kind in SIGNALS if kind.name in known]
    signals = in_threads(lambda kind: kind.calibrate(normal, anchor.signal(kind) if anchor else None), kinds)
    after_job(features.width)
    own = Baseline(
        scorer.whitening,
        tuple(filter(None, signals)),
        anchor.block_means if anchor else means * pca.scale,
        _profile(valid, in_sample, pca),
        *_gaps(features, rows),
        sample(held_out[0, start:], 2000),
    )
    return (
        replace(own, profile=own.profile.at_least(anchor.profile), gaps=own.gaps.at_least(anchor.gaps))
        if anchor
        else own
    )


def with_accepted(baseline: Baseline, pca: Pca, features: Features, rows: Rows) -> Baseline:
    """The baseline with limits that pass these rows too. The model has not seen them, so none is held out."""
    valid, statistics = rows.valid(), RowStatistics(pca, not features.numbers, baseline.whitening)
    measured = _measure(statistics, valid.values)
    normal = Normal(features, pca, valid, measured, statistics.floors, np.zeros(3))
    seen, (gap_shares, gaps) = _profile(valid, measured, pca), _gaps(features, rows)
    reach = np.maximum(baseline.profile.reach, np.abs(seen.mean - baseline.profile.mean) + seen.reach)
    return replace(
        baseline,
        signals=tuple(signal.accept(normal) for signal in baseline.signals),
        profile=replace(baseline.profile.at_least(seen), reach=reach),
        gap_shares=np.maximum(baseline.gap_shares, gap_shares),
        gaps=baseline.gaps.at_least(gaps),
    )


class _FoldScorer:
    """Scores the valid training rows under the models of the folds."""

    def __init__(self, pca: Pca, vectors: bool, values: Matrix, anchor: Baseline | None) -> None:
        self._pca, self._vectors, self._values, self._refit = pca, vectors, values, anchor is not None
        self._pooled, self._length = Whitening(TEXTBOOK.flattest_band(pca)), between_blocks.block_length(len(values))
        plain = RowStatistics(pca, vectors, self._pooled)
        self._starts = np.arange(0, len(values) - self._length + 1, self._length)
        means = [plain.scaled(values[at : at + self._length])[0].mean(axis=0, dtype=float) for at in self._starts]
        self._means = np.reshape(means, (-1, values.shape[1]))
        self._inherited = anchor.block_means / pca.scale * ~pca.constant if anchor else self._means[:0]
        self._inherited *= np.abs(self._inherited).max(axis=0, initial=0) < _AT_REST
        self.whitening = self._shrunk(pca, self._means)
        self.statistics = RowStatistics(pca, vectors, self.whitening)

    def held_out(self, other: Pca, part: slice) -> Matrix:
        elsewhere = (self._starts + self._length <= part.start) | (self._starts >= part.stop)
        statistics = RowStatistics(other, self._vectors, self._shrunk(other, self._means[elsewhere]))
        statistics.floors = self.statistics.floors
        return _measure(statistics, self._values[part])

    def slow_means(self, start: int) -> Matrix:
        return between_blocks.slow_means(self._pca, self._means[self._starts >= start], self._length)

    def margins(self, means: Matrix) -> Matrix:
        """What each statistic may gain from a trend that goes on, or from the rest of a season after a refit."""
        trend = between_blocks.trend(self._inherited if self._refit else means)
        onward, whole, seen = (
            between_blocks.seasonal_margin(self.statistics, each) for each in (trend, self._inherited, means)
        )
        return np.maximum(onward, whole - seen)

    def _shrunk(self, pca: Pca, means: Matrix) -> Whitening:
        return between_blocks.shrunk(pca, self._pooled, np.vstack([means, self._inherited]), self._length)


def _roles(recipe: ModelConfig | None, features: Features) -> tuple[str | None, tuple[str, ...]]:
    """`versioned_by` and `segments`, as the rows spell them."""
    if not recipe:
        return None, ()
    version = recipe.versioned_by and Names([recipe.versioned_by]).spelled_in(features.categories)[0]
    return version, tuple(dict.fromkeys(Names(recipe.segments).spelled_in(features.categories)))


def _measure(statistics: RowStatistics, values: Matrix) -> Matrix:
    pieces = [statistics.measure(values[block]) for block in blocks(*values.shape)]
    return np.maximum(np.hstack([np.empty((3, 0)), *pieces]), statistics.floors[:, None])


def _valid_folds(rows: Rows) -> Iterator[slice]:
    """Where each fold lies among the valid rows."""
    before = np.concatenate([[0], rows.valid_mask().cumsum()])
    return (slice(before[fold.start], before[fold.stop]) for fold in folds(len(rows)))


def _profile(valid: Rows, statistics: Matrix, pca: Pca) -> FeatureProfile:
    distances = statistics[1:].sum(axis=0)
    return FeatureProfile.measure(valid.values, distances <= 100 * np.quantile(distances, 0.99, method="lower"), pca)


def _gaps(features: Features, rows: Rows) -> tuple[Matrix, ControlChart]:
    valid = rows.valid_mask()
    texts = [np.equal(rows.categories[name], np.array(None)) for name in features.categories]
    gaps = np.empty((len(rows), features.width + len(texts) + 1), dtype=bool)
    np.isnan(rows.values, out=gaps[:, : features.width])
    gaps[:, features.width :] = np.column_stack([*texts, ~valid])
    gaps[~valid, :-1] = False
    # Most features have no gap, and one column of those stands for them all.
    having = gaps.any(axis=0)
    distinct = np.column_stack([np.zeros(len(gaps), dtype=bool), gaps[:, having]])
    chart, place = share_chart(distinct, lambda windows: windows.mean(axis=1)), having.cumsum() * having
    return distinct.mean(axis=0)[place], chart.select(place)
