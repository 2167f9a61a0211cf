"""What a model can and cannot detect."""

from typing import NamedTuple

import numpy as np

from monitor.config.detect import DetectConfig, WindowConfig
from monitor.detection.detector import signal_rate
from monitor.detection.limits import at_size
from monitor.model.model import Model

_SHIFT = 3


class Sensitivity(NamedTuple):
    rise: float  # 0.25 means that the error must go up by 25% to exceed its limit
    blind: tuple[str, ...]  # features outside vectors that can shift by 3 SD and leave the error inside its limit


def sensitivity(model: Model, window: WindowConfig, detect: DetectConfig) -> Sensitivity:
    pca, baseline = model.pca, model.baseline
    levels = baseline.levels
    limits = levels.limits(signal_rate(baseline, detect), detect.min_rise)
    room = float(at_size(levels.ladder.sizes, limits, window.rows)[0] - levels.mean[0])
    shifts = _SHIFT * baseline.columns.deviation
    if pca.kernel:
        added = pca.errors(pca.mean + np.diag(shifts * pca.scale)) - pca.errors(pca.mean[None])
    else:
        added = shifts**2 * (1 - (pca.components**2).sum(axis=0))
    blind = np.flatnonzero(((added <= room) & (shifts > 0))[: len(model.features.numbers)])
    return Sensitivity(room / float(levels.mean[0]), tuple(model.features.names[i] for i in blind))
