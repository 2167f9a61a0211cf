"""Fitting a successor by the recipe of a model."""

import time
from collections import Counter

from msgspec.structs import replace

from monitor.arrays import sample
from monitor.detection.calibration import calibrate
from monitor.errors import InputError
from monitor.model import assemble
from monitor.model.model import Model
from monitor.pca import compare
from monitor.pca.diagnostics import diagnose
from monitor.schema.features import Matrix
from monitor.schema.rows import Rows


def refit(parent: Model, live: Rows, stored: Matrix | None, *, ranges: assemble.Ranges | None) -> Model:
    """The same features, recipe and k, on the live rows and any stored ones. The baseline is of the live rows alone."""
    features, kernel = parent.features, parent.pca.kernel
    # Errors under kernels of different widths cannot be compared, so the width is kept as k is.
    recipe = replace(parent.recipe, gamma=kernel.gamma) if kernel else parent.recipe
    stored_rows = 0 if stored is None else len(stored)
    training = assemble.train(features, live, recipe, stored=stored)
    assemble.check_room(parent.k, training)
    pca = compare.align(training.fit(parent.k), parent.pca)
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
        choice="as many as the parent, since an index has a fixed width",
    )
    warnings = (*assemble.skipped(Counter(live.problems.values())), *diagnose(pca, training, features.names))
    baseline = calibrate(pca, features, live, lambda fold: training.fit_without(fold, pca.k), parent.baseline)
    gain, scores = assemble.gain(pca, recipe), assemble.sample_scores(pca, training)
    return Model(features, pca, gain, baseline, parent.recipe, provenance, warnings, scores)


def relative_error(candidate: Model, parent: Model, rows: Rows) -> float:
    """The candidate's error on the valid rows over the parent's, on the parent's scale."""
    values = sample(rows.valid().values, 50_000)
    if not len(values):
        raise InputError("there are no valid rows to compare the models on")
    return compare.error_ratio(candidate.pca, parent.pca, values)
