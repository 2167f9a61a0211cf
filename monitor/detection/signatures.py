"""Signatures of a pipeline fault in one column: a spike at one value, or a change of units."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.arrays import Array, Mask
from monitor.detection.marginals import Marginals, level_and_scatter
from monitor.detection.verdict import Fault
from monitor.wording import percent

FEWEST_VALUES = 16  # fewer show no shape
# Past any growth between two windows, and short of the 7, 12, 60 and 100 of common units.
_FAR_FROM_ONE = 5
# A window may hold one end of a season, whose level and scatter differ from the whole year's by up to this factor.
_AGREE = 4
# A value that under this share of training had is new. No subpopulation makes it common, and only a default does.
_NEW = 0.005
COMMON_SHARE = 0.05  # a value that had this share may be the usual one in another population
_MOST_EXAMINED = 50


class Risen(NamedTuple):
    value: float
    share: float
    before: float

    def describe(self, name: str) -> str:
        return f"{name} is {self.value:g} in {percent(self.share)} of rows; it was {percent(self.before)}"


def column_faults(
    names: Sequence[str], marginals: Marginals, sample: Array, moved: Sequence[int], repeats: Mask, shapes: Mask
) -> list[Fault]:
    """`repeats` marks the columns in which one value is commoner than in any training window, and `shapes` those
    of which the window shows the shape.

    A pipeline breaks some columns and leaves the others. When those moved too, the population has changed, and a
    value that training knew may well have become the usual one.
    """
    found: dict[int, tuple[Fault, float]] = {}  # each with its value's share in training, or 1 if it has no value
    examined = [column for column in moved[:_MOST_EXAMINED] if marginals.deviation[column] > 0]
    for column in examined:
        values = sample[:, column][~np.isnan(sample[:, column])].astype(np.float64)
        if len(values) >= FEWEST_VALUES:
            if fault := _rescaled(names[column], marginals, column, values):
                found[column] = fault, 1
            elif repeats[column] and (spike := _spike(names[column], marginals, column, values)):
                found[column] = spike
    # Most columns at once are a fault only if they share it: one factor, or one value.
    sizes = np.abs([fault.value for fault, _ in found.values()])
    shared = len(moved) < len(names) and sizes.max(initial=0) <= 2 * sizes.min(initial=np.inf)
    others = len(examined) - len(found) if shared or len(moved) <= max(len(names) // 2, 2) else np.inf
    return [
        fault
        for column, (fault, before) in found.items()
        if before < _NEW or (shapes[column] and others <= len(found) - (COMMON_SHARE <= before < 1))
    ]


def risen_values(values: Array, marginals: Marginals, column: int) -> list[Risen]:
    """The commonest few values, by how much their shares have risen."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    top = np.argsort(-counts)[:4]
    pairs = zip(distinct[top].tolist(), (counts[top] / counts.sum()).tolist(), strict=True)
    found = [Risen(value, share, marginals.share_of(column, value)) for value, share in pairs]
    return sorted(found, key=lambda each: each.before - each.share)


def _spike(name: str, marginals: Marginals, column: int, values: Array) -> tuple[Fault, float] | None:
    """A value that became far commoner or took over, and its share in training."""
    top, *others = risen_values(values, marginals, column)
    value, share, before = top
    # When a count or a code moves as a whole, several values rise together.
    lone = not others or others[0].share - others[0].before < share / 4
    # A flag or a setting that was nearly constant may move by a step, as a constant may.
    mode, step = marginals.common[column, 0], marginals.step[column]
    stepped = marginals.common_shares[column, 0] >= 0.9 and np.isclose(abs(value - mode), step)
    if lone and not stepped and (share >= max(0.15, 5 * before) or share >= max(0.9, before + 0.1)):
        return Fault("spike" if share < 1 else "stuck", name, top.describe(name), value), before
    return None


def _rescaled(name: str, marginals: Marginals, column: int, values: Array) -> Fault | None:
    """A change of units moves the scatter with the level. A far shift does not, and is drift."""
    if np.count_nonzero(values) < FEWEST_VALUES or not marginals.level[column]:
        return None
    level, scatter = np.divide(level_and_scatter(values), (marginals.level[column], marginals.scatter[column]))
    if not scatter or not 1 / _AGREE < level / scatter < _AGREE:
        return None
    if min(level, scatter) < _FAR_FROM_ONE and max(level, scatter) > 1 / _FAR_FROM_ONE:
        return None
    factor = float(f"{level:.3g}")
    detail = f"{name} is at {factor:g} times its scale in training, as after a change of units"
    return Fault("rescaled", name, detail, factor)
