import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

from monitor.config.detect import DetectConfig
from monitor.errors import InputError
from monitor.model.detector import judge
from monitor.model.fit import fit
from monitor.pca.compare import principal_angles
from monitor.schema.rows import Rows
from tests.support.factors import factor_rows, named, warned


def finding(model, values):
    return judge(model, Rows(values), DetectConfig()).finding


@pytest.mark.parametrize("count", [60, 20_000])
def test_one_wild_cell_steers_nothing(count):
    rows = factor_rows(count)
    clean = fit(named(rows[1:]), components=3)
    rows[0, 4] = 9999
    model = fit(named(rows), components=3)
    assert_allclose(model.transform(rows), clean.transform(rows), atol=1e-8)
    assert warned(model, "Outliers", "f4")
    assert warned(fit(named(rows[:60]), components=3, robust=False), "Outliers", "robust: true")


def test_detection_on_a_column_survives_its_wild_cell():
    rows, live = factor_rows(5000), factor_rows(500, seed=1)
    rows[1234, 4] = 9999
    model = fit(named(rows), components=3)
    assert finding(model, live) == "healthy"
    live[:, 4] += 2 * live[:, 4].std()
    assert finding(model, live) == "drifted"


def test_rows_that_are_off_in_every_column_at_once_steer_nothing():
    rows = factor_rows(1000, 200, noise=2)
    clean = fit(rows, components=3)
    rows[:8] = 8 * rows.std(axis=0)
    assert principal_angles(fit(rows, components=3).pca, clean.pca).max() < 2
    assert principal_angles(fit(rows, components=3, robust=False).pca, clean.pca).max() > 45


@pytest.mark.parametrize("load", [load_digits, load_breast_cancer])
def test_skewed_and_sparse_columns_are_not_outliers(load):
    assert fit(load().data, scale="standard").provenance.wild_rows == 0


def test_rare_bursts_keep_their_column_but_a_sentinel_among_them_does_not_count():
    rows, rng = factor_rows(4000), np.random.default_rng(1)
    rows[:, 0] = (rng.random(4000) < 0.005) * rng.integers(1, 30, 4000)
    rows[7, 0] = 999_999
    model = fit(named(rows), components=3)
    assert model.provenance.wild_rows == 1
    assert model.pca.scale[0] == pytest.approx(np.delete(rows[:, 0], 7).std())


def test_many_heavy_tails_lose_only_a_few_rows():
    rows = np.random.default_rng(0).lognormal(sigma=2.5, size=(2000, 300))
    assert fit(rows, components=3).provenance.wild_rows <= 60


@pytest.mark.parametrize("solver", ["covariance", "full"])
def test_gaps_are_filled_with_the_training_mean(solver):
    rows, live = factor_rows() + 5, factor_rows(100, seed=1) + 9
    for values in (rows, live):
        values[np.random.default_rng(2).random(values.shape) < 0.1] = np.nan
    oracle = make_pipeline(SimpleImputer(), PCA(3)).fit(rows)
    assert_allclose(fit(rows, components=3, solver=solver).transform(live), oracle.transform(live), atol=1e-9)


@pytest.mark.parametrize("scale", ["auto", "none"])
@pytest.mark.parametrize(("value", "changed"), [(0, 1e-9), (0.1, 0.1001), (3e-12, 4e-12), (5e9, 5.001e9)])
def test_a_constant_column_is_watched_whatever_its_units(value, changed, scale):
    rows, live = factor_rows(3000), factor_rows(300, seed=1)
    rows[:, 0], live[:, 0] = np.float32(value), value
    model = fit(named(rows), components=3, scale=scale)
    before = model.transform(live)
    assert warned(model, "Constant", "f0")
    assert finding(model, live) == "healthy"
    live[:, 0] = changed
    assert finding(model, live) in ("drifted", "broken")
    assert_allclose(model.transform(live), before)


def test_identical_rows_are_refused():
    with pytest.raises(InputError, match="no variance"):
        fit(named(np.tile([0.1, 7, 1e9 / 3], (50, 1))))


def test_exact_collinearity():
    a, b = np.random.default_rng(0).normal(1.5, 1, size=(2, 1000))
    table = {"a": a, "b": b, "c": a + b}
    with pytest.raises(InputError, match="nothing to monitor"):
        fit(table, components=3)
    model = fit(table, components=2)
    assert warned(model, "exactly")
    rows = np.c_[a, b, a + b][:200]
    assert finding(model, np.vstack([rows, [1, 2, 3]])) == "healthy"
    assert finding(model, np.vstack([rows[:190], [[1, 2, 4]] * 10])) in ("drifted", "broken")
    assert model.reconstruction_error([1, 2, 3]) < 1e-20 < 0.1 < model.reconstruction_error([1, 2, 4])


@pytest.mark.parametrize(
    ("table", "k", "words"),
    [
        (named(np.random.default_rng(0).normal(size=(1000, 30))), 5, ["decays slowly", "kernel: rbf"]),
        (named(np.tile(np.vstack([np.eye(4), -np.eye(4)]), (20, 1))), 2, ["2 and 3 are nearly tied", "gap"]),
        (named(np.c_[factor_rows(), np.eye(3)[np.arange(1000) % 3]]), 3, ["One-hot", "f10, f11, f12", "text"]),
        (named(factor_rows(60, 30)), 3, ["Too few rows", "at least 150"]),
        (np.c_[factor_rows(), np.full(1000, np.nan)], 3, ["No values in x[10]"]),
    ],
)
def test_diagnostics_name_the_trouble_and_the_remedy(table, k, words):
    assert warned(fit(table, components=k), *words)


def test_good_data_draws_no_warning():
    assert fit(named(factor_rows())).warnings == ()
