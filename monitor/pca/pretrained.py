"""A PCA whose kept axes were fitted elsewhere."""

from dataclasses import dataclass

import numpy as np

from monitor.arrays import Array, Mask
from monitor.errors import InputError
from monitor.pca.moments import Moments
from monitor.pca.pca import Pca
from monitor.pca.solvers import decompose

# Wide enough for axes that were saved in half precision.
_SKEW = 5e-3


@dataclass(frozen=True, eq=False)
class Pretrained:
    """Projects a row to `((row - mean) / scale) @ axes.T * gain`."""

    mean: Array
    scale: Array
    axes: Array
    gain: Array

    @classmethod
    def checked(cls, mean: Array, scale: Array, components: Array) -> "Pretrained":
        """Components may have any length, as they do when whitening is folded into them."""
        for name, array in {"mean": mean, "scale": scale, "components": components}.items():
            if not np.isfinite(array).all():
                raise InputError(f"`{name}` holds a value that is not finite")
        lengths = np.linalg.norm(components, axis=1)
        if not (scale > 0).all() or not lengths.size or not lengths.all():
            raise InputError("every `scale` must be above 0, and there must be components, none of them all zeros")
        axes = components / lengths[:, None]
        if np.abs(axes @ axes.T - np.eye(len(axes))).max() > _SKEW:
            raise InputError("the components are not at right angles to one another, so they are not those of a PCA")
        return cls(mean, scale, axes, lengths)

    @property
    def whitened(self) -> bool:
        return bool(np.abs(self.gain - 1).max() > _SKEW)

    def complete(self, sums: Moments, constant: Mask) -> Pca:
        """Adds what monitoring needs, from reference rows: the variance on each kept axis, and the discarded axes."""
        offset = (sums.mean - self.mean) / self.scale
        spread = sums.covariance(self.scale) + np.outer(offset, offset)
        k = len(self.axes)
        rest = np.linalg.qr(self.axes.T, mode="complete")[0][:, k:].T
        discarded = decompose(rest @ spread @ rest.T)
        kept = np.maximum(((self.axes @ spread) * self.axes).sum(axis=1), 0)
        ignored = (np.abs(self.axes).max(axis=0) < 1e-12) & np.isclose(sums.mean, self.mean, 1e-7, 0)
        return Pca(
            self.mean,
            self.scale,
            constant & ignored & (self.scale == 1),
            np.concatenate([self.axes, discarded.axes @ rest]),
            np.concatenate([kept, discarded.eigenvalues]),
            float(np.trace(spread)),
            k,
        )
