"""Which features a window's change comes from."""

from collections.abc import Callable, Sequence

import numpy as np

from monitor.arrays import Array
from monitor.detection.profile import FeatureProfile
from monitor.detection.statistics import RowStatistics
from monitor.detection.verdict import Blame
from monitor.detection.window import Window

MOST_BLAMED = 10


def blame(
    window: Window, lens: RowStatistics, columns: FeatureProfile, names: Sequence[str], changed: bool
) -> list[Blame]:
    """The features with the largest reconstruction-based contributions, the worst first."""
    varied = columns.deviation > 0
    unit = np.where(varied, columns.deviation, 1)
    shift = (window.mean - columns.mean) / unit * (window.present > 0)
    spread = np.where(varied | (window.deviation > 0), window.deviation / unit, 1)
    # Correlated features can be equally surprising given each other. Of those, the one that moved is to blame.
    moved = shift**2 + (spread - 1) ** 2

    def surprise(rows: Array) -> Array:
        # After a refit that took in stored rows, the live rows' mean is not the model's.
        centred = rows - columns.mean.astype(rows.dtype)
        return centred / unit if lens.pca.kernel else lens.surprise(centred)

    weight = _excess(window, surprise, changed) * (1 + moved / (1 + moved))
    weight /= weight.sum() or 1
    worst = np.argsort(-weight, kind="stable")[:MOST_BLAMED]
    table = np.stack([weight, shift, spread, window.missing / window.scored])[:, worst].round(4)
    return [Blame(names[i], *row) for i, row in zip(worst.tolist(), table.T.tolist(), strict=True)]


def _excess(window: Window, surprise: Callable[[Array], Array], changed: bool) -> Array:
    """Each feature's mean squared surprise beyond the 1 that is normal.

    Its mean costs one row's work. Its variance costs the whole sample's, and is worked out only after a change.
    """
    rows, weights = window.sample()
    shares = weights / weights.sum()
    if not changed:
        squared: Array = surprise((shares.astype(rows.dtype) @ rows)[None])[0].astype(np.float64) ** 2
        return squared
    surprises = surprise(rows).astype(np.float64)
    squared_mean = (shares @ surprises) ** 2
    variance = shares @ surprises**2 - squared_mean
    excess: Array = squared_mean + np.maximum(variance - 1 - 2 * np.sqrt(2 * shares @ shares), 0)
    return excess
