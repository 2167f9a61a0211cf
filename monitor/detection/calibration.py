"""Measuring a model's baseline."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from monitor.arrays import blocks, sample
from monitor.detection import between_blocks
from monitor.detection.baseline import Baseline, folds
from monitor.detection.categories import Category
from monitor.detection.cross_validation import for_final_model, last_step
from monitor.detection.levels import Levels
from monitor.detection.limits import ControlChart
from monitor.detection.profile import FeatureProfile
from monitor.detection.quadratic_forms import Shrinkage, flattest_band, floors
from monitor.detection.shares import share_chart
from monitor.detection.statistics import RowStatistics
from monitor.pca.pca import Pca
from monitor.pca.threads import side_by_side
from monitor.schema.features import Features, Matrix
from monitor.schema.rows import Rows

# How many times its usual cost holding a stretch out may have. A refit's rows often hold the change itself.
_NOVELTY, _REFIT_NOVELTY = 3.0, 1.25


def calibrate(
    pca: Pca, features: Features, rows: Rows, fit_without: Callable[[int], Pca], parent: Baseline | None = None
) -> Baseline:
    """`rows` are in time order, and `fit_without(i)` fits the same recipe, at the same k and scale, without fold i.

    With a `parent`, the levels come from these rows, and the spreads and ranges are at least the parent's.
    """
    valid = rows.valid()
    trial = _Trial(pca, not features.numbers, valid.values, parent)
    in_sample = trial.signals(trial.lens, slice(None))
    others = ((fit_without(fold), part) for fold, part in enumerate(_valid_folds(rows)))
    held_out = np.hstack(side_by_side(lambda other: trial.held_out(*other), others, features.width))
    signals = for_final_model(held_out, in_sample, len(folds(len(rows))), _REFIT_NOVELTY if parent else _NOVELTY)
    start = last_step(signals) if parent else 0
    course = trial.course(start)
    distances = in_sample[1:].sum(axis=0)
    own = Baseline(
        Levels.measure(signals[:, start:], floors(pca), trial.unseen_swing(course)),
        trial.damping,
        parent.course if parent else course * pca.scale,
        FeatureProfile.measure(valid.values, distances <= 100 * np.quantile(distances, 0.99, method="lower"), pca),
        _categories(features, valid, parent),
        *_gaps(features, rows),
        sample(signals[0, start:], 2000),
    )
    return _at_least(own, parent) if parent else own


class _Trial:
    """Scores the valid training rows, under the model and under the models of the folds."""

    def __init__(self, pca: Pca, vectors: bool, values: Matrix, parent: Baseline | None) -> None:
        self._pca, self._vectors, self._values, self._refit = pca, vectors, values, parent is not None
        self._band, self._length = flattest_band(pca), between_blocks.stretch_length(len(values))
        plain = RowStatistics(pca, vectors, self._band)
        self._starts = np.arange(0, len(values) - self._length + 1, self._length)
        means = [plain.scaled(values[at : at + self._length])[0].mean(axis=0, dtype=float) for at in self._starts]
        self._means = np.reshape(means, (-1, values.shape[1]))
        self._inherited = parent.course / pca.scale * ~pca.constant if parent else self._means[:0]
        self.damping = self._damping(pca, self._means)
        self.lens = RowStatistics(pca, vectors, self._band, self.damping)

    def signals(self, lens: RowStatistics, part: slice) -> Matrix:
        values = self._values[part]
        pieces = [lens.measure(values[block]) for block in blocks(*values.shape)]
        return np.maximum(np.hstack([np.empty((3, 0)), *pieces]), floors(self._pca)[:, None])

    def held_out(self, other: Pca, part: slice) -> Matrix:
        elsewhere = (self._starts + self._length <= part.start) | (self._starts >= part.stop)
        return self.signals(
            RowStatistics(other, self._vectors, self._band, self._damping(other, self._means[elsewhere])), part
        )

    def course(self, start: int) -> Matrix:
        return between_blocks.course(self._pca, self._means[self._starts >= start], self._length)

    def unseen_swing(self, course: Matrix) -> Matrix:
        """What each signal may gain from a trend that goes on, or from the rest of a season after a refit."""
        trend = between_blocks.trend(self._inherited if self._refit else course)
        season = between_blocks.swing(self.lens, self._inherited) - between_blocks.swing(self.lens, course)
        return np.maximum(between_blocks.swing(self.lens, trend), season)

    def _damping(self, pca: Pca, means: Matrix) -> Shrinkage:
        return between_blocks.damping(pca, self._band, np.vstack([means, self._inherited]), self._length)


def _valid_folds(rows: Rows) -> Iterator[slice]:
    """Where each fold lies among the valid rows."""
    before = np.concatenate([[0], rows.valid_mask().cumsum()])
    return (slice(before[fold.start], before[fold.stop]) for fold in folds(len(rows)))


def _at_least(own: Baseline, parent: Baseline) -> Baseline:
    return replace(
        own,
        levels=own.levels.at_least(parent.levels),
        columns=own.columns.at_least(parent.columns),
        gaps=own.gaps.at_least(parent.gaps),
    )


def _categories(features: Features, valid: Rows, parent: Baseline | None) -> tuple[Category, ...]:
    known, parts = {category.name: category for category in parent.categories} if parent else {}, folds(len(valid))
    return tuple(Category.measure(name, valid.categories[name], parts, known.get(name)) for name in features.categories)


def _gaps(features: Features, rows: Rows) -> tuple[Matrix, ControlChart]:
    valid = rows.valid_mask()
    texts = [np.equal(rows.categories[name], np.array(None)) for name in features.categories]
    gaps = np.column_stack([np.isnan(rows.values), *texts, ~valid])
    gaps[~valid, :-1] = False
    # Most features have no gap, and one column of those stands for them all.
    having = gaps.any(axis=0)
    distinct = np.column_stack([np.zeros(len(gaps), dtype=bool), gaps[:, having]])
    ladder, place = share_chart(distinct, lambda windows: windows.mean(axis=1)), having.cumsum() * having
    return distinct.mean(axis=0)[place], ladder.select(place)
