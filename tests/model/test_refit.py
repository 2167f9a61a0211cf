from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles
from sklearn.decomposition import PCA

from monitor.config.detect import DetectConfig
from monitor.errors import InputError
from monitor.model.detector import judge
from monitor.model.fit import fit
from monitor.model.refit import refit, relative_error
from monitor.pca.compare import principal_angles
from monitor.schema.rows import Problem, Rows
from tests.support.factors import factor_rows, named

OLD, NEW, LATER = factor_rows(2000), factor_rows(2000, mixing=1, seed=1), factor_rows(500, mixing=1, seed=2)


def child_of(parent, live, stored=None):
    return refit(parent, Rows(live), stored, ranges=None)


def test_it_repeats_the_recipe_and_keeps_k():
    parent = replace(fit(named(OLD), components=0.9, whiten=True, solver="full"), version="v3")
    live = factor_rows(1000, factors=8, mixing=2) * 50
    child = refit(parent, Rows(live), None, ranges={0: range(5, 1005)})
    assert (child.k, child.recipe, child.features) == (parent.k, parent.recipe, parent.features)
    assert_allclose(child.transform(live).std(axis=0, ddof=1), 1)
    assert_allclose(child.pca.scale, live.std(axis=0))
    made = child.provenance
    assert (made.origin, made.parent, made.ranges, made.solver) == ("refit", "v3", {0: (5, 1005)}, "full")


def test_signs_agree_with_the_parent_when_the_largest_loadings_tie():
    rng = np.random.default_rng(0)
    half = rng.normal(size=(200, 1)) * [3, -3, 1] + rng.normal(size=(200, 3)) * 0.3
    rows = np.vstack([half, half[:, [1, 0, 2]] * [-1, -1, 1]])
    parent = fit(rows, components=2)
    for jitter in [1e-9] * 5 + [1e-2] * 10:
        child = child_of(parent, rng.permutation(rows) + jitter * rng.normal(size=rows.shape))
        assert ((child.components * parent.components).sum(axis=1) > 0.9).all()


def test_stored_rows_shape_the_axes_but_only_live_rows_the_baseline():
    noisy = factor_rows(2000, noise=1.5)
    child = child_of(fit(OLD, components=6), NEW, noisy)
    assert_allclose(child.pca.eigenvalues, PCA().fit(np.vstack([NEW, noisy])).explained_variance_)
    assert child.provenance.stored_rows == 2000
    error = judge(child, Rows(LATER), DetectConfig()).readings["error"]
    assert error.baseline == pytest.approx(error.value, rel=0.2)
    assert error.baseline < child.reconstruction_error(noisy).mean() / 3


def test_invalid_rows_are_not_learnt():
    parent, live = fit(OLD, components=3), NEW.copy()
    live[:600] = 5
    child = refit(parent, Rows(live, problems=dict.fromkeys(range(600), Problem("malformed"))), None, ranges=None)
    assert_allclose(child.pca.mean, NEW[600:].mean(axis=0))
    with pytest.raises(InputError, match="600 malformed"):
        refit(parent, Rows(live[:600], problems=dict.fromkeys(range(600), Problem("malformed"))), None, ranges=None)


def test_better_axes_have_a_low_error_ratio_even_beside_a_wild_row():
    parent, later = fit(named(OLD), components=3), LATER.copy()
    later[0, 0] = 1e9
    assert relative_error(child_of(parent, NEW), parent, Rows(later)) < 0.2


def test_a_wider_scale_does_not_pass_for_better_axes():
    parent = fit(named(OLD), components=3)
    child = child_of(parent, factor_rows(2000, noise=1, seed=1) * 3)
    assert relative_error(child, parent, Rows(factor_rows(500, noise=1, seed=2) * 3)) > 0.9


def test_a_constant_that_moved_is_learnt():
    old, new = OLD.copy(), factor_rows(2000, seed=1)
    old[:, 0], new[:, 0] = 1e-6, 2e-6
    parent = fit(named(old), components=3)
    assert relative_error(child_of(parent, new), parent, Rows(new)) < 0.1


def test_principal_angles_agree_with_scipy():
    parent = fit(OLD, components=3)
    child = child_of(parent, NEW)
    expected = np.sort(np.degrees(subspace_angles(child.components.T, parent.components.T)))
    assert_allclose(principal_angles(child.pca, parent.pca), expected)
