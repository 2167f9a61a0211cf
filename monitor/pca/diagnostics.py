"""What a person should know about a fit, each with its remedy."""

from collections.abc import Iterator, Sequence

import numpy as np

from monitor.pca.fit import Training
from monitor.pca.pca import Pca
from monitor.pca.solvers import rank
from monitor.wording import listed


def diagnose(pca: Pca, training: Training, names: Sequence[str]) -> list[str]:
    return [
        *_dominant(pca, training, names),
        *_outliers(training, names),
        *_constant(training, names),
        *_one_hot(training, names),
        *_few_rows(pca, training),
        *_spectrum(pca, training.total.count),
    ]


def _dominant(pca: Pca, training: Training, names: Sequence[str]) -> Iterator[str]:
    variances = training.total.scatter / pca.scale**2
    top, share = int(variances.argmax()), variances.max() / variances.sum()
    if share > max(0.5, min(4 / len(names), 0.9)) and not training.standardised[top]:
        yield (
            f"One column dominates: {names[top]} carries {share:.1%} of the variance, so the model says little about "
            "the others. Set `scale: standard` unless the columns share a unit."
        )


def _outliers(training: Training, names: Sequence[str]) -> Iterator[str]:
    if count := int(training.wild_cells.sum()):
        columns = listed([names[i] for i in np.argsort(-training.wild_cells) if training.wild_cells[i]])
        yield (
            f"Outliers: {count:,} of the rows lie far from the rest, in {columns}, and were kept from steering the "
            "scale and the axes. Check their source; if they are real, `robust: false` keeps them."
        )
    elif not training.recipe.robust and training.screen.wild(training.glimpse).any():
        yield "Outliers: a few rows lie far from the rest, and steer the scale and the axes. Set `robust: true`."


def _constant(training: Training, names: Sequence[str]) -> Iterator[str]:
    empty = training.total.observed == 0
    if columns := [names[i] for i in np.flatnonzero(empty).tolist()]:
        yield f"No values in {listed(columns)}, so the axes leave them out. A value there will raise the error."
    if columns := [names[i] for i in np.flatnonzero(training.constant & ~empty).tolist()]:
        yield (
            f"Constant in training: {listed(columns)}. Any change there will raise the error. If changes are normal, "
            "fit on rows that show them, or list the column in `exclude`."
        )


def _one_hot(training: Training, names: Sequence[str]) -> Iterator[str]:
    """Looks for runs of adjacent 0/1 columns in which no row has two ones."""
    rows = training.glimpse
    groups: list[list[int]] = []
    for column in np.flatnonzero(((rows == 0) | (rows == 1)).all(axis=0) & training.varying).tolist():
        if groups and groups[-1][-1] == column - 1 and rows[:, [*groups[-1], column]].sum(axis=1).max() == 1:
            groups[-1].append(column)
        else:
            groups.append([column])
    columns = [names[i] for group in groups if len(group) > 1 and rows[:, group].sum() > len(rows) / 3 for i in group]
    if columns:
        yield (
            f"One-hot columns: {listed(columns)}. They use up components and blur the error. Send the original text "
            "column instead, or list them in `categories`."
        )


def _few_rows(pca: Pca, training: Training) -> Iterator[str]:
    rows, wanted = training.total.count, max(5 * len(pca.mean), 100)
    if rows < wanted:
        yield (
            f"Too few rows: {rows:,} for {len(pca.mean):,} features, so the axes are noisy and the limits wide. "
            f"Fit on at least {wanted:,}."
        )


def _spectrum(pca: Pca, rows: int) -> Iterator[str]:
    k, kept = pca.k, float(pca.shares[: pca.k].sum())
    if k >= rank(pca.eigenvalues):
        yield (
            f"The training rows lie exactly in the {k} kept components, so any departure from their linear relations "
            "will count as drift. Keep fewer components if those relations are not meant to be exact."
        )
        return
    width = pca.axes.shape[1] - int(pca.constant.sum())
    if pca.kernel is None and width >= 4 and (1 - kept) / (1 - k / width) > 0.7 and kept < 2 * k / width:
        yield (
            f"The spectrum decays slowly: {k:,} of {width:,} components carry only {kept:.0%} of the variance, so "
            "projections lose much. Keep more components or, if the data is curved, try `kernel: rbf`."
        )
    # An eigenvalue's standard error is about sqrt(2 / n) of its size. Far down a long tail all are tied, harmlessly.
    last, following = pca.shares[k - 1 : k + 1]
    if following > max((1 - np.clip(2 * np.sqrt(2 / rows), 0.02, 0.1)) * last, 0.002):
        yield (
            f"Eigenvalues {k} and {k + 1} are nearly tied, so the last axis may differ from one fit to the next. "
            "Detection is unaffected; for stable projections, set `components` where the scree has a gap."
        )
