import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestCentroid, NearestNeighbors

from monitor.errors import InputError
from monitor.model.fit import fit
from monitor.pca.n_components import ScoreTarget
from monitor.pca.recall import nearest, recall_at_10
from tests.support.factors import factor_rows, named, warned

DIGITS, LABELS = load_digits(return_X_y=True)
OLDER, NEWEST = np.split(DIGITS, [len(DIGITS) * 4 // 5])


@pytest.mark.parametrize("solver", ["auto", "randomized"])
def test_the_elbow_finds_the_factors(solver):
    assert fit(factor_rows(1000, 40, factors=5), components="elbow", solver=solver).k == 5


@pytest.mark.parametrize("width", range(4, 11))
def test_narrow_tables_keep_at_most_half_by_default(width):
    table = named(factor_rows(2000, width, factors=2, noise=0.8))
    assert fit(table).k <= 2 < fit(table, components=0.95).k


@pytest.mark.parametrize("rule", [0.999999, "error:0.000001", "recall:0.9999"])
def test_a_rule_leaves_a_residual_and_says_when_it_falls_short(rule):
    model = fit(factor_rows(500, 6), components=rule)
    assert model.k == 5
    assert warned(model, "fall short")


def test_held_out_error():
    oracle = PCA().fit(OLDER)
    left = 1 - np.cumsum((oracle.transform(NEWEST) ** 2).sum(0)) / ((NEWEST - oracle.mean_) ** 2).sum()
    assert fit(DIGITS, components="error:0.1").k == np.argmax(left <= 0.1) + 1


def test_recall_agrees_with_scikit_learn():
    queries, corpus = np.split(factor_rows(600, 20, noise=1) + 1e7, [100])
    found = [NearestNeighbors(n_neighbors=10).fit(corpus[:, :k]).kneighbors(queries[:, :k])[1] for k in (20, 12)]
    expected = np.mean([len(set(a) & set(b)) / 10 for a, b in zip(*found, strict=True)])
    assert recall_at_10(nearest(queries, corpus), queries[:, :12], corpus[:, :12]) == pytest.approx(expected, abs=0.01)


def test_a_recall_target_keeps_the_fewest_that_reach_it():
    k = fit(DIGITS, components="recall:0.85").k
    oracle, truth = PCA().fit(OLDER), nearest(NEWEST, OLDER)
    below, at = (
        recall_at_10(truth, oracle.transform(NEWEST)[:, :n], oracle.transform(OLDER)[:, :n]) for n in (k - 1, k)
    )
    assert below < 0.85 <= at


def test_any_score_can_be_the_target():
    def accuracy(projections):
        return NearestCentroid().fit(projections, LABELS).score(projections, LABELS)

    model = fit(DIGITS, components=ScoreTarget(accuracy, at_least=0.85))
    projections = model.transform(DIGITS)
    assert accuracy(projections[:, :-1]) < 0.85 <= accuracy(projections)
    assert model.recipe.components == model.k


@pytest.mark.parametrize("components", [0, -1, 1.0, 2.5, "many", "recall", "error:2", "", float("nan"), True])
def test_a_bad_rule_is_refused(components):
    with pytest.raises(InputError, match="components"):
        fit(factor_rows(50), components=components)


@pytest.mark.parametrize(
    ("rows", "k", "cause"),
    [
        (factor_rows(100), 10, "nothing to monitor"),
        (factor_rows(5), 6, "need more than 6 rows"),
        (factor_rows(100, noise=0), 4, "only 3 directions"),
    ],
)
def test_too_many_components_are_refused(rows, k, cause):
    with pytest.raises(InputError, match=cause):
        fit(rows, components=k)
