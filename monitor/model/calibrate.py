"""Measuring a model's baseline."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from monitor.drift.baseline import Baseline, folds
from monitor.drift.categories import Category
from monitor.drift.columns import Columns
from monitor.drift.heldout import last_step, without_novelty
from monitor.drift.ladder import Ladder
from monitor.drift.lens import Lens
from monitor.drift.levels import Levels
from monitor.drift.shares import share_ladder
from monitor.model.features import Features, Matrix, Rows
from monitor.pca.arrays import blocks
from monitor.pca.pca import Pca

# How many times its usual cost holding a stretch out may have. A refit's rows often hold the change itself.
_NOVELTY, _REFIT_NOVELTY = 4.0, 1.25


def calibrate(
    pca: Pca, features: Features, rows: Rows, fit_without: Callable[[slice], Pca], parent: Baseline | None
) -> Baseline:
    """`rows` are in time order, and `fit_without` fits the same recipe, at the same k and scale, without a slice.

    With a `parent`, the levels come from these rows, and the spreads and ranges are at least the parent's.
    """
    single, valid = not features.numbers, rows.valid()
    lens = Lens(pca, single)
    held_out = np.hstack(
        [_signals(Lens(fit_without(fold), single, lens.band), rows[fold].valid().values) for fold in folds(len(rows))]
    )
    in_sample = _signals(lens, valid.values)
    signals = without_novelty(held_out, in_sample, _REFIT_NOVELTY if parent else _NOVELTY)
    levels = Levels.measure(signals[:, last_step(signals) if parent else 0 :], lens.floors)
    columns = Columns.measure(valid.values, in_sample[1:].sum(axis=0) < 25 * levels.cap[1:].sum(), pca)
    known = {category.name: category for category in parent.categories} if parent else {}
    categories = tuple(
        Category.measure(name, valid.categories[name], folds(len(valid)), known.get(name))
        for name in features.categories
    )
    own = Baseline(len(valid), levels, columns, categories, *_gaps(features, rows))
    return _at_least(own, parent) if parent else own


def _at_least(own: Baseline, parent: Baseline) -> Baseline:
    return replace(
        own,
        levels=own.levels.at_least(parent.levels),
        columns=own.columns.at_least(parent.columns),
        gaps=own.gaps.at_least(parent.gaps),
    )


def _signals(lens: Lens, values: Matrix) -> Matrix:
    parts = [lens.measure(values[block]) for block in blocks(*values.shape)]
    return np.maximum(np.hstack([np.empty((3, 0)), *parts]), lens.floors[:, None])


def _gaps(features: Features, rows: Rows) -> tuple[Matrix, Ladder]:
    valid = rows.valid_mask()
    texts = [np.equal(rows.categories[name], np.array(None)) for name in features.categories]
    gaps = np.column_stack([np.isnan(rows.values), *texts, ~valid])
    gaps[~valid, :-1] = False
    # Most features have no gap, and one column of those stands for them all.
    having = gaps.any(axis=0)
    distinct = np.column_stack([np.zeros(len(gaps), dtype=bool), gaps[:, having]])
    ladder, place = share_ladder(distinct, lambda windows: windows.mean(axis=1)), having.cumsum() * having
    tables = (table[:, place] for table in (ladder.centre, ladder.spread, ladder.count))
    return distinct.mean(axis=0)[place], Ladder(ladder.sizes, *tables)
