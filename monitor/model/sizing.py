"""The memory that a model's processes need, beside the limits in deploy/. The terms follow `bench.speed.sizing`."""

import math

from monitor.config.model import ModelConfig
from monitor.detection.window import SAMPLE_ROWS
from monitor.pca.pca import WIDE
from monitor.schema.features import Features

MIB = 1 << 20
LIMITS = {"watcher": 512 * MIB, "worker": 2048 * MIB}
_FULL = 0.9  # of a limit
_ROOM = 1.25


def watcher_bytes(features: Features, recipe: ModelConfig, rows: int) -> int:
    """While it holds a pin, its anchor and the next pin, each fitted on so many rows, and the windows of two."""
    if recipe.kernel == "rbf":
        per_cell = 3 * 8
    elif features.width > WIDE:
        per_cell = 2 * 4 + 1  # two models in float32, and the few axes that the anchor keeps
    else:
        per_cell = 3 * (8 + 2 * _value_bytes(features))  # also the axes for scoring, and the precision matrix
    windows = 6 * SAMPLE_ROWS * features.width * _value_bytes(features)
    return 128 * MIB + windows + per_cell * _cells(features, recipe, rows)


def worker_bytes(features: Features, recipe: ModelConfig, rows: int, held: int) -> int:
    """For a fit on so many rows, with `held` in memory. The sums and the solver take eight matrices of float64."""
    return 200 * MIB + held * features.width * _value_bytes(features) + 64 * _cells(features, recipe, rows)


def shortfall(role: str, needed: int) -> str | None:
    """What to set, if the shipped limit of the `watcher` or the `worker` leaves too little room."""
    if needed <= _FULL * LIMITS[role]:
        return None
    wanted = 128 * math.ceil(_ROOM * needed / MIB / 128)
    return (
        f"The {role} needs about {needed // MIB:,} MiB, and its shipped limit is {LIMITS[role] // MIB:,}. "
        f"Set its `resources.limits.memory` to {wanted}Mi or more."
    )


def _cells(features: Features, recipe: ModelConfig, rows: int) -> int:
    """Of the axes, or of a kernel's landmarks and its maps."""
    if recipe.kernel == "rbf":
        return 2 * min(recipe.landmarks, rows) * (features.width + recipe.landmarks)
    return min(rows, features.width) * features.width


def _value_bytes(features: Features) -> int:
    return 8 if features.numbers else 4
