"""Fitting a first model, from tables or from Python."""

import logging
import time
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from monitor.config.model import Kernel, ModelConfig, Scale, Solver
from monitor.detection.calibration import calibrate
from monitor.errors import InputError
from monitor.model import assemble
from monitor.model.model import Model, Provenance
from monitor.model.sizing import shortfall, worker_bytes
from monitor.model.training_set import MEMORY_CELLS, Tables, TrainingSet
from monitor.pca.diagnostics import diagnose
from monitor.pca.n_components import ScoreTarget, choose, for_score
from monitor.pca.solvers import rank
from monitor.schema.features import Features
from monitor.schema.python_data import Data, as_table

log = logging.getLogger(__name__)


def fit(
    rows: Data,
    *,
    components: int | float | str | ScoreTarget = "auto",
    scale: Scale = "auto",
    solver: Solver = "auto",
    whiten: bool = False,
    robust: bool = True,
    kernel: Kernel = "linear",
    gamma: float | None = None,
    landmarks: int = 256,
    seed: int = 0,
    columns: Sequence[str] = (),
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    categories: Sequence[str] = (),
    outputs: Sequence[str] = (),
    versioned_by: str | None = None,
    segments: Sequence[str] = (),
) -> Model:
    """Fits a PCA and its held-out baseline to rows in time order. The options are those of the `model` config section.

    `rows` is a DataFrame, a mapping of columns, a list of mappings, or a 2-D array or list. The last has no names, so
    it is read as one vector column `x`, which `scale="auto"` only centres.
    """
    target = components if isinstance(components, ScoreTarget) else None
    recipe = make_recipe(
        components="auto" if target else components,
        scale=scale,
        solver=solver,
        whiten=whiten,
        robust=robust,
        kernel=kernel,
        gamma=gamma,
        landmarks=landmarks,
        seed=seed,
        columns=columns,
        include=include,
        exclude=exclude,
        categories=categories,
        outputs=outputs,
        versioned_by=versioned_by,
        segments=segments,
    )
    table = as_table(rows, recipe)
    return fit_tables(lambda: [table], recipe, source="Python", target=target)


def make_recipe(**options: Any) -> ModelConfig:
    plain = {key: value.tolist() if hasattr(value, "tolist") else value for key, value in options.items()}
    try:
        return msgspec.convert(plain, ModelConfig)
    except msgspec.ValidationError as error:
        raise InputError(f"bad option: {str(error).replace('`$.', '`')}") from error


def fit_tables(
    tables: Tables,
    recipe: ModelConfig,
    *,
    source: str,
    ranges: assemble.Ranges | None = None,
    target: ScoreTarget | None = None,
    memory_cells: int = MEMORY_CELLS,
) -> Model:
    """`tables` yields the rows in time order. It is called a second time if they hold more than `memory_cells`."""
    streams = recipe.solver in ("auto", "covariance") and target is None
    training_set = TrainingSet(tables, recipe, memory_cells if streams else None)
    features, rows = training_set.roles.features, training_set.rows
    # Said first, since a fit that passes its limit is killed without a word.
    if advice := shortfall("worker", worker_bytes(features, recipe, training_set.count, len(rows))):
        log.warning("This is a large fit. %s", advice)
    training = assemble.train(features, rows, recipe, stream=training_set.stream())
    if target:
        given = training_set.as_given
        choice = for_score(training, target, np.where(given.valid_mask()[:, None], given.values, np.nan))
        recipe = msgspec.structs.replace(recipe, components=choice.k)
    else:
        choice = choose(training)
    assemble.check_room(choice.k, training)
    pca = training.fit(choice.k)
    if pca.k > (directions := rank(pca.eigenvalues)):
        raise InputError(f"the rows vary in only {directions:,} directions, too few for {pca.k:,} components")
    provenance = Provenance(
        origin="fit",
        source=source,
        created=time.time(),
        rows=training.total.count,
        wild_rows=int(training.wild_cells.sum()),
        ranges=assemble.offsets(ranges),
        solver=training.solver,
        scaling=_scaling(recipe, features),
        choice=choice.reason,
        left_out=training_set.roles.left_out,
    )
    warnings = (
        *training_set.roles.warnings,
        *assemble.skipped(training_set.invalid),
        *([] if choice.met else [f"Kept {pca.k:,} components: {choice.reason}. Ask for less."]),
        *diagnose(pca, training, features.names),
    )
    baseline = calibrate(pca, features, rows, lambda fold: training.fit_without(fold, pca.k), None, recipe)
    gain, scores = assemble.gain(pca, recipe), assemble.sample_scores(pca, training)
    return Model(features, pca, gain, baseline, recipe, provenance, warnings, scores)


def _scaling(recipe: ModelConfig, features: Features) -> str:
    if recipe.scale != "auto":
        return f"{'standardised' if recipe.scale == 'standard' else 'centred only'}, as asked"
    numbers = ["named columns standardised, as their units may differ"] if features.numbers else []
    vectors = ["vectors centred only, to keep their distances"] if features.vectors else []
    return "; ".join(numbers + vectors)
