"""The periodic look at targets and retention. It changes nothing, and writes to the ledger only if it finds work."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from monitor.config.root import Config
from monitor.errors import DriftmonError
from monitor.jobs import pins, transitions
from monitor.jobs.lease import identity
from monitor.store.notes import Check, Survey
from monitor.store.records import GenerationRef, State
from monitor.store.store import Store

if TYPE_CHECKING:
    from monitor.jobs.targets.base import Target

log = logging.getLogger(__name__)

_AFTER_ERROR_SECONDS = 30


def survey_due(store: Store, config: Config, state: State) -> bool:
    now, names = store.clock(), {target.name for target in config.reproject}
    if state.pin is None or not (names or pins.expired(state, now - config.refit.grace)):
        return False
    last = store.notes.survey()
    if last is None or last.pinned_at != state.pinned_at or not names <= last.targets.keys():
        return True
    every: float = config.refit.sync_every
    if any(check.error for check in last.targets.values()):
        every = min(every, _AFTER_ERROR_SECONDS)
    return abs(now - last.time) >= every


def survey(store: Store, config: Config, state: State, targets: Sequence["Target"]) -> None:
    now, refs = store.clock(), state.generations(state.pin)
    checks = {target.name: _check(store, target, refs.get(target.name)) for target in targets}
    behind = tuple(name for name, check in checks.items() if check.behind)
    reachable = not any(check.error for check in checks.values())
    if behind or (reachable and _untidy(state, now - config.refit.grace)):
        store.ledger.append(partial(transitions.upkeep, pin=store.pin(state), targets=behind, actor=identity()))
    # Written last, so that a crash in between leaves the survey due.
    store.notes.record(Survey(now, state.pinned_at, checks))


def _check(store: Store, target: "Target", ref: GenerationRef | None) -> Check:
    try:
        return Check(behind=ref is None or target.behind(store.generations.get(ref)))
    except DriftmonError as error:
        log.warning("cannot check the target %s: %s", target.name, error)
        return Check(behind=False, error=str(error))


def _untidy(state: State, horizon: float) -> bool:
    refs = [ref for version in state.versions.values() for ref in version.generations.values()]
    superseded = any(ref.supersedes and state.swept < ref.time <= horizon for ref in refs)
    return superseded or not state.published or bool(state.sync_failure or pins.expired(state, horizon))
