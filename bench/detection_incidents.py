"""Everyday incidents, each planted in one window of a real table or of real embeddings."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bench.detection_streams import Floats


class Site(NamedTuple):
    """Where an incident is planted: a window's rows, one column and another, and that column in training."""

    random: Generator
    rows: Floats
    column: int
    other: int
    training: Floats

    @property
    def values(self) -> Floats:
        return self.rows[:, self.column]

    @property
    def sd(self) -> float:
        return float(np.nanstd(self.training))

    def some(self, share: float) -> np.ndarray:
        return self.random.permutation(len(self.rows)) < share * len(self.rows)


class Planted(NamedTuple):
    rows: Floats
    guilty: tuple[int, ...]  # empty where whole rows changed


def in_column(change: Callable[[Site], Floats]) -> Callable[[Site], Planted]:
    def plant(site: Site) -> Planted:
        rows = site.rows.copy()
        rows[:, site.column] = change(site)
        return Planted(rows, (site.column,))

    return plant


def swapped(site: Site) -> Planted:
    rows, pair = site.rows.copy(), [site.column, site.other]
    rows[:, pair] = rows[:, pair[::-1]]
    return Planted(rows, tuple(pair))


def repeated(site: Site) -> Planted:
    return Planted(np.where(site.some(0.2)[:, None], site.random.choice(site.rows), site.rows), ())


def replayed(site: Site) -> Planted:
    return Planted(np.repeat(site.rows[::2], 2, axis=0)[: len(site.rows)], ())


def rounded(plant: Callable[[Site], Planted]) -> Callable[[Site], Planted]:
    """The same incident, with each value moved to the nearest that the column has had, if it has few."""

    def snapped(site: Site) -> Planted:
        rows, guilty = plant(site)
        known = np.unique(site.training[~np.isnan(site.training)])
        if len(known) < len(site.training) / 10:
            step, values = np.diff(known).min(), rows[:, site.column]
            inside = known[np.searchsorted((known[1:] + known[:-1]) / 2, values).clip(max=len(known) - 1)]
            outside = known[0] + np.rint((values - known[0]) / step) * step
            rows[:, site.column] = np.where((values >= known[0]) & (values <= known[-1]), inside, outside)
        return Planted(rows, guilty)

    return snapped


USUAL = {
    "a shift of 0.3 SD": in_column(lambda s: s.values + 0.3 * s.sd),
    "a scale of 1.5": in_column(lambda s: s.values * 1.5),
    "the median in 20% of rows": in_column(lambda s: np.where(s.some(0.2), np.nanmedian(s.training), s.values)),
    "half the spread": in_column(lambda s: (s.values + np.nanmean(s.training)) / 2),
    "noise of 0.5 SD": in_column(lambda s: s.values + s.random.normal(0, 0.5 * s.sd, len(s.rows))),
    "a column shuffled across rows": in_column(lambda s: s.random.permutation(s.values)),
    "two columns swapped": swapped,
    "5% of rows at +3 SD": in_column(lambda s: s.values + 3 * s.sd * s.some(0.05)),
    "20% of rows repeats of one": repeated,
}
FURTHER = {
    "a cap at the 80th percentile": in_column(lambda s: np.minimum(s.values, np.nanquantile(s.training, 0.8))),
    "rounding to half an SD": in_column(lambda s: np.rint(s.values / s.sd * 2) * s.sd / 2),
    "the wrong sign in 10% of rows": in_column(lambda s: np.where(s.some(0.1), -s.values, s.values)),
    "a value that is 24 rows stale": in_column(lambda s: np.roll(s.values, 24)),
    "every row sent twice": replayed,
    **{f"{name}, on the column's own steps": rounded(USUAL[name]) for name in list(USUAL)[:5] if "median" not in name},
}
