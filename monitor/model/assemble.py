"""The steps that a fit, a refit and an import share."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from monitor.config.model import ModelConfig
from monitor.detection.cross_validation import folds
from monitor.errors import InputError
from monitor.pca.fit import Training
from monitor.pca.pca import Pca
from monitor.pca.projection import whitening
from monitor.pca.subset import Subset
from monitor.schema.features import Features, Matrix
from monitor.schema.rows import Problem, Rows
from monitor.wording import listed

Ranges = Mapping[int, range]

MIN_ROWS = 3


def train(
    features: Features,
    rows: Rows,
    recipe: ModelConfig,
    *,
    stream: Iterable[tuple[int, Matrix]] | None = None,
    stored: Matrix | None = None,
) -> Training:
    """Its parts are the folds of the rows."""
    if (valid := len(rows) - len(rows.problems)) < MIN_ROWS:
        problem = f"a fit needs at least {MIN_ROWS} valid rows, and there are {valid}."
        raise InputError(" ".join([problem, *skipped(Counter(rows.problems.values()))]))
    parts = [Subset.of(rows.values[fold]).where(rows[fold].valid_mask()) for fold in folds(len(rows))]
    if stored is not None:
        # Each fold takes its share, or a fit without it would lean further to the stored rows than the final one.
        parts = [part + Subset.of(stored[i :: len(parts)]) for i, part in enumerate(parts)]
    return Training(parts, np.arange(features.width) < len(features.numbers), recipe, stream)


def check_room(k: int, training: Training) -> None:
    """Refuses a k that leaves no residual, or that the rows cannot determine."""
    rows, width, recipe = training.total.count, len(training.varying), training.recipe
    if recipe.kernel == "linear" and k >= width:
        raise InputError(
            f"{k:,} components of {width:,} features leave nothing to monitor: every row would have an error of 0. "
            f"Keep at most {width - 1:,}"
        )
    if k >= rows:
        raise InputError(f"{k:,} components need more than {k:,} rows, and there are {rows:,}")
    if recipe.kernel == "rbf" and k > (most := min(recipe.landmarks, training.fewest_rows)):
        raise InputError(f"{k:,} components need as many landmarks, and `landmarks` and the rows allow {most:,}")


def gain(pca: Pca, recipe: ModelConfig) -> Matrix:
    return whitening(pca) if recipe.whiten else np.ones(pca.k)


def sample_scores(pca: Pca, training: Training) -> Matrix:
    return pca.scores(training.rows(limit=1000))[:, :3].astype(np.float32)


def offsets(ranges: Ranges | None) -> dict[int, tuple[int, int]]:
    return {partition: (span.start, span.stop) for partition, span in (ranges or {}).items()}


def skipped(invalid: Counter[Problem]) -> list[str]:
    causes = [
        f"{count:,} {reason.replace('_', ' ')}" + (f" in {feature}" if feature else "")
        for (reason, feature), count in invalid.most_common()
    ]
    return [f"Invalid rows were skipped: {listed(causes)}. Check their source."] if causes else []
