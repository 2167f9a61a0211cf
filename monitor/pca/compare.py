"""A refitted PCA beside its parent."""

from dataclasses import replace

import numpy as np

from monitor.arrays import Array, blocks, squared_lengths
from monitor.pca.pca import Pca


def _common_bases(pca: Pca, parent: Pca) -> tuple[Array, Array]:
    """Both models' kept axes as columns in one space. Kernel models share only their scores, on their landmarks."""
    if pca.kernel is None and parent.kernel is None:
        return pca.components.T, (parent.components * parent.scale / pca.scale).T
    rows = np.concatenate([one.kernel.landmarks * one.scale + one.mean for one in (pca, parent) if one.kernel])
    ours, theirs = pca.scores(rows), parent.scores(rows)
    return ours - ours.mean(axis=0), theirs - theirs.mean(axis=0)


def align(pca: Pca, parent: Pca) -> Pca:
    """Turns each kept axis, in place, to point the same way as the parent's axis of the same number."""
    signs = np.where(np.einsum("ij,ij->j", *_common_bases(pca, parent)) < 0, -1.0, 1.0)
    pca.axes[: pca.k] *= signs[:, None]
    preimage = pca.preimage and replace(pca.preimage, anchors=pca.preimage.anchors * signs)
    return replace(pca, preimage=preimage)


def principal_angles(pca: Pca, parent: Pca) -> Array:
    """The angles between the two kept subspaces, in degrees, smallest first."""
    ours, theirs = (np.linalg.qr(basis)[0] for basis in _common_bases(pca, parent))
    angles: Array = np.degrees(np.arccos(np.minimum(np.linalg.svd(ours.T @ theirs, compute_uv=False), 1)))
    return angles


def error_ratio(pca: Pca, parent: Pca, values: Array) -> float:
    """The error of `pca` over the parent's, both in the parent's units, and capped so that no wild row decides it."""
    units = np.where(pca.constant | parent.constant, 1, pca.scale / parent.scale)
    ours, theirs = np.empty((2, len(values)))
    for block in blocks(*values.shape):
        rows = values[block]
        ours[block] = pca.errors(rows) if pca.kernel else squared_lengths(pca.residuals(rows)[0] * units)
        theirs[block] = parent.errors(rows)
    # Errors that are only rounding count as equal.
    rounding = 1e-14 * parent.total_variance
    cap = max(4 * float(np.quantile(theirs, 0.99, method="lower")), 4 * rounding)
    return float(np.clip(ours, rounding, cap).sum() / np.clip(theirs, rounding, cap).sum())
