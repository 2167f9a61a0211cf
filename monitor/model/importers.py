"""Bringing a model that was fitted elsewhere. Its projections stay as they were, so an existing index stays valid."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from monitor.config.model import ModelConfig
from monitor.detection.calibration import calibrate
from monitor.errors import InputError
from monitor.model import assemble
from monitor.model.model import Model, Provenance
from monitor.model.training_set import MEMORY_CELLS, Tables, TrainingSet
from monitor.pca.agreement import agreement
from monitor.pca.pretrained import Pretrained
from monitor.schema.features import Matrix, Table
from monitor.schema.names import UNNAMED
from monitor.schema.python_data import Data, as_array, as_table
from monitor.wording import listed

_SCALERS = ("StandardScaler", "RobustScaler", "MinMaxScaler", "MaxAbsScaler")
_PCAS = ("PCA", "IncrementalPCA")
_WRONG, _DOUBTFUL = 0.5, 0.9  # of the way from random axes to the reference's own


def from_arrays(
    mean: ArrayLike,
    components: ArrayLike,
    reference: Tables | Data,
    *,
    scale: ArrayLike | None = None,
    features: Sequence[str] = (),
    recipe: ModelConfig | None = None,
    source: str = "arrays",
) -> Model:
    """A model that projects a row to `((row - mean) / scale) @ components.T`, calibrated on healthy reference rows.

    `features` names the model's columns in its order; without it the reference's order is assumed.
    Of `recipe`, the keys that choose columns apply now, and `solver`, `robust` and `seed` apply to refits.
    """
    centre = as_array(mean).astype(float).ravel()
    divisor = np.ones(len(centre)) if scale is None else as_array(scale, len(centre), "scales").astype(float).ravel()
    axes = np.atleast_2d(as_array(components, len(centre), "loadings, a row for each component")).astype(float)
    pretrained = Pretrained.checked(centre, divisor, axes)
    names = tuple(map(str, features))
    recipe = replace(
        reading_recipe(recipe or ModelConfig(), names),
        components=len(axes),
        scale="none" if (divisor == 1).all() else "standard",
        whiten=pretrained.whitened,
        kernel="linear",
        gamma=None,
    )
    tables = reference if callable(reference) else lambda: [as_table(reference, recipe)]
    named = replace(recipe, columns=names or recipe.columns)
    training_set = TrainingSet(lambda: (_laid_out(table, names) for table in tables()), named, MEMORY_CELLS)
    return _calibrated(pretrained, training_set, named, source)


def reading_recipe(recipe: ModelConfig, features: Sequence[str]) -> ModelConfig:
    """The recipe to read the reference by: the model's columns are numbers, whatever they look like."""
    try:
        return replace(recipe, include=tuple(dict.fromkeys([*recipe.include, *features])))
    except ValueError:
        raise InputError(f"`exclude` names one of the model's features: {listed(features)}") from None


def _calibrated(pretrained: Pretrained, training_set: TrainingSet, recipe: ModelConfig, source: str) -> Model:
    features, rows = training_set.roles.features, training_set.rows
    if features.width != len(pretrained.mean):
        problem = f"the model has {len(pretrained.mean):,} features, and the reference rows have {features.width:,}."
        raise InputError(
            " ".join([problem, "List the model's in `columns`, in its order.", *training_set.roles.warnings])
        )
    training = assemble.train(features, rows, replace(recipe, solver="covariance"), stream=training_set.stream())
    assemble.check_room(len(pretrained.axes), training)
    pca = pretrained.complete(training.total, training.constant)
    provenance = Provenance(
        origin="import",
        source=source,
        created=time.time(),
        rows=training.total.count,
        wild_rows=int(training.wild_cells.sum()),
        solver="imported",
        scaling="as in the imported model",
        choice="as many as the imported model",
        left_out=training_set.roles.left_out,
    )
    warnings = [
        *training_set.roles.warnings,
        *assemble.skipped(training_set.invalid),
        *_check_axes(pretrained, training_set, recipe),
    ]
    if (((training.total.mean - pca.mean) / pca.scale) ** 2).sum() > pca.total_variance / 4:
        warnings.append(
            "The reference rows lie far from the model's mean, and the baseline takes that as normal. "
            "Check that they are healthy, and that their columns are in the model's order and units."
        )
    baseline = calibrate(
        pca, features, rows, lambda fold: pretrained.complete(training.sums(fold), pca.constant), None, recipe
    )
    scores = assemble.sample_scores(pca, training)
    return Model(features, pca, pretrained.gain, baseline, recipe, provenance, tuple(warnings), scores)


def _check_axes(pretrained: Pretrained, training_set: TrainingSet, recipe: ModelConfig) -> list[str]:
    """Axes that meet the wrong columns explain little more than random ones. Stated names are taken on trust."""
    shares = agreement(pretrained.axes, pretrained.scale, training_set.rows.valid().values)
    if shares is None or shares.progress >= _DOUBTFUL:
        return []
    names = training_set.roles.features.names
    problem = (
        f"The model's axes explain {shares.given:.0%} of the reference rows' variance, where as many of their own "
        f"explain {shares.own:.0%}. The columns were taken in this order: {listed(names)}. "
        "Check that order, the units and `scale`"
    )
    if shares.progress < _WRONG and not recipe.columns:
        raise InputError(f"{problem}, and name the model's columns, in its order, in a `features` list")
    return [f"{problem}."]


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
    names = tuple(map(str, getattr([*scalers, pca][0], "feature_names_in_", ())))
    recipe = ModelConfig(categories=tuple(categories))
    if not names:
        numeric = tuple(name for name, column in as_table(reference, recipe).items() if column.dtype.kind == "f")
        recipe = replace(recipe, include=numeric if len(numeric) == len(mean) else ())
    return from_arrays(mean, components, reference, scale=scale, features=names, recipe=recipe, source="scikit-learn")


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


def _laid_out(table: Table, names: tuple[str, ...]) -> Table:
    """Rows that come without names take the model's."""
    if len(names) < 2 or list(table) != [UNNAMED] or table[UNNAMED].ndim != 2:
        return table
    return dict(zip(names, as_array(table[UNNAMED], len(names)).astype(float).T, strict=True))
