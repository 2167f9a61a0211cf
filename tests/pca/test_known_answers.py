import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits, load_wine

from monitor.config.model import ModelConfig
from monitor.model.fit import fit, fit_tables
from monitor.model.scoring import score
from monitor.schema.rows import Rows
from tests.support.factors import in_chunks, named, warned

SOLVERS = ["auto", "covariance", "full", "randomized", "arpack"]
TEN = np.array(
    [[2.5, 0.5, 2.2, 1.9, 3.1, 2.3, 2.0, 1.0, 1.5, 1.1], [2.4, 0.7, 2.9, 2.2, 3.0, 2.7, 1.6, 1.1, 1.6, 0.9]]
).T


@pytest.fixture(scope="module")
def four():
    return fit({"x": [-3, -1, 1, 3], "y": [9, 7, 13, 11]}, components=1, scale="none")


@pytest.mark.parametrize("solver", SOLVERS)
def test_ten_points(solver):
    recipe = ModelConfig(components="1", scale="none", solver=solver)
    model = fit_tables(in_chunks(named(TEN), 3), recipe, source="test")
    assert_allclose(model.pca.eigenvalues, [1.2840, 0.0491], atol=5e-5)
    assert_allclose(model.components, [[0.6779, 0.7352]], atol=5e-5)
    assert_allclose(model.transform(TEN)[:2, 0], [0.828, -1.778], atol=5e-4)
    assert model.reconstruction_error(TEN).sum() == pytest.approx(0.4418, abs=5e-5)


def test_five_points_keep_a_column_that_counts_up():
    rows = {"x": [2, 3, 4, 5, 6], "y": [1, 3, 2, 5, 4]}
    model = fit(rows, components=1, scale="none")
    assert_allclose(model.pca.eigenvalues, [4.5, 0.5])
    assert model.reconstruction_error(rows).sum() == pytest.approx(2.0)


def test_a_rows_error_does_not_depend_on_its_neighbours(four):
    wild = np.random.default_rng(0).normal(size=(1000, 2)) * 1e9
    assert four.reconstruction_error([2, 8]) == pytest.approx(8)
    assert four.reconstruction_error(np.vstack([wild, [2, 8]]))[-1] == pytest.approx(8)


def test_movement_along_the_axis_has_no_error_but_a_large_t2(four):
    scores = score(four, Rows(np.array([[100.0, 110.0]])))
    assert scores.error[0] == pytest.approx(0, abs=1e-9)
    assert scores.t2[0] == pytest.approx(1875)


@pytest.mark.parametrize(("components", "k"), [(0.9, 21), ("0.95", 29), ("95%", 29), ("auto", 29)])
def test_digits(components, k):
    model = fit(load_digits(as_frame=True).data, components=components, scale="none")
    assert model.k == k
    assert_allclose(model.explained_variance_ratio[:2], [0.1489, 0.1362], atol=5e-5)


def test_wine():
    wine = load_wine(as_frame=True).data
    centred, standardised = fit(wine, scale="none"), fit(wine)
    assert centred.explained_variance_ratio[0] == pytest.approx(0.9981, abs=5e-5)
    assert warned(centred, "proline", "scale: standard")
    assert standardised.explained_variance_ratio[0] == pytest.approx(0.362, abs=5e-4)
    assert not warned(standardised, "proline")


def test_tennessee_eastman_misses_what_was_published(shared_data):
    folder = shared_data / "tep"
    model = fit(pd.read_parquet(folder / "d00.parquet"), components=11)

    def statistics(name):
        rows = pd.read_parquet(folder / f"{name}.parquet")
        return np.c_[(model.transform(rows) ** 2 / model.explained_variance).sum(1), model.reconstruction_error(rows)]

    limits = np.sort(statistics("d00_te"), axis=0)[-10]
    missed = [(statistics(f"d{fault:02}_te")[160:] <= limits).mean(axis=0) for fault in range(1, 22)]
    assert_allclose(missed, pd.read_csv(folder / "published_missed_detection.csv").iloc[:, 1:3], atol=0.03)
