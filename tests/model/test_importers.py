import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA, IncrementalPCA, KernelPCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, Normalizer, RobustScaler, StandardScaler

from monitor.config.detect import DetectConfig
from monitor.errors import InputError
from monitor.model.artefact import dumps, loads
from monitor.model.detector import judge
from monitor.model.importers import from_arrays, from_sklearn
from monitor.model.refit import refit
from monitor.schema.rows import Rows
from tests.support.factors import factor_rows, in_chunks, named, warned

TRAIN, REFERENCE, LIVE = (factor_rows(1500, seed=seed) * np.arange(1, 11) + 40 for seed in range(3))
ORIGINAL = PCA(3).fit(TRAIN)


@pytest.mark.parametrize(
    "estimator",
    [
        PCA(3),
        PCA(3, whiten=True),
        IncrementalPCA(3),
        make_pipeline(StandardScaler(), PCA(3)),
        make_pipeline(StandardScaler(with_mean=False), "passthrough", PCA(0.9, whiten=True)),
        make_pipeline(RobustScaler(), MinMaxScaler((-1, 3)), PCA(3)),
        make_pipeline(MaxAbsScaler(), PCA(3)),
    ],
)
def test_projections_equal_the_originals(estimator):
    model = loads(dumps(from_sklearn(estimator.fit(TRAIN), REFERENCE)))
    projections = estimator.transform(LIVE)
    assert_allclose(model.transform(LIVE), projections, atol=1e-9)
    assert_allclose(model.inverse_transform(projections), estimator.inverse_transform(projections))
    assert model.provenance.origin == "import"


def test_the_estimators_column_names_set_the_order():
    train, reference = (pd.DataFrame(named(rows)).assign(id=range(1500)) for rows in (TRAIN, REFERENCE))
    estimator = make_pipeline(StandardScaler(), PCA(3)).fit(train)
    for rows in (reference.iloc[:, ::-1].assign(extra=1.5), reference.to_numpy()):
        assert_allclose(from_sklearn(estimator, rows).transform(reference), estimator.transform(reference), atol=1e-9)


def test_it_is_calibrated_on_the_reference_and_can_be_refitted():
    tables = in_chunks({"id": np.arange(1500.0), **named(REFERENCE)}, 400)
    model = from_arrays(ORIGINAL.mean_, ORIGINAL.components_, tables)
    changed = factor_rows(1500, mixing=1) * np.arange(1, 11) + 40
    child = refit(model, Rows(changed), None, ranges=None)
    cases = [(model, LIVE), (model, changed), (child, changed)]
    findings = [judge(one, Rows(rows[:500]), DetectConfig()).finding for one, rows in cases]
    assert findings == ["healthy", "drifted", "healthy"]


def test_columns_in_another_order_are_refused_unless_the_model_names_its_own():
    names, backwards = list(named(REFERENCE)), dict(reversed(named(REFERENCE).items()))
    with pytest.raises(InputError, match=r"axes explain \d+%.*in this order: f9, f8.*`features`"):
        from_arrays(ORIGINAL.mean_, ORIGINAL.components_, backwards)
    model = from_arrays(ORIGINAL.mean_, ORIGINAL.components_, backwards, features=names)
    assert_allclose(model.transform(named(LIVE)), ORIGINAL.transform(LIVE), atol=1e-9)
    assert not warned(model, "axes explain")
    assert warned(from_arrays(ORIGINAL.mean_, ORIGINAL.components_, backwards, features=names[::-1]), "axes explain")


def test_rows_without_structure_are_no_evidence_against_the_axes():
    train, reference = np.random.default_rng(0).normal(size=(2, 200, 60))
    assert not warned(from_sklearn(PCA(5).fit(train), reference), "axes explain")


def test_a_reference_that_does_not_suit_the_model_draws_a_warning():
    assert warned(from_arrays(ORIGINAL.mean_, ORIGINAL.components_, REFERENCE * 10), "far from the model's mean")


@pytest.mark.parametrize(
    ("estimator", "cause"),
    [
        (PCA(3), "not fitted"),
        (KernelPCA(3), "cannot import KernelPCA"),
        (make_pipeline(Normalizer(), PCA(3)), "cannot import Normalizer"),
        (PCA().fit(TRAIN), "nothing to monitor"),
        (PCA(3).fit(TRAIN[:, :9]), "9 features, and the reference rows have 10"),
    ],
)
def test_what_cannot_be_imported_is_refused(estimator, cause):
    with pytest.raises(InputError, match=cause):
        from_sklearn(estimator, REFERENCE)


@pytest.mark.parametrize(
    ("components", "cause"),
    [
        (ORIGINAL.components_.T, "a row for each component"),
        (ORIGINAL.components_ + 0.2, "right angles"),
        (ORIGINAL.components_ * np.nan, "not finite"),
    ],
)
def test_bad_arrays_are_refused(components, cause):
    with pytest.raises(InputError, match=cause):
        from_arrays(ORIGINAL.mean_, components, REFERENCE)
