"""The fast forms against plain algebra."""

import numpy as np
import pytest
from numpy.random import default_rng
from scipy import stats

from bench.detection_streams import factors
from monitor.detection.imputation import impute
from monitor.detection.limits import student_quantile
from monitor.detection.quadratic_forms import TEXTBOOK, Whitening
from monitor.detection.signals.distribution import DISTINCT, MODE, REPEATED, Distribution
from monitor.detection.statistics import RowStatistics
from monitor.model.fit import fit
from monitor.model.scoring import score
from monitor.schema.rows import Problem, Rows
from tests.support.replay import findings, named, replay


@pytest.mark.parametrize("rate", [0.1, 0.01, 0.0003])
def test_student_quantile(rate):
    freedom = np.array([3.0, 5, 9, 30, 1000])
    ratio = student_quantile(rate, freedom) / stats.t.isf(rate, freedom)
    assert ((ratio > 0.995) & (ratio < 1.12)).all()


@pytest.mark.parametrize("share", [0.1, 0.6])
def test_gaps_get_their_conditional_mean(share):
    random = default_rng(0)
    rows = factors(random, 200, 12)
    covariance, gaps = np.cov(rows.T), random.random(rows.shape) < share
    filled = np.where(gaps, 0, rows)
    impute(filled, gaps, np.linalg.inv(covariance))
    for row, gap, result in zip(rows, gaps, filled, strict=True):
        row[gap] = covariance[gap][:, ~gap] @ np.linalg.solve(covariance[~gap][:, ~gap], row[~gap])
        miss = result - row
        assert miss @ np.linalg.solve(covariance, miss) < (1e-12 if gap.sum() <= 6 else 0.5)


@pytest.mark.parametrize("k", [10, 230])
def test_a_pooled_band_keeps_the_error_exact_and_the_other_signals_close(k):
    rows = factors(default_rng(0), 4000, 256, 10).astype(np.float32)
    pca = fit(rows, components=k).pca
    band = TEXTBOOK.flattest_band(pca)
    assert band[1] - band[0] > 200
    pooled, plain = (RowStatistics(pca, True, each).measure(rows) for each in (Whitening(band), TEXTBOOK))
    np.testing.assert_allclose(pooled[0], pca.errors(rows), rtol=1e-3)
    np.testing.assert_allclose(pooled.mean(axis=1), plain.mean(axis=1), rtol=1e-3)


def test_scores_are_the_textbook_ones_and_nan_at_problems():
    rows = factors(default_rng(0), 30_000, memory=0.99)
    model = fit({f"f{i}": column for i, column in enumerate(rows.T)}, components=3)
    scores = score(model, Rows(rows, problems={29_000: Problem("malformed")}))
    projection = model.transform(rows)
    expected = np.column_stack(
        [model.reconstruction_error(rows), (projection**2 / model.explained_variance).sum(axis=1), projection]
    )
    expected[29_000] = np.nan
    np.testing.assert_allclose(np.column_stack([scores.error, scores.t2, scores.projection]), expected, rtol=1e-6)


@pytest.mark.parametrize("offset", [0, 1.7e12])
@pytest.mark.parametrize("windows", [1, 7])
def test_a_columns_shares_are_those_of_plain_counting(offset, windows):
    random = default_rng(0)
    rows = np.column_stack([random.normal(size=9000).round(3), random.poisson(3, 9000), random.zipf(2, 9000)]) + offset
    rows[random.random(rows.shape) < 0.05] = np.nan
    signal = named(rows[:5000]).baseline.signal(Distribution)
    live = rows[-500 * windows :].reshape(windows, 500, 3)
    found = signal.shares(live)
    for window, column in np.ndindex(windows, 3):
        values = live[window, ~np.isnan(live[window, :, column]), column]
        edges, mode = signal.marginals.edges[column], signal.marginals.common[column, 0]
        counts = found.values[window, column] * len(values)
        assert counts[:8] == pytest.approx([(values < edge).sum() for edge in edges[:8]])
        assert counts[8:15] == pytest.approx([(values > edge).sum() for edge in edges[8:]])
        assert counts[DISTINCT] == pytest.approx(len(set(values)))
        modal = np.isclose(values, mode, rtol=1e-7, atol=0)
        *_, second, first = sorted([1, 1, *np.unique(values[~modal], return_counts=True)[1]])
        assert counts[[MODE, REPEATED]] == pytest.approx([modal.sum(), first - second])


@pytest.mark.parametrize(("sentinel", "unit"), [(-99_999_999, 1), (2**31 - 1, 50), (0, 1e-50)])
def test_a_change_shows_in_a_column_that_mostly_holds_a_sentinel(sentinel, unit):
    random = default_rng(0)
    rows, unknown = random.random((5000, 3)) * [1, 1, unit], random.random((5000, 3)) < [0, 0, 0.6]
    model = named(np.where(unknown, sentinel, rows)[:4000])
    assert findings(replay(model, np.where(unknown, sentinel, rows)[4000:])) == {"healthy"}
    (verdict,) = replay(model, np.where(unknown, sentinel, rows * [1, 1, 0.3])[4000:])
    assert "distribution" in verdict.exceeded
