"""What a model records of its training rows, in the features' own units."""

import numpy as np

from monitor.arrays import Array
from monitor.detection.signals.distribution import Columnwise, OutputDistribution
from monitor.model.model import Model


def training_moments(model: Model) -> dict[str, tuple[float, float]]:
    """The mean and the standard deviation of each column of a row's values, and of each numeric output."""
    pca, profile = model.pca, model.baseline.profile
    parts: list[tuple[tuple[str, ...], Array, Array]] = []
    parts.append((model.features.names, pca.mean + profile.mean * pca.scale, profile.deviation * pca.scale))
    if outputs := model.baseline.signal(OutputDistribution):
        parts.append((outputs.names, outputs.marginals.mean, outputs.marginals.deviation))
    return {name: (float(mean), float(sd)) for part in parts for name, mean, sd in zip(*part, strict=True)}


def training_quantiles(model: Model, column: str) -> tuple[Array, Array] | None:
    """Rising edges, and the share of the values under each. A model in artefact format 1 has none."""
    for signal in model.baseline.signals:
        if isinstance(signal, Columnwise) and column in signal.names:
            edges = signal.marginals.edges[index := signal.names.index(column)]
            # Up to the median the signal keeps the share below an edge, and then the share above.
            shares = signal.limits.centre[-1, index, : len(edges)].astype(np.float64)
            below = np.where(np.arange(len(edges)) <= len(edges) // 2, shares, 1 - shares)
            edges, first = np.unique(edges, return_index=True)
            return edges, np.maximum.accumulate(below[first])
    return None


def training_missing(model: Model, column: str) -> float:
    """The share of rows that lacked a column."""
    if (outputs := model.baseline.signal(OutputDistribution)) and column in outputs.names:
        return 1 - float(outputs.marginals.present[outputs.names.index(column)])
    return float(model.baseline.gap_shares[(*model.features.names, *model.features.categories).index(column)])
