"""Data-quality checks: invalid rows, and features that are missing, stuck or wild. All are relative to training."""

from collections.abc import Iterator

import numpy as np

from monitor.detection.baseline import Baseline
from monitor.detection.limits import at_size
from monitor.detection.profile import UNIT_FACTOR
from monitor.detection.shares import few_rows
from monitor.detection.verdict import Fault
from monitor.detection.window import Window
from monitor.schema.features import Features

_MOST_FAULTS = 50
# Stuck: one value for this many times the longest run in training, and for this many rows at least. Were runs
# geometric, one so long would take the fourth power of the training rows to come.
_STUCK_FACTOR = 4
_STUCK_ROWS = 16
# Rescaled in part: this share of a feature's values is wild, which is four times what a fit leaves out as outliers.
_WILD_SHARE = 0.02


class DataQualityChecks:
    def __init__(self, baseline: Baseline, features: Features, rate: float) -> None:
        self._profile, self._names = baseline.profile, (*features.names, *features.categories)
        self._required = np.array([name not in features.optional for name in self._names])
        self._usual_gaps = usual = baseline.gap_shares
        self._sizes = baseline.gaps.sizes
        far_above = np.minimum(2 * usual + 0.1, (1 + usual) / 2)
        self._gap_limits = np.maximum(baseline.gaps.upper(rate / len(usual)) ** 2, far_above)
        self._stuck_after = np.maximum(_STUCK_FACTOR * baseline.profile.longest_run, _STUCK_ROWS)

    def faults(self, window: Window, changed: bool) -> tuple[Fault, ...]:
        """`changed` says that a signal is over its limit, as it is after any change of units."""
        found = [*self._gaps(window), *self._stuck(window), *(self._rescaled(window) if changed else ())]
        return tuple(found[:_MOST_FAULTS])

    def _gaps(self, window: Window) -> Iterator[Fault]:
        if not (window.problems or window.missing.any() or window.missing_categories.any()):
            return
        limits = at_size(self._sizes, self._gap_limits, window.rows)
        invalid = 1 - window.scored / window.rows
        if invalid > max(limits[-1], few_rows(window.rows)) or not window.scored:
            reason, feature = min(window.problems, key=lambda problem: (-window.problems[problem], str(problem)))
            cause = reason.replace("_", " ") + (f" in {feature}" if feature else "")
            yield Fault("invalid", feature, f"{invalid:.0%} of rows are invalid, most often: {cause}", invalid)
        if window.scored:
            shares = np.concatenate([window.missing, window.missing_categories]) / window.scored * self._required
            for i in np.flatnonzero(shares > np.maximum(limits[:-1], few_rows(window.scored)))[:_MOST_FAULTS]:
                detail = f"is missing in {shares[i]:.0%} of rows ({self._usual_gaps[i]:.0%} in training)"
                yield Fault("missing", self._names[i], f"{self._names[i]} {detail}", float(shares[i]))

    def _stuck(self, window: Window) -> Iterator[Fault]:
        for i in np.flatnonzero((window.low == window.high) & (window.present >= self._stuck_after))[:_MOST_FAULTS]:
            detail = f"{self._names[i]} is stuck at {window.low[i]:g} for {window.present[i]:.0f} rows"
            yield Fault("stuck", self._names[i], detail, float(window.low[i]))

    def _rescaled(self, window: Window) -> Iterator[Fault]:
        """A change of units moves the spread with the level. A far shift does not, and is drift."""
        usual, spread = self._profile.deviation, window.deviation
        grown, shrunk = spread > 4 * usual, (spread < usual / 4) & (spread > 0)
        suspects = np.flatnonzero((grown | shrunk) & (2 * window.present > window.scored))
        if not len(suspects):
            return
        pca = window.statistics.pca
        values = pca.fill(window.sample[0].values)[:, suspects]
        scaled = (values - pca.mean[suspects]) / pca.scale[suspects]
        typical = np.nanmedian(np.abs(window.sample[0].values[:, suspects]), axis=0)
        smallest, largest = self._profile.smallest[suspects], self._profile.largest[suspects]
        up, down = typical > UNIT_FACTOR * largest, typical < smallest / UNIT_FACTOR
        # A feature that has gone idle at zero is in no new unit.
        down &= typical > spread[suspects] * pca.scale[suspects] / 100
        whole = (up & grown[suspects]) | (down & shrunk[suspects])
        wild = self._profile.wild(scaled, suspects).mean(axis=0)
        off = np.flatnonzero(whole | (grown[suspects] & (wild > max(_WILD_SHARE, few_rows(len(scaled)))) & (wild < 1)))
        # When most features move at once, the world has changed rather than a unit.
        if len(off) <= max(len(usual) // 2, 1):
            for i, all_of_it, share in zip(suspects[off], whole[off], wild[off], strict=True):
                factor = float(f"{spread[i] / max(usual[i], 1e-30):.3g}")
                changed = f"is at {factor:g} times its scale in training, as after a change of units"
                mixed = f"is far outside its range in {share:.0%} of rows, as with a sentinel or mixed units"
                yield Fault("rescaled", self._names[i], f"{self._names[i]} {changed if all_of_it else mixed}", factor)
