"""What a model records of its training rows, in the features' own units."""

from monitor.arrays import Array
from monitor.model.model import Model


def training_moments(model: Model) -> dict[str, tuple[float, float]]:
    """The mean and the standard deviation of each named number."""
    pca, columns = model.pca, model.baseline.columns
    means, deviations = pca.mean + columns.mean * pca.scale, columns.deviation * pca.scale
    return dict(zip(model.features.numbers, zip(means.tolist(), deviations.tolist(), strict=True), strict=False))


def training_quantiles(model: Model, feature: str) -> tuple[Array, Array] | None:
    return None


def training_mix(model: Model, column: str) -> dict[str, float]:
    """The shares of a category's commonest values."""
    category = next(each for each in model.baseline.categories if each.name == column)
    return dict(zip(category.known[:61], category.mix.tolist(), strict=False))


def training_missing(model: Model, column: str) -> float:
    """The share of rows that lacked a number or a category."""
    return float(model.baseline.gap_shares[(*model.features.names, *model.features.categories).index(column)])
