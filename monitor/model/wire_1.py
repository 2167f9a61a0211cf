"""The body of an artefact of format 1, and its migration. Such a model keeps its signals, and exactly its limits."""

import msgspec
import numpy as np

from monitor.arrays import Array
from monitor.detection.baseline import Baseline
from monitor.detection.limits import ControlChart
from monitor.detection.profile import FeatureProfile
from monitor.detection.quadratic_forms import Whitening
from monitor.detection.signals.base import Signal
from monitor.detection.signals.category_mix import CategoryMix, Mix
from monitor.detection.signals.window_mean import T2, Error, Level, Residual
from monitor.model.model import Model
from monitor.model.wire import Common


class _Levels(msgspec.Struct):
    """Each array has an entry for `error`, `t2` and `residual`."""

    floor: Array
    cap: Array
    mean: Array
    swing: Array
    ladder: ControlChart


class _Damping(msgspec.Struct):
    kept: Array
    discarded: Array


class _Baseline(msgspec.Struct):
    levels: _Levels
    damping: _Damping
    course: Array
    columns: FeatureProfile
    categories: tuple[Mix, ...]
    gap_shares: Array
    gaps: ControlChart
    sample_errors: Array


class Body1(Common):
    baseline: _Baseline

    def load(self) -> Model:
        old, levels = self.baseline, self.baseline.levels
        # The format left these constants to the release that wrote it.
        whitening = Whitening(kept=old.damping.kept, discarded=old.damping.discarded, ridge=1e-3, rounding=1e-9)
        whitening = msgspec.structs.replace(whitening, band=whitening.flattest_band(self.fitted_pca(), 192, 4.0))
        signals: list[Signal] = []
        for i, kind in enumerate((Error, T2, Residual)):
            level = Level(float(levels.mean[i]), float(levels.swing[i]), levels.ladder.select(np.array([i])))
            signals.append(kind(float(levels.floor[i]), float(levels.cap[i]), (level,)))
        if old.categories:
            signals.append(CategoryMix(old.categories))
        return self.model(
            Baseline(whitening, tuple(signals), old.course, old.columns, old.gap_shares, old.gaps, old.sample_errors)
        )
