"""Bringing a model that was fitted elsewhere. Its projections stay as they were, so an existing index stays valid."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from monitor.config.model import ModelConfig
from monitor.errors import InputError
from monitor.model import assemble
from monitor.model.features import Matrix, Table
from monitor.model.inputs import VECTOR, Data, as_array, as_table
from monitor.model.model import Model, Provenance
from monitor.model.survey import MEMORY_CELLS, Survey, Tables
from monitor.pca.given import Given

_SCALERS = ("StandardScaler", "RobustScaler", "MinMaxScaler", "MaxAbsScaler")
_PCAS = ("PCA", "IncrementalPCA")


def from_arrays(
    mean: ArrayLike,
    components: ArrayLike,
    reference: Tables | Data,
    *,
    scale: ArrayLike | None = None,
    recipe: ModelConfig | None = None,
    source: str = "arrays",
) -> Model:
    """A model that projects a row to `((row - mean) / scale) @ components.T`, calibrated on healthy reference rows.

    Of `recipe`, the keys that choose columns apply now, and `solver`, `robust` and `seed` apply to refits.
    """
    centre = as_array(mean).astype(float).ravel()
    divisor = np.ones(len(centre)) if scale is None else as_array(scale, len(centre), "scales").astype(float).ravel()
    axes = np.atleast_2d(as_array(components, len(centre), "loadings, a row for each component")).astype(float)
    given = Given.checked(centre, divisor, axes)
    recipe = replace(
        recipe or ModelConfig(),
        components=len(axes),
        scale="none" if (divisor == 1).all() else "standard",
        whiten=given.whitened,
        kernel="linear",
        gamma=None,
    )
    tables = reference if callable(reference) else lambda: [as_table(reference)]
    return _calibrated(given, Survey(tables, recipe, MEMORY_CELLS), recipe, source)


def _calibrated(given: Given, survey: Survey, recipe: ModelConfig, source: str) -> Model:
    features, rows = survey.roles.features, survey.rows
    if features.width != len(given.mean):
        problem = f"the model has {len(given.mean):,} features, and the reference rows have {features.width:,}."
        raise InputError(" ".join([problem, "List the model's in `columns`, in its order.", *survey.roles.warnings]))
    training = assemble.train(features, rows, replace(recipe, solver="covariance"), stream=survey.stream())
    assemble.check_room(len(given.axes), training)
    pca = given.complete(training.total, training.constant)
    provenance = Provenance(
        origin="import",
        source=source,
        created=time.time(),
        rows=training.total.count,
        wild_rows=int(training.wild_cells.sum()),
        solver="imported",
        scaling="as in the imported model",
        choice="as many as the imported model",
        left_out=survey.roles.left_out,
    )
    warnings = [*survey.roles.warnings, *assemble.skipped(survey.invalid)]
    if (((training.total.mean - pca.mean) / pca.scale) ** 2).sum() > pca.total_variance / 4:
        warnings.append(
            "The reference rows lie far from the model's mean, and the baseline takes that as normal. "
            "Check that they are healthy, and that their columns are in the model's order and units."
        )
    baseline = assemble.measure(pca, features, rows, lambda fold: given.complete(training.sums(fold), pca.constant))
    scores = assemble.sample_scores(pca, training)
    return Model(features, pca, given.gain, baseline, recipe, provenance, tuple(warnings), scores)


def from_sklearn(estimator: Any, reference: Data, *, categories: Sequence[str] = ()) -> Model:
    """Takes a fitted PCA or IncrementalPCA, alone or in a Pipeline after scalers, and healthy reference rows."""
    named = getattr(estimator, "steps", [("", estimator)])
    *scalers, pca = [step for _, step in named if step not in (None, "passthrough")]
    for step, allowed in [*((scaler, _SCALERS) for scaler in scalers), (pca, _PCAS)]:
        if type(step).__name__ not in allowed or getattr(step, "clip", False):
            raise InputError(
                f"cannot import {type(step).__name__}: expected {' or '.join(_PCAS)}, alone or in a Pipeline after "
                f"any of {', '.join(_SCALERS)} without clipping"
            )
        if not hasattr(step, "n_features_in_"):
            raise InputError(f"the {type(step).__name__} is not fitted")
    mean, scale = np.asarray(pca.mean_, dtype=float), np.ones(len(pca.mean_))
    for scaler in reversed(scalers):
        centre, divisor = _affine(scaler)
        mean, scale = mean * divisor + centre, scale * divisor
    components = pca.components_ / np.sqrt(pca.explained_variance_)[:, None] if pca.whiten else pca.components_
    table, names = _laid_out(as_table(reference), getattr([*scalers, pca][0], "feature_names_in_", []), len(mean))
    recipe = ModelConfig(columns=names, categories=tuple(categories))
    return from_arrays(mean, components, table, scale=scale, recipe=recipe, source="scikit-learn")


def _affine(scaler: Any) -> tuple[Matrix | float, Matrix | float]:
    """The centre that a scaler subtracts, and what it then divides by."""
    match type(scaler).__name__:
        case "StandardScaler":
            return scaler.mean_ if scaler.with_mean else 0, scaler.scale_ if scaler.with_std else 1
        case "RobustScaler":
            return scaler.center_ if scaler.with_centering else 0, scaler.scale_ if scaler.with_scaling else 1
        case "MinMaxScaler":
            return -scaler.min_ / scaler.scale_, 1 / scaler.scale_
    return 0, scaler.scale_


def _laid_out(table: Table, known: Sequence[str], width: int) -> tuple[Table, tuple[str, ...]]:
    """The table, and the names of the estimator's columns in it, where they can be told."""
    if not len(known):
        numeric = tuple(name for name, column in table.items() if column.dtype.kind == "f")
        return table, numeric if len(numeric) == width else ()
    names = tuple(map(str, known))
    if list(table) == [VECTOR]:
        return dict(zip(names, as_array(table[VECTOR], width).astype(float).T, strict=True)), names
    return table, names
