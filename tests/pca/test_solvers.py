import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from monitor.config.model import ModelConfig
from monitor.detection.signals.base import Tolerance
from monitor.errors import InputError
from monitor.model.fit import fit, fit_tables
from monitor.pca.fit import Training
from monitor.pca.subset import Subset
from monitor.pca.threads import at_once
from tests.support.factors import factor_rows, in_chunks, named

SHAPES = {
    "tall": factor_rows(600, 40, factors=6),
    "wide": factor_rows(40, 300, factors=6),
    "rank-deficient": factor_rows(200, 30, factors=6, noise=0),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("solver", ["auto", "covariance", "full", "randomized", "arpack"])
def test_every_solver_agrees_with_scikit_learn(solver, shape):
    rows = SHAPES[shape]
    model, oracle = fit(rows, components=5, solver=solver), PCA(5, svd_solver="full").fit(rows)
    assert_allclose(model.components, oracle.components_, atol=1e-7)
    assert_allclose(model.explained_variance_ratio, oracle.explained_variance_ratio_, rtol=1e-8)
    assert_allclose(model.transform(rows), oracle.transform(rows), atol=1e-6)
    residuals = rows - oracle.inverse_transform(oracle.transform(rows))
    assert_allclose(model.reconstruction_error(rows), (residuals**2).sum(axis=1), atol=1e-6)


def test_auto_goes_by_shape():
    solvers = [fit(SHAPES[shape], components=2).provenance.solver for shape in ("tall", "wide")]
    assert solvers == ["covariance", "full"]


def test_standardising_and_whitening_agree_with_scikit_learn():
    rows = factor_rows() * np.logspace(-6, 6, 10)
    model = fit(named(rows), components=3, whiten=True)
    oracle = make_pipeline(StandardScaler(), PCA(3, whiten=True)).fit(rows)
    assert_allclose(model.transform(rows), oracle.transform(rows), atol=1e-9)
    assert_allclose(model.inverse_transform(model.transform(rows)), oracle.inverse_transform(oracle.transform(rows)))


def test_a_short_last_batch_changes_nothing():
    rows = factor_rows(101)
    streamed = fit_tables(in_chunks(named(rows), 10), ModelConfig(components=2), source="test")
    assert_allclose(streamed.transform(rows), fit(named(rows), components=2).transform(rows), atol=1e-12)


@pytest.mark.parametrize("chunk", [77, 5000])
def test_rows_beyond_memory_are_all_fitted_and_a_large_offset_loses_nothing(chunk):
    rows = factor_rows(5000) + np.linspace(0, 3, 5000)[:, None]
    shifted = rows + 1e9
    shifted[4321, 2] = np.inf
    tables = in_chunks({"v": shifted}, chunk)
    model = fit_tables(tables, ModelConfig(components=3), source="test", memory_cells=16_000)
    assert model.provenance.rows == 4999
    assert "1 not finite in v." in model.warnings[0]
    assert_allclose(model.pca.eigenvalues, PCA().fit(np.delete(rows, 4321, 0)).explained_variance_, rtol=1e-6)


def test_tables_that_cannot_be_read_twice_are_refused():
    once = in_chunks(named(factor_rows(3000)), 100)()
    with pytest.raises(InputError, match="changed while they were read"):
        fit_tables(lambda: once, ModelConfig(), source="test", memory_cells=16_000)


@pytest.mark.parametrize("solver", ["covariance", "full"])
def test_a_fold_fit_never_saw_its_fold(solver):
    parts = np.split(factor_rows(500) + np.arange(500)[:, None] / 100, 5)
    pca = Training(list(map(Subset.of, parts)), np.zeros(10, bool), ModelConfig(solver=solver)).fit_without(1, 3)
    oracle = PCA().fit(np.vstack(parts[:1] + parts[2:]))
    assert_allclose(pca.mean, oracle.mean_)
    assert_allclose(pca.eigenvalues, oracle.explained_variance_)


@pytest.mark.parametrize("offset", [0, 1e5])
def test_single_precision_stays_single_and_accurate(offset):
    rows = (factor_rows(3000, 300) + offset).astype(np.float32)
    model = fit(rows, components=3)
    rows[2000, 7] = np.nan
    projected = model.transform(rows)
    assert projected.dtype == np.float32
    assert_allclose(projected, model.pca.scores(rows), atol=1e-4)


def test_folds_fitted_side_by_side_give_the_model_that_one_thread_gives():
    rows, models = factor_rows(1500, 300, factors=6), {}
    for count in (1, 2):
        with threadpool_limits(count):
            assert at_once(300) == count
            models[count] = fit(rows, components=5)
            assert at_once(300) == count
    assert_allclose(models[2].components, models[1].components, atol=1e-9)
    assert_allclose(models[2].baseline.sample_errors, models[1].baseline.sample_errors, rtol=1e-4)
    limits = {n: [each.expected(100, Tolerance(0.001, 0)).limit for each in models[n].baseline.signals] for n in (1, 2)}
    assert_allclose(limits[2], limits[1], rtol=1e-4)
