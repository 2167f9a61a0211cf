"""What a model can and cannot detect."""

from typing import NamedTuple

import numpy as np

from monitor.config.detect import DetectConfig, WindowConfig
from monitor.detection.detector import signal_tolerance
from monitor.detection.signals.window_mean import WindowMean
from monitor.detection.verdict import Reading
from monitor.model.model import Model

_SHIFT = 3


class Sensitivity(NamedTuple):
    rise: float  # 0.25 means that the error must go up by 25% to exceed its limit
    blind: tuple[str, ...]  # features outside vectors that can shift by 3 SD and leave the error inside its limit


def expected_readings(model: Model, window: WindowConfig, detect: DetectConfig) -> dict[str, Reading]:
    """Each signal's baseline and limit, for a window of the configured count."""
    tolerance = signal_tolerance(model.baseline, detect)
    return {signal.name: signal.expected(window.rows, tolerance) for signal in model.baseline.signals}


def error_limit(model: Model, window: WindowConfig, detect: DetectConfig) -> Reading:
    return expected_readings(model, window, detect)["error"]


def looseness(candidate: Model, anchor: Model, window: WindowConfig, detect: DetectConfig) -> float:
    """How many times as far above its own baseline as the anchor's the candidate's loosest limit is."""
    new, old = (expected_readings(model, window, detect) for model in (candidate, anchor))
    return max(
        new[name].limit / new[name].baseline / (old[name].limit / old[name].baseline)
        for name in (signal.name for signal in anchor.baseline.signals if isinstance(signal, WindowMean))
    )


def sensitivity(model: Model, window: WindowConfig, detect: DetectConfig) -> Sensitivity:
    pca, error = model.pca, error_limit(model, window, detect)
    room, shifts = error.limit - error.baseline, _SHIFT * model.baseline.profile.deviation
    if pca.kernel:
        added = pca.errors(pca.mean + np.diag(shifts * pca.scale)) - pca.errors(pca.mean[None])
    else:
        added = shifts**2 * (1 - (pca.components**2).sum(axis=0))
    blind = np.flatnonzero(((added <= room) & (shifts > 0))[: len(model.features.numbers)])
    return Sensitivity(room / error.baseline, tuple(model.features.names[i] for i in blind))
