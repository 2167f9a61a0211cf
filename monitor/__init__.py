"""driftmon's Python API. Names load on first use, so that the command line starts quickly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from monitor.errors import DriftmonError
    from monitor.model.fit import fit
    from monitor.model.importers import from_arrays, from_sklearn
    from monitor.model.model import Model
    from monitor.pca.n_components import ScoreTarget
    from monitor.store.reader import follow, load, read_model

__all__ = [
    "DriftmonError",
    "Model",
    "ScoreTarget",
    "fit",
    "follow",
    "from_arrays",
    "from_sklearn",
    "load",
    "read_model",
]

_MODULES = {
    "DriftmonError": "errors",
    "Model": "model.model",
    "ScoreTarget": "pca.n_components",
    "fit": "model.fit",
    "follow": "store.reader",
    "from_arrays": "model.importers",
    "from_sklearn": "model.importers",
    "load": "store.reader",
    "read_model": "store.reader",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'monitor' has no attribute {name!r}")
    return getattr(import_module(f"monitor.{_MODULES[name]}"), name)
