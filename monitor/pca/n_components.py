"""Choosing k, the number of components to keep."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from monitor.arrays import Array, squared_lengths
from monitor.errors import InputError
from monitor.pca.fit import Training
from monitor.pca.pca import Pca
from monitor.pca.projection import whitening
from monitor.pca.recall import nearest, recall_at_10
from monitor.pca.solvers import rank
from monitor.pca.subset import Subset

DEFAULT_SHARE = 0.95
NARROW = 20


class ScoreTarget(NamedTuple):
    """Asks for the fewest components at which `score` reaches `at_least`.

    `score` gets the (n, k) projections of all the rows given to `fit`, in order, and should broadly rise with k.
    """

    score: Callable[[Array], float]
    at_least: float


class Choice(NamedTuple):
    k: int
    reason: str
    met: bool = True


def choose(training: Training) -> Choice:
    """Follows the recipe's rule."""
    kind, value = training.recipe.rule
    if kind == "count":
        return Choice(int(value), "the number asked for")
    pca = training.exact
    if kind == "auto":
        return _default(pca, int(training.varying.sum()))
    if kind == "elbow":
        return Choice(min(_elbow(pca.eigenvalues[: rank(pca.eigenvalues)]), _most(pca)), "the elbow of the scree")
    if kind == "share":
        return _for_share(pca, value)
    return _for_error(training, value) if kind == "error" else _for_recall(training, value)


def for_score(training: Training, target: ScoreTarget, rows: Array) -> Choice:
    pca = training.fit(_most(training.exact))
    projections = _projections(pca, rows, training.recipe.whiten)
    goal = f"a score of {target.at_least:g}"
    return _fewest(pca.k, lambda k: target.score(projections[:, :k].copy()) >= target.at_least, goal)


def _most(pca: Pca) -> int:
    """A rule stops short of the rank, so that there is always a residual to monitor."""
    return max(rank(pca.eigenvalues) - 1, 1)


def _fewest(most: int, enough: Callable[[int], bool], goal: str) -> Choice:
    """Doubles k and then bisects, so that a costly test runs few times, and mostly at small k."""
    enough, low, high = cache(enough), 0, 1
    while not enough(high):
        if high == most:
            return Choice(most, f"the most that leave a residual, which fall short of {goal}", met=False)
        low, high = high, min(2 * high, most)
    return Choice(bisect_left(range(high), True, low + 1, key=enough), f"the fewest that reach {goal}")


def _for_share(pca: Pca, share: float) -> Choice:
    kept = np.cumsum(pca.shares)
    return _fewest(_most(pca), lambda k: kept[k - 1] >= share - 1e-12, f"{100 * share:g}% of the variance")


def _default(pca: Pca, width: int) -> Choice:
    choice = _for_share(pca, DEFAULT_SHARE)
    if pca.kernel or width > NARROW or (choice.met and choice.k <= width // 2):
        return choice._replace(met=True)
    above = int(np.count_nonzero(pca.shares > 1 / width))
    reason = "those above the average eigenvalue, up to half the features, as 95% would leave too little to monitor"
    return Choice(max(min(above, width // 2, _most(pca)), 1), reason)


def _elbow(eigenvalues: Array) -> int:
    """How many eigenvalues come before the one that lies furthest below the chord from the first to the last."""
    chord = np.linspace(eigenvalues[0], eigenvalues[-1], len(eigenvalues))
    return max(int(np.argmax(chord - eigenvalues)), 1)


def _newest_held_out(training: Training) -> tuple[Pca, Subset]:
    last = len(training.parts) - 1
    pca = training.exact_without(last)
    if not len(training.parts[last]) or not pca.total_variance:
        raise InputError("there are too few varied rows to hold some out; give `components` as a count or a share")
    return replace(pca, k=min(_most(pca), _most(training.exact))), training.parts[last]


def _for_error(training: Training, share: float) -> Choice:
    pca, rows = _newest_held_out(training)
    embedded, outside = pca.embed(rows.sample(10_000).array())
    total = squared_lengths(embedded).sum() + (0 if outside is None else outside.sum())
    left = total - np.cumsum(((embedded @ pca.components.T) ** 2).sum(axis=0))
    return _fewest(pca.k, lambda k: left[k - 1] <= share * total, f"a held-out error of {100 * share:g}%")


def _for_recall(training: Training, recall: float) -> Choice:
    pca, rows = _newest_held_out(training)
    raw = rows.sample(500).array(), training.rows(len(training.parts) - 1, 10_000)
    truth = nearest(*map(pca.scaled, raw))
    queries, corpus = (_projections(pca, part, training.recipe.whiten) for part in raw)
    goal = f"a held-out recall@10 of {recall:g}"
    return _fewest(pca.k, lambda k: recall_at_10(truth, queries[:, :k], corpus[:, :k]) >= recall, goal)


def _projections(pca: Pca, rows: Array, whiten: bool) -> Array:
    return pca.scores(rows) * (whitening(pca) if whiten else 1)
