"""The periodic look at targets, retention and recall. It changes nothing, and requests a job only if it finds work."""

import logging
from functools import partial
from typing import TYPE_CHECKING

from monitor.config.targets import CommandConfig, MaintenanceSettings, TargetConfig
from monitor.errors import DriftmonError, InputError
from monitor.jobs import pins, retention, state_machine
from monitor.jobs.lease import identity
from monitor.store.heartbeats import MaintenanceReport, TargetCheck
from monitor.store.records import GenerationRef, LedgerState
from monitor.store.store import Store

if TYPE_CHECKING:
    from monitor.targets.base import Target

log = logging.getLogger(__name__)

_AFTER_ERROR_SECONDS = 30
_REFRESHED_SECONDS = 120  # a target that was current this recently is taken to be followed


def maintenance_due(store: Store, settings: MaintenanceSettings, state: LedgerState) -> bool:
    now, names = store.clock(), {target.name for target in settings.reproject}
    if state.pin is None or not (names or pins.expired(state, now - settings.refit.grace)):
        return False
    last = store.notes.maintenance()
    if last is None or last.pinned_at != state.pinned_at or not names <= last.targets.keys():
        return True
    every: float = settings.refit.sync_every
    just_failed = state.sync_failure and state.sync_failure.time >= last.time
    if any(check.error for check in last.targets.values()) and not just_failed:
        every = min(every, _AFTER_ERROR_SECONDS)
    return abs(now - last.time) >= every


def run_maintenance(store: Store, settings: MaintenanceSettings, state: LedgerState) -> None:
    from monitor.targets.registry import open_targets  # too heavy for the watcher, which only asks what is due

    now, refs, last = store.clock(), state.generations(state.pin), store.notes.maintenance()
    try:
        targets = open_targets(settings)
        checks = {
            target.name: _check(store, target, refs.get(target.name), _interval(config, settings.refit.sync_every))
            for target, config in zip(targets, settings.reproject, strict=True)
        }
    except InputError as error:
        log.error("cannot open the targets: %s", error)
        targets, checks = [], {config.name: TargetCheck(False, str(error)) for config in settings.reproject}
    due = tuple(name for name, check in checks.items() if check.behind or _sync_due(store, check, refs.get(name)))
    reachable = not any(check.error for check in checks.values())
    if due or (reachable and _untidy(state, retention.horizon(last, now, settings.refit))):
        store.ledger.append(
            partial(state_machine.request_sync, pin=store.pin(state), targets=due, actor=identity("runner"))
        )
    # Written after the request, so that a crash in between leaves maintenance due.
    report = MaintenanceReport(now, state.pinned_at, checks, retention.gaps(last, now, settings.refit))
    store.notes.record_maintenance(report)
    if readable := [target for target in targets if not checks[target.name].error]:
        _measure_recall(store, settings, state, readable)


def _interval(config: TargetConfig, sync_every: float) -> float | None:
    return None if isinstance(config, CommandConfig) and not config.catch_up else float(sync_every)


def _check(store: Store, target: "Target", ref: GenerationRef | None, every: float | None) -> TargetCheck:
    if ref is None:
        return TargetCheck(behind=True, every=every)
    try:
        generation, refresh = store.generations.get(ref), store.notes.refresh(target.name)
        current_at = refresh.current_at if refresh and refresh.every else None
        if current_at and abs(store.clock() - current_at) < _REFRESHED_SECONDS:
            return TargetCheck(bool(target.missed(generation)), every=every)
        behind = target.behind(generation)
        return TargetCheck(bool(behind), matched=behind is False, unknown=behind is None, every=every)
    except DriftmonError as error:
        log.warning("cannot check the target %s: %s", target.name, error)
        return TargetCheck(behind=False, error=str(error), every=every)


def _sync_due(store: Store, check: TargetCheck, ref: GenerationRef | None) -> bool:
    """A target that cannot tell whether it is behind is synced each time, unless it has only just been."""
    if not (check.unknown and check.every and ref):
        return False
    return abs(store.clock() - max(ref.time, store.notes.syncs().get(ref.key, 0))) >= check.every / 2


def _untidy(state: LedgerState, horizon: float) -> bool:
    refs = [ref for version in state.versions.values() for ref in version.generations.values()]
    superseded = any(ref.supersedes and state.swept < ref.time <= horizon for ref in refs)
    return superseded or not state.published or bool(state.sync_failure or pins.expired(state, horizon))


def _measure_recall(store: Store, settings: MaintenanceSettings, state: LedgerState, targets: list["Target"]) -> None:
    from monitor.jobs.recall import measure_recall

    last = store.notes.recall()
    if not last or last.pinned_at != state.pinned_at or abs(store.clock() - last.time) >= settings.refit.sync_every / 2:
        measure_recall(store, settings.source, state, targets)
