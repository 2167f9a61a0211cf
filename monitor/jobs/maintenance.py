"""The periodic look at targets and retention. It changes nothing, and writes to the ledger only if it finds work."""

import logging
from functools import partial
from typing import TYPE_CHECKING

from monitor.config.root import Config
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


def maintenance_due(store: Store, config: Config, state: LedgerState) -> bool:
    now, names = store.clock(), {target.name for target in config.reproject}
    if state.pin is None or not (names or pins.expired(state, now - config.refit.grace)):
        return False
    last = store.notes.maintenance()
    if last is None or last.pinned_at != state.pinned_at or not names <= last.targets.keys():
        return True
    every: float = config.refit.sync_every
    just_failed = state.sync_failure and state.sync_failure.time >= last.time
    if any(check.error for check in last.targets.values()) and not just_failed:
        every = min(every, _AFTER_ERROR_SECONDS)
    return abs(now - last.time) >= every


def run_maintenance(store: Store, config: Config, state: LedgerState) -> None:
    from monitor.targets.registry import open_targets  # too heavy for the watcher, which only asks what is due

    now, refs, last = store.clock(), state.generations(state.pin), store.notes.maintenance()
    try:
        checks = {target.name: _check(store, target, refs.get(target.name)) for target in open_targets(config)}
    except InputError as error:
        log.error("cannot open the targets: %s", error)
        checks = {target.name: TargetCheck(behind=False, error=str(error)) for target in config.reproject}
    behind = tuple(name for name, check in checks.items() if check.behind)
    reachable = not any(check.error for check in checks.values())
    if behind or (reachable and _untidy(state, retention.horizon(last, now, config.refit))):
        store.ledger.append(
            partial(state_machine.upkeep, pin=store.pin(state), targets=behind, actor=identity("runner"))
        )
    # Written last, so that a crash in between leaves maintenance due.
    store.notes.record_maintenance(
        MaintenanceReport(now, state.pinned_at, checks, retention.gaps(last, now, config.refit))
    )


def _check(store: Store, target: "Target", ref: GenerationRef | None) -> TargetCheck:
    try:
        return TargetCheck(behind=ref is None or bool(target.behind(store.generations.get(ref))))
    except DriftmonError as error:
        log.warning("cannot check the target %s: %s", target.name, error)
        return TargetCheck(behind=False, error=str(error))


def _untidy(state: LedgerState, horizon: float) -> bool:
    refs = [ref for version in state.versions.values() for ref in version.generations.values()]
    superseded = any(ref.supersedes and state.swept < ref.time <= horizon for ref in refs)
    return superseded or not state.published or bool(state.sync_failure or pins.expired(state, horizon))
