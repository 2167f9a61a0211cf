import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_circles
from sklearn.decomposition import KernelPCA

from monitor.config.detect import DetectConfig
from monitor.errors import InputError
from monitor.model.detector import judge
from monitor.model.fit import fit
from monitor.model.refit import refit, relative_error
from monitor.schema.rows import Rows
from tests.support.factors import named

ANGLES = np.linspace(0, 2 * np.pi, 200)
BETWEEN = 0.7 * np.c_[np.cos(ANGLES), np.sin(ANGLES)]


def rings(count, seed, factor=0.4):
    return make_circles(count, factor=factor, noise=0.04, random_state=seed)[0]


@pytest.fixture(scope="module")
def curved():
    return fit(named(rings(2000, 0)), kernel="rbf", landmarks=128)


def test_points_between_the_rings_are_flagged_by_the_kernel_alone(curved):
    def flagged(model):
        return np.mean(
            model.reconstruction_error(BETWEEN) > np.quantile(model.reconstruction_error(rings(500, 1)), 0.99)
        )

    assert flagged(curved) > 0.95
    assert flagged(fit(named(rings(2000, 0)))) == 0


def test_a_kernel_model_is_watched_like_any_other(curved):
    findings = [judge(curved, Rows(rows), DetectConfig()) for rows in (rings(200, 1), BETWEEN)]
    assert [verdict.finding for verdict in findings] == ["healthy", "drifted"]


def test_with_every_row_a_landmark_it_is_exact_kernel_pca():
    rows, new = rings(150, 0) * [1, 1.3], rings(50, 1)
    model = fit(rows, kernel="rbf", gamma=2, components=4)
    oracle = KernelPCA(4, kernel="rbf", gamma=2).fit(rows)
    assert_allclose(np.abs(model.transform(new)), np.abs(oracle.transform(new)), atol=1e-5)

    def kernel(a, b):
        return np.exp(-2 * ((a[:, None] - b) ** 2).sum(axis=2))

    length = 1 - 2 * kernel(new, rows).mean(axis=1) + kernel(rows, rows).mean()
    assert_allclose(model.reconstruction_error(new), length - (oracle.transform(new) ** 2).sum(axis=1), atol=1e-5)


def test_the_pre_image_comes_back_near_the_row(curved):
    rows = rings(300, 1)
    assert np.abs(curved.inverse_transform(curved.transform(rows)) - rows).mean() < 0.03


def test_a_refit_keeps_the_kernel_and_learns_the_new_rings(curved):
    child, later = refit(curved, Rows(rings(2000, 2, factor=0.7)), None, ranges=None), rings(300, 3, factor=0.7)
    assert (child.k, child.pca.kernel.gamma) == (curved.k, curved.pca.kernel.gamma)
    assert relative_error(child, curved, Rows(later)) < 0.6
    assert np.abs(child.inverse_transform(child.transform(later)) - later).mean() < 0.05


def test_a_kernel_too_wide_to_see_anything_is_refused():
    with pytest.raises(InputError, match="cannot tell the rows apart"):
        fit(rings(200, 0), kernel="rbf", gamma=1e-30)


def test_more_components_than_landmarks_are_refused():
    with pytest.raises(InputError, match="landmarks"):
        fit(rings(200, 0), kernel="rbf", landmarks=8, components=9)
