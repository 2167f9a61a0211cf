"""RBF kernel PCA as a landmark (Nyström) map in front of a linear PCA, and an approximate way back."""

from dataclasses import dataclass

import numpy as np

from monitor.arrays import Array, sample, squared_distances, squared_lengths

_RIDGE = 1e-6


def similarities(rows: Array, others: Array, gamma: float) -> Array:
    """exp(-gamma |x - y|²) for each row and each other."""
    distances = squared_distances(rows, others)
    distances *= -gamma
    return np.exp(distances, out=distances)


def default_gamma(rows: Array) -> float:
    """A width at which a row is similar to its nearest tenth of the others, so that gaps in the data show."""
    distinct = np.unique(sample(rows, 512), axis=0)
    distances = squared_distances(distinct, distinct)[np.triu_indices(len(distinct), 1)]
    distances = distances[distances > 0]
    return 1 / float(np.quantile(distances, 0.1)) if len(distances) else 1.0


@dataclass(frozen=True, eq=False)
class KernelMap:
    """Takes scaled rows to coordinates in the span of the landmarks' images."""

    landmarks: Array  # (m, width), scaled rows
    gamma: float
    basis: Array  # (m, m): turns similarities to the landmarks into orthonormal coordinates
    centre: Array  # (m,): the training rows' mean in those coordinates

    @classmethod
    def learn(cls, scaled: Array, landmarks: Array, gamma: float) -> "KernelMap":
        weights, vectors = np.linalg.eigh(similarities(landmarks, landmarks, gamma))
        # Landmarks that nearly coincide span nothing new, and dividing by their weight would only magnify rounding.
        basis = vectors / np.sqrt(np.where(weights > 1e-10 * weights[-1], weights, np.inf))
        return cls(landmarks, gamma, basis, similarities(scaled, landmarks, gamma).mean(axis=0) @ basis)

    def apply(self, scaled: Array) -> tuple[Array, Array]:
        """Centred coordinates (n, m), and the squared length (n,) of each image outside the span."""
        mapped = similarities(scaled, self.landmarks, self.gamma) @ self.basis
        outside = np.maximum(1 - squared_lengths(mapped), 0)
        mapped -= self.centre
        return mapped, outside


@dataclass(frozen=True, eq=False)
class PreImage:
    """Ridge regression from a kernel model's scores back to scaled rows, on RBF features of the scores."""

    anchors: Array  # (m, k)
    gamma: float
    weights: Array  # (m, width)

    @classmethod
    def learn(cls, scores: Array, scaled: Array, count: int) -> "PreImage":
        anchors, gamma = sample(scores, count), 0.5 / float(squared_lengths(scores).mean())
        design = similarities(scores, anchors, gamma)
        normal = design.T @ design + _RIDGE * len(scores) * np.eye(len(anchors))
        return cls(anchors, gamma, np.linalg.solve(normal, design.T @ scaled))

    def apply(self, scores: Array) -> Array:
        return similarities(scores, self.anchors, self.gamma) @ self.weights
