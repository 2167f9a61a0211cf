"""driftmon's Python API. Names load on first use, so that the command line starts quickly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from monitor.errors import DriftmonError, Unavailable
    from monitor.model.fit import fit
    from monitor.model.importers import from_arrays, from_sklearn
    from monitor.model.model import Model
    from monitor.pca.n_components import ScoreTarget
    from monitor.store.generation import Generation
    from monitor.store.reader import follow, load, read_model
    from monitor.targets.base import Fence, Target
    from monitor.targets.project import project_vectors

__all__ = [
    "DriftmonError",
    "Fence",
    "Generation",
    "Model",
    "ScoreTarget",
    "Target",
    "Unavailable",
    "fit",
    "follow",
    "from_arrays",
    "from_sklearn",
    "load",
    "project_vectors",
    "read_model",
]

_MODULES = {
    "DriftmonError": "errors",
    "Fence": "targets.base",
    "Generation": "store.generation",
    "Model": "model.model",
    "ScoreTarget": "pca.n_components",
    "Target": "targets.base",
    "Unavailable": "errors",
    "fit": "model.fit",
    "follow": "store.reader",
    "from_arrays": "model.importers",
    "from_sklearn": "model.importers",
    "load": "store.reader",
    "project_vectors": "targets.project",
    "read_model": "store.reader",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'monitor' has no attribute {name!r}")
    return getattr(import_module(f"monitor.{_MODULES[name]}"), name)
