"""Measuring a model's baseline."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from monitor.drift.baseline import Baseline, folds
from monitor.drift.categories import Category
from monitor.drift.columns import Columns
from monitor.drift.forms import Damping, flattest_band, floors
from monitor.drift.heldout import for_final_model, last_step
from monitor.drift.ladder import Ladder
from monitor.drift.lens import Lens
from monitor.drift.levels import Levels
from monitor.drift.shares import share_ladder
from monitor.drift.wander import damping, stretch_length
from monitor.model.features import Features, Matrix, Rows
from monitor.pca.arrays import blocks, sample
from monitor.pca.pca import Pca

# How many times its usual cost holding a stretch out may have. A refit's rows often hold the change itself.
_NOVELTY, _REFIT_NOVELTY = 3.0, 1.25


def calibrate(
    pca: Pca, features: Features, rows: Rows, fit_without: Callable[[slice], Pca], parent: Baseline | None
) -> Baseline:
    """`rows` are in time order, and `fit_without` fits the same recipe, at the same k and scale, without a slice.

    With a `parent`, the levels come from these rows, and the spreads and ranges are at least the parent's.
    """
    valid = rows.valid()
    damped, in_sample, held_out = _measure(pca, not features.numbers, rows, valid.values, fit_without)
    signals = for_final_model(held_out, in_sample, len(folds(len(rows))), _REFIT_NOVELTY if parent else _NOVELTY)
    levels = Levels.measure(signals[:, last_step(signals) if parent else 0 :], floors(pca))
    distances = in_sample[1:].sum(axis=0)
    columns = Columns.measure(valid.values, distances <= 100 * np.quantile(distances, 0.99, method="lower"), pca)
    known = {category.name: category for category in parent.categories} if parent else {}
    categories = tuple(
        Category.measure(name, valid.categories[name], folds(len(valid)), known.get(name))
        for name in features.categories
    )
    own = Baseline(len(valid), levels, damped, columns, categories, *_gaps(features, rows), sample(signals[0], 2000))
    return _at_least(own, parent) if parent else own


def _at_least(own: Baseline, parent: Baseline) -> Baseline:
    return replace(
        own,
        levels=own.levels.at_least(parent.levels),
        columns=own.columns.at_least(parent.columns),
        gaps=own.gaps.at_least(parent.gaps),
    )


def _measure(
    pca: Pca, vectors: bool, rows: Rows, values: Matrix, fit_without: Callable[[slice], Pca]
) -> tuple[Damping, Matrix, Matrix]:
    """The model's damping, and the signals of the valid rows `values` under the model and when held out."""
    band, length, floor = flattest_band(pca), stretch_length(len(values)), floors(pca)[:, None]
    plain, starts = Lens(pca, vectors, band), np.arange(0, len(values) - length + 1, length)
    means = np.array([plain.scaled(values[at : at + length])[0].mean(axis=0, dtype=float) for at in starts])
    held_out, start = [], 0
    for fold in folds(len(rows)):
        stop = start + int(rows[fold].valid_mask().sum())
        other, elsewhere = fit_without(fold), (starts + length <= start) | (starts >= stop)
        lens = Lens(other, vectors, band, damping(other, band, means[elsewhere], length))
        held_out += _signals(lens, values[start:stop])
        start = stop
    damped = damping(pca, band, means, length)
    in_sample = _signals(Lens(pca, vectors, band, damped), values)
    return damped, np.maximum(np.hstack(in_sample), floor), np.maximum(np.hstack(held_out), floor)


def _signals(lens: Lens, values: Matrix) -> list[Matrix]:
    return [lens.measure(values[block]) for block in blocks(*values.shape)]


def _gaps(features: Features, rows: Rows) -> tuple[Matrix, Ladder]:
    valid = rows.valid_mask()
    texts = [np.equal(rows.categories[name], np.array(None)) for name in features.categories]
    gaps = np.column_stack([np.isnan(rows.values), *texts, ~valid])
    gaps[~valid, :-1] = False
    # Most features have no gap, and one column of those stands for them all.
    having = gaps.any(axis=0)
    distinct = np.column_stack([np.zeros(len(gaps), dtype=bool), gaps[:, having]])
    ladder, place = share_ladder(distinct, lambda windows: windows.mean(axis=1)), having.cumsum() * having
    return distinct.mean(axis=0)[place], ladder.select(place)
