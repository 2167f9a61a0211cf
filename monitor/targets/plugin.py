"""Targets of the kinds that other packages provide, through the entry point `driftmon.targets`."""

import inspect
import json
import logging
from collections.abc import Callable
from importlib.metadata import entry_points
from typing import Any

from monitor.config.targets import PLUGIN_GROUP, PluginConfig
from monitor.errors import DriftmonError, InputError
from monitor.targets.base import Target

log = logging.getLogger(__name__)


def open_plugin(config: PluginConfig) -> Target:
    where, options = f"target {config.name!r}", json.loads(config.options.reveal())
    entry = next(iter(entry_points(group=PLUGIN_GROUP, name=config.plugin)), None)
    if entry is None:
        raise InputError(f"{where}: no installed package provides the kind {config.plugin!r}")
    try:
        kind = entry.load()
    except Exception as error:
        raise InputError(f"{where}: {entry.value} cannot be loaded: {error}") from None
    if not (isinstance(kind, type) and issubclass(kind, Target)):
        raise InputError(f"{where}: {entry.value} is not a subclass of monitor.Target")
    signature = inspect.signature(kind)
    try:
        signature.bind(**options)
    except TypeError as error:
        raise InputError(
            f"{where}: {error}; the keys of {config.plugin} are: {', '.join(signature.parameters)}"
        ) from None
    target: Target = _guarded(kind, where, InputError)(**options)
    target.name, target.metric = config.name, config.metric
    for name, _ in inspect.getmembers(Target, inspect.isfunction):
        setattr(target, name, _guarded(getattr(target, name), where, DriftmonError))
    return target


def _guarded(call: Callable[..., Any], where: str, failure: type[DriftmonError]) -> Callable[..., Any]:
    """A plug-in's own error fails its job, and not the runner. Only the log has its text, which may be secret."""

    def guarded(*arguments: Any, **options: Any) -> Any:
        try:
            return call(*arguments, **options)
        except DriftmonError:
            raise
        except Exception as error:
            log.exception("%s failed in %s", where, call.__name__)
            raise failure(f"{where}: its plug-in raised {type(error).__name__}; see the log") from None

    return guarded
