"""How well axes from elsewhere suit some rows."""

from typing import NamedTuple

import numpy as np

from monitor.arrays import Array, sample, squared_lengths

_FEWEST_ROWS, _MOST_ROWS = 50, 4000
_LEAST_STRUCTURE = 0.1


class Agreement(NamedTuple):
    """Shares of the variance of held-out rows."""

    given: float
    own: float  # on as many axes, fitted to the other rows
    chance: float  # on as many random axes

    @property
    def progress(self) -> float:
        """0 for axes no better than random ones, and 1 for axes as good as the rows' own."""
        return (self.given - self.chance) / (self.own - self.chance)


def agreement(axes: Array, scale: Array, values: Array) -> Agreement | None:
    """None if the rows are too few, or too much alike in every direction, to tell."""
    if len(values) < _FEWEST_ROWS:
        return None
    rows = sample(values, _MOST_ROWS) / scale
    rows[:, np.isnan(rows).all(axis=0)] = 0
    centred = np.nan_to_num(rows - np.nanmedian(rows, axis=0))
    lengths = squared_lengths(centred)
    tame = centred[lengths <= np.quantile(lengths, 0.98)]
    tame -= tame.mean(axis=0)
    fitted, held = np.array_split(tame, 2)
    if not (total := (held**2).sum()):
        return None
    own = np.linalg.svd(fitted, full_matrices=False)[2][: len(axes)]
    given, best = (float(((held @ each.T) ** 2).sum() / total) for each in (axes, own))
    chance = len(axes) / axes.shape[1]
    return Agreement(given, best, chance) if best - chance >= _LEAST_STRUCTURE else None
