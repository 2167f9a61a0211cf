"""Rows to projections, as fast as one matrix product."""

import numpy as np

from monitor.arrays import Array, blocks
from monitor.pca.pca import Pca

# Folding the mean into a bias costs digits in proportion to its length. Up to this many times a typical row's, that is
# under one digit.
_NEAR = 4


def whitening(pca: Pca) -> Array:
    """The factor (k,) that gives each score unit variance; 1 for a score that has none."""
    kept = pca.eigenvalues[: pca.k]
    return 1 / np.sqrt(np.where(kept > 1e-14 * kept.max(), kept, 1))


class Projection:
    """Scores times `gain`, in the precision of the rows, with the mean for each NaN."""

    def __init__(self, pca: Pca, gain: Array) -> None:
        self._pca, self._gain = pca, gain
        if pca.kernel is None:
            self._weights = np.ascontiguousarray((pca.components * gain[:, None] / pca.scale).T)
            self._single = self._weights.astype(np.float32)
            self._near = ((pca.mean / pca.scale)[~pca.constant] ** 2).sum() <= _NEAR**2 * pca.total_variance
            self._bias = pca.mean @ self._weights

    def __call__(self, values: Array) -> Array:
        projected = np.empty((len(values), self._pca.k), dtype=values.dtype)
        for block in blocks(*values.shape):
            rows, out = values[block], projected[block]
            if self._pca.kernel is not None:
                out[:] = self._pca.scores(rows) * self._gain
                continue
            self._multiply(rows, out)
            # A NaN in a row spreads to all its scores, so one column shows which rows need filling.
            if len(gaps := np.isnan(out[:, 0]).nonzero()[0]):
                centred = rows.take(gaps, axis=0) - self._pca.mean
                centred[np.isnan(centred)] = 0
                out[gaps] = centred @ self._weights
        return projected

    def _multiply(self, rows: Array, out: Array) -> None:
        bias = self._bias
        if not self._near:
            origin = self._pca.mean.astype(rows.dtype)
            rows, bias = rows - origin, (self._pca.mean - origin) @ self._weights
        np.matmul(rows, self._single if rows.dtype == np.float32 else self._weights, out=out)
        out -= bias.astype(rows.dtype)
