"""All the checks in their order, and those of the config, store, model and targets."""

import os
from collections.abc import Iterator
from pathlib import Path

from monitor.cli.checks.finding import Check, Finding, attempt
from monitor.cli.checks.memory import memory_advice
from monitor.cli.checks.source import check_source
from monitor.config.load import ConfigFile
from monitor.config.root import Config
from monitor.config.values import Location
from monitor.errors import DriftmonError
from monitor.model.model import Model
from monitor.model.upgrade import ADVICE
from monitor.store.records import LedgerState
from monitor.store.store import Store
from monitor.targets.registry import open_targets


def findings(file: ConfigFile, replicas: int | None = None) -> Iterator[Finding]:
    if not (config := (yield from attempt("config", _config(file)))):
        return
    store, state = (yield from attempt("store", _store(config.store))) or (None, LedgerState())
    model = None
    if store:
        model = yield from attempt("model", _model(config, store, state))
    else:
        yield Finding("model", "skipped", "the store cannot be read")
    yield from attempt("source", check_source(config, model, state.store_id, replicas))
    yield from attempt("targets", _targets(config, model, state))


def _config(file: ConfigFile) -> Check[Config]:
    config = file.load()
    yield Finding("config", "ok", str(file.path or "there is no config.yaml here, so the defaults apply"))
    return config


def _store(location: Location) -> Check[tuple[Store, LedgerState]]:
    store = Store(location)
    state = store.state()
    if location.is_local and not _writable(Path(location)):
        yield Finding("store", "error", f"{location} is not a folder that this user can write to")
    else:
        yield Finding("store", "ok", f"{location}{'' if state.store_id else ' is empty so far'}")
    return store, state


def _writable(folder: Path) -> bool:
    nearest = next(place for place in (folder, *folder.parents) if os.path.lexists(place))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def _model(config: Config, store: Store, state: LedgerState) -> Check[Model]:
    model = store.model(config.hold_version or store.pin(state), state)
    held = " (held by `hold_version`)" if config.hold_version else ""
    size = f"{model.features.width:,} features, k = {model.k}, fitted on {model.provenance.rows:,} rows"
    yield Finding("model", "ok", f"{model.version}{held}: {size}")
    if format_1 := store.artefact_format(str(model.version)) == 1:
        yield Finding("signals", "warning", f"{model.version} {ADVICE}")
    yield from (Finding("memory", "warning", advice) for advice in memory_advice(model, config, format_1))
    return model


def _targets(config: Config, model: Model | None, state: LedgerState) -> Check[None]:
    for target in open_targets(config):
        try:
            detail = target.check(model.features if model else None, state.store_id or None)
            yield Finding("target", "ok", f"{target.name}: {detail}")
            yield from (Finding("target", "warning", f"{target.name}: {text}") for text in target.warnings())
        except DriftmonError as error:
            yield Finding("target", "error", f"{target.name}: {error}")
