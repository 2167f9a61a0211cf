"""Four ways to the eigenvalues and axes of centred rows."""

from typing import NamedTuple

import numpy as np

from monitor.arrays import Array, Mask, blocks
from monitor.config.model import Solver
from monitor.pca.pca import WIDE

TRUNCATED = ("randomized", "arpack")
_OVERSAMPLING = 20
_POWER_ITERATIONS = 7


class Spectrum(NamedTuple):
    eigenvalues: Array  # (r,), falling
    axes: Array  # (r, width)


def exact_solver(rows: int, width: int) -> Solver:
    """The quicker of the two solvers that give the discarded axes too, which the `residual` signal needs."""
    return "full" if width > 256 and 3 * rows < 2 * width else "covariance"


def decompose(covariance: Array) -> Spectrum:
    """It may overwrite the matrix."""
    if len(covariance) > WIDE:  # numpy would make two more copies of it, and scipy is slow to import
        from scipy.linalg import eigh

        eigenvalues, vectors = eigh(covariance.T, overwrite_a=True, check_finite=False, driver="evd")
    else:
        eigenvalues, vectors = np.linalg.eigh(covariance)
    # In C order, as a stored model has them: BLAS rounds differently in the other.
    return Spectrum(np.maximum(eigenvalues[::-1], 0), np.ascontiguousarray(vectors.T[::-1]))


def solve(centred: Array, solver: Solver, count: int, seed: int) -> Spectrum:
    """At least `count` axes, or as many as there are columns."""
    freedom = max(len(centred) - 1, 1)
    if solver == "covariance" or count > len(centred):
        return decompose(centred.T @ centred / freedom)
    if solver == "full" or count >= min(centred.shape) or not centred.any():
        # The triangle of a tall matrix has the same singular values and axes, and spares the left vectors.
        reduced = np.linalg.qr(centred, mode="r") if len(centred) > centred.shape[1] else centred
        singular, axes = np.linalg.svd(reduced, full_matrices=False)[1:]
    else:
        singular, axes = (_randomized if solver == "randomized" else _arpack)(centred, count, seed)
    return Spectrum(singular**2 / freedom, axes)


def _randomized(centred: Array, count: int, seed: int) -> tuple[Array, Array]:
    """Subspace iteration from a random start (Halko, Martinsson and Tropp)."""
    basis: Array = np.random.default_rng(seed).standard_normal((centred.shape[1], count + _OVERSAMPLING))
    for _ in range(_POWER_ITERATIONS):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    singular, axes = np.linalg.svd(np.linalg.qr(centred @ basis)[0].T @ centred, full_matrices=False)[1:]
    return singular[:count], axes[:count]


def _arpack(centred: Array, count: int, seed: int) -> tuple[Array, Array]:
    from scipy.sparse.linalg import svds

    singular, axes = svds(centred, count, v0=np.random.default_rng(seed).uniform(-1, 1, min(centred.shape)))[1:]
    order = np.argsort(-singular)
    return singular[order], axes[order]


def widen(spectrum: Spectrum, varying: Mask) -> Spectrum:
    """Turns a spectrum of the varying columns into one of all, where each other column is an axis of its own."""
    found, fixed = len(spectrum.axes), np.flatnonzero(~varying)
    if not len(fixed):
        return spectrum
    axes = np.zeros((found + len(fixed), len(varying)))
    axes[:found, varying] = spectrum.axes
    axes[found + np.arange(len(fixed)), fixed] = 1
    return Spectrum(np.pad(spectrum.eigenvalues, (0, len(fixed))), axes)


def pin_signs(axes: Array) -> None:
    """Makes each axis's largest loading positive; of loadings that tie, the first."""
    for block in blocks(*axes.shape):
        part, sizes = axes[block], np.abs(axes[block])
        largest = (sizes >= (1 - 1e-7) * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
        part *= np.sign(part[np.arange(len(part)), largest])[:, None]


def rank(eigenvalues: Array) -> int:
    """How many of the eigenvalues are more than rounding."""
    return int(np.count_nonzero(eigenvalues > 1e-14 * eigenvalues.max()))
