"""What `fit` reports about a model."""

from typing import Any

import msgspec

from monitor.config.detect import DetectConfig, WindowConfig
from monitor.model.model import Model
from monitor.model.sensitivity import sensitivity


def summary(model: Model, window: WindowConfig, detect: DetectConfig) -> dict[str, Any]:
    """Plain values, ready for JSON. The variances and ratios have an entry for each kept component."""
    reach = sensitivity(model, window, detect)
    return {
        "version": model.version,
        "features": list(model.features.names),
        "categories": list(model.features.categories),
        "left_out": model.provenance.left_out,
        "rows": model.provenance.rows,
        "k": model.k,
        "explained_variance": model.explained_variance.tolist(),
        "explained_variance_ratio": model.explained_variance_ratio.tolist(),
        "components": model.components.tolist(),
        "smallest_rise": reach.rise,
        "blind_features": list(reach.blind),
        "recipe": msgspec.to_builtins(model.recipe),
        "provenance": msgspec.to_builtins(model.provenance),
        "warnings": list(model.warnings),
    }
