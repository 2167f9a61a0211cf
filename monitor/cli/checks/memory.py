"""Whether the limits in deploy/ hold a model, and the refits that will follow it."""

from monitor.config.root import Config
from monitor.model.model import Model
from monitor.model.sizing import shortfall, watcher_bytes, worker_bytes
from monitor.refit.settings import LoopSettings


def memory_advice(model: Model, config: Config, format_1: bool = False) -> list[str]:
    """What to set. A file of `format_1` has every axis in float64, and is held whole while it loads."""
    features, recipe = model.features, model.recipe
    live = LoopSettings(config.refit, config.window, config.detect).most_rows(features.width)
    rows = live * (2 if config.reproject else 1)
    watcher = watcher_bytes(features, recipe, max(rows, model.provenance.rows))
    watcher += 8 * len(model.pca.eigenvalues) * model.pca.axes.shape[1] * format_1
    needs = {"watcher": watcher, "worker": worker_bytes(features, recipe, rows, rows)}
    return [advice for role, needed in needs.items() if (advice := shortfall(role, needed))]
