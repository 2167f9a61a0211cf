"""RBF kernel PCA as a landmark (Nyström) map in front of a linear PCA."""

from dataclasses import dataclass

import numpy as np

from monitor.pca.arrays import Array, squared_distances


@dataclass(frozen=True, eq=False)
class KernelMap:
    """Takes scaled rows to coordinates in the span of the landmarks' images under exp(-gamma |x - y|²)."""

    landmarks: Array  # (m, width), scaled rows
    gamma: float
    basis: Array  # (m, r): turns similarities to the landmarks into orthonormal coordinates
    centre: Array  # (r,): the training rows' mean in those coordinates

    def similarities(self, scaled: Array) -> Array:
        distances = squared_distances(scaled, self.landmarks)
        distances *= -self.gamma
        return np.exp(distances, out=distances)

    def apply(self, scaled: Array) -> tuple[Array, Array]:
        """Centred coordinates (n, r), and the squared length (n,) of each image outside the span."""
        mapped = self.similarities(scaled) @ self.basis
        outside = np.maximum(1 - np.einsum("ij,ij->i", mapped, mapped), 0)
        mapped -= self.centre
        return mapped, outside
