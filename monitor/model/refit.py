"""Fitting a successor by the recipe of a model."""

import time
from collections import Counter

from msgspec.structs import replace

from monitor.arrays import sample
from monitor.detection.calibration import calibrate
from monitor.errors import InputError
from monitor.model import assemble
from monitor.model.model import Model
from monitor.pca import compare, n_components
from monitor.pca.diagnostics import diagnose
from monitor.schema.features import Matrix
from monitor.schema.rows import Rows


def refit(
    parent: Model,
    live: Rows,
    stored: Matrix | None,
    *,
    ranges: assemble.Ranges | None,
    anchor: Model | None = None,
    components: str = "keep",
) -> Model:
    """The same features and recipe, on the live rows and any stored ones. The baseline is of the live rows alone.

    Its spreads are at least those of the `anchor`, by default the parent, so a chain of refits loosens nothing.
    `components` is `keep` for the parent's k, `recipe` to choose k again, or a rule to take the recipe's place.
    """
    features, kernel = parent.features, parent.pca.kernel
    kept = parent.recipe if components in ("keep", "recipe") else replace(parent.recipe, components=components)
    # Errors under kernels of different widths cannot be compared, so the width is kept.
    recipe = replace(kept, gamma=kernel.gamma) if kernel else kept
    stored_rows = 0 if stored is None else len(stored)
    training = assemble.train(features, live, recipe, stored=stored)
    same = n_components.Choice(parent.k, "as many as the parent, since an index has a fixed width")
    choice = same if components == "keep" else n_components.choose(training)
    assemble.check_room(choice.k, training)
    pca = training.fit(choice.k)
    pca = compare.align(pca, parent.pca) if pca.k == parent.k else pca
    provenance = replace(
        parent.provenance,
        origin="refit",
        source="live and stored rows" if stored_rows else "live rows",
        created=time.time(),
        rows=training.total.count,
        stored_rows=stored_rows,
        wild_rows=int(training.wild_cells.sum()),
        parent=parent.version,
        ranges=assemble.offsets(ranges),
        solver=training.solver,
        choice=choice.reason,
    )
    warnings = (*assemble.skipped(Counter(live.problems.values())), *diagnose(pca, training, features.names))
    baseline = calibrate(
        pca, features, live, lambda fold: training.fit_without(fold, pca.k), (anchor or parent).baseline
    )
    gain, scores = assemble.gain(pca, recipe), assemble.sample_scores(pca, training)
    return Model(features, pca, gain, baseline, kept, provenance, warnings, scores)


def relative_error(candidate: Model, parent: Model, rows: Rows) -> float:
    """The candidate's error on the valid rows over the parent's, on the parent's scale."""
    values = sample(rows.valid().values, 50_000)
    if not len(values):
        raise InputError("there are no valid rows to compare the models on")
    return compare.error_ratio(candidate.pca, parent.pca, values)
