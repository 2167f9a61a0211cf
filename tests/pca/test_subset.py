import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from monitor.arrays import sample
from monitor.pca.moments import Moments
from monitor.pca.subset import Subset


@pytest.mark.parametrize("share", [0, 0.5, 0.999, 1])
def test_a_subset_reads_as_a_copy_of_its_rows_would(share):
    random = np.random.default_rng(0)
    arrays = [
        random.normal(size=(2500, 300)).astype(np.float32),
        np.empty((0, 300)),
        random.normal(size=(90, 300))[::3],
    ]
    mask = random.random(2530) < share
    subset, rows = Subset.of(*arrays).where(mask), np.concatenate(arrays)[mask]
    assert_array_equal(subset.array(), rows, strict=True)
    assert_array_equal(subset.sample(100, 3).array(), sample(rows, 100, 3))


@pytest.mark.parametrize("width", [2, 128, 300])
def test_sums_that_are_kept_as_triangles_give_the_whole_covariance(width):
    rows, scale = np.random.default_rng(0).normal(3, size=(200, width)), np.linspace(1, 2, width)
    parts = [Moments.empty(rows[0], products=True) for _ in range(2)]
    parts[0].add(rows[:50])
    parts[1].add(rows[50:])
    assert_allclose((parts[0] + parts[1]).covariance(scale), np.cov((rows / scale).T), atol=1e-12)
