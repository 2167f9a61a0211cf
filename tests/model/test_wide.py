"""Models of more than 2,048 features, whose axes are stored compactly and used where they lie."""

import gc
import tracemalloc
import weakref
from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs
from numpy.testing import assert_allclose, assert_array_equal
from scipy.fft import dct

from monitor.config.detect import DetectConfig, WindowConfig
from monitor.daemon.anchor import AnchorDetector, as_anchor
from monitor.detection.quadratic_forms import TEXTBOOK, Whitening
from monitor.detection.statistics import RowStatistics
from monitor.model.artefact import dumps, loads
from monitor.model.detector import WindowedDetector, judge
from monitor.model.fit import fit
from monitor.model.refit import refit
from monitor.pca.pca import NO_BAND, WIDE, Pca
from monitor.pca.solvers import decompose
from monitor.schema.rows import Rows

WIDTH = WIDE + 2
AXES = dct(np.eye(WIDTH), norm="ortho")
EIGENVALUES = np.arange(1, WIDTH + 1) ** -1.0
ROWS = (np.random.default_rng(0).normal(size=(120, WIDTH)) * EIGENVALUES**0.5 @ AXES).astype(np.float32)


@pytest.fixture(scope="module")
def fitted():
    return fit(ROWS, components=8)


def complete(model, k, offset=0.0):
    """With every axis, as a fit on many rows would give."""
    mean = np.full(WIDTH, offset)
    pca = Pca(mean, np.ones(WIDTH), np.zeros(WIDTH, bool), AXES, EIGENVALUES, float(EIGENVALUES.sum()), k)
    baseline = structs.replace(model.baseline, whitening=Whitening(TEXTBOOK.flattest_band(pca), AXES[:1] / 2))
    return replace(model, pca=pca, gain=np.ones(k), baseline=baseline)


@pytest.mark.parametrize(("k", "omits"), [(8, True), (1900, False)])
@pytest.mark.parametrize(("vectors", "offset"), [(True, 0.0), (False, 1e6)])
def test_a_stored_model_gives_the_statistics_of_all_its_axes(fitted, k, omits, vectors, offset):
    model = complete(fitted, k, offset)
    stored, whitening = loads(dumps(model)), model.baseline.whitening
    assert stored.pca.omitted == (whitening.band if omits else NO_BAND)
    assert_array_equal(stored.pca.eigenvalues, EIGENVALUES)

    scores, variances = ROWS @ AXES.T, whitening.variances(model.pca)[:-1]
    squares = scores**2
    t2 = (squares / variances)[:, :k].sum(axis=1) - squares[:, 0] / 4
    expected = [squares[:, k:].sum(axis=1), t2, (squares / variances)[:, k:].sum(axis=1)]
    statistics = RowStatistics(stored.pca, vectors, stored.baseline.whitening)
    assert_allclose(statistics.measure(ROWS.astype(float) + offset), expected, rtol=1e-3)

    weights = 1 / variances - np.eye(WIDTH)[0] / 4
    conditional = (scores * weights) @ AXES / np.sqrt(weights @ AXES**2)
    assert_allclose(statistics.conditional_residuals(ROWS), conditional, atol=1e-3)
    if vectors:
        assert_allclose(stored.statistics.measure(ROWS)[0], expected[0], rtol=1e-3)


def test_a_stored_model_projects_as_the_fitted_one_did(fitted):
    stored = loads(data := dumps(fitted))
    assert_allclose(stored.transform(ROWS), fitted.transform(ROWS), atol=1e-6)
    assert_allclose(stored.transform(ROWS.astype(float)), fitted.transform(ROWS.astype(float)), atol=1e-6)
    assert dumps(stored) == data


def test_named_columns_with_a_tiny_error_keep_double_precision():
    random = np.random.default_rng(0)
    rows = random.normal(size=(120, 3)) @ random.normal(size=(3, WIDTH)) + 1e-4 * random.normal(size=(120, WIDTH))
    model = fit({f"c{i}": column for i, column in enumerate(rows[:60].T)}, components=3)
    stored = loads(dumps(model))
    assert_array_equal(stored.components, model.components)
    assert_allclose(stored.statistics.measure(rows[60:])[0], model.reconstruction_error(rows[60:]), rtol=1e-3)


@pytest.mark.parametrize("name", ["a", "ab", "abc", "abcd"])
def test_loading_and_scoring_copy_no_axes_wherever_they_fall_in_the_file(fitted, name):
    model = replace(complete(fitted, 8), features=replace(fitted.features, vectors=((name, WIDTH),)))
    data = dumps(model)
    assert len(data) < AXES.nbytes / 3
    tracemalloc.start()
    stored = loads(data)
    WindowedDetector(stored, WindowConfig(), DetectConfig())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < stored.pca.axes.nbytes / 2


@pytest.mark.parametrize(("k", "axes"), [(8, 8), (1900, WIDTH - 1900), (None, 8)])
def test_an_anchor_reads_the_same_error_from_fewer_axes(fitted, k, axes):
    stored, rows = loads(dumps(complete(fitted, k) if k else fitted)), Rows(2 * ROWS)
    anchor = as_anchor(stored)
    assert anchor.pca.axes.shape == (axes, WIDTH)
    assert anchor.pca.axes.base is None
    detector = AnchorDetector(anchor, WindowConfig(len(rows)), DetectConfig(), 0)
    detector.feed(rows, 0)
    expected = judge(stored, rows, DetectConfig()).readings["error"]
    assert detector.reading.limit == expected.limit
    assert detector.reading.value == pytest.approx(expected.value, rel=1e-4)
    errors = (RowStatistics(each.pca, True, each.baseline.whitening).measure(ROWS)[0] for each in (anchor, stored))
    assert_allclose(*errors, rtol=1e-3)


def test_a_model_that_has_blamed_a_window_is_freed():
    model = fit(ROWS[:, :8], components=2)
    assert judge(model, Rows(5 * ROWS[:, :8]), DetectConfig()).blame
    pca = weakref.ref(model.pca)
    del model
    gc.collect()
    assert pca() is None


def test_the_wide_eigensolver_finds_the_spectrum():
    eigenvalues, axes = decompose((AXES.T * EIGENVALUES) @ AXES)
    assert_allclose(eigenvalues, EIGENVALUES)
    assert_allclose(np.abs(axes[:8] @ AXES[:8].T), np.eye(8), atol=1e-9)


def test_a_refit_copies_neither_its_live_rows_nor_its_stored_ones():
    live, stored = np.random.default_rng(0).standard_normal((2, 150_000, 80), np.float32)
    live[::1000] *= 1000
    parent = fit(stored[:1000], components=8)
    tracemalloc.start()
    model = refit(parent, Rows(live), stored, ranges=None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.provenance.wild_rows == 150
    assert peak < live.nbytes
