"""Measuring a model's baseline."""

from collections.abc import Callable

from monitor.drift.baseline import Baseline
from monitor.model.features import Features, Rows
from monitor.pca.pca import Pca


def calibrate(
    pca: Pca, features: Features, rows: Rows, fit_without: Callable[[slice], Pca], parent: Baseline | None
) -> Baseline:
    return Baseline(len(rows))
