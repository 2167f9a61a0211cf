"""What a watcher asks of the store. Any number of replicas may call these again and again."""

from typing import Literal

from msgspec.structs import replace

from monitor.config.root import Config
from monitor.jobs import state_machine
from monitor.jobs.lease import identity, vacant
from monitor.jobs.maintenance import maintenance_due
from monitor.refit.onset import Onset
from monitor.refit.policy import DAY, futile, needs, obstacle
from monitor.store.ledger import Change, Slot
from monitor.store.records import JobSpec, LedgerState
from monitor.store.store import Store


def request_refit(
    store: Store, config: Config, parent: str, state: Literal["drifted", "shifted"], onset: Onset, level: float
) -> str:
    """Ask for a refit of `parent`, whose windows have error `level`. Says what was done, or why not."""

    def refusal(found: LedgerState, now: float) -> str | None:
        if state not in config.refit.triggers:
            return f"refit.triggers does not list {state}"
        if found.pin != parent:
            return f"{parent} is no longer pinned"
        return obstacle(found, config.refit, now) or futile(found.setback, onset, level, now)

    why_not = refusal(store.state(), store.clock())

    def request(found: LedgerState, slot: Slot) -> Change | None:
        nonlocal why_not
        if why_not := refusal(found, slot.now):
            return None
        spec = JobSpec("refit", state, since=onset.time, offsets=onset.offsets, level=level, needs=needs(config))
        return state_machine.request(
            found, slot, spec, identity("watcher"), f"{parent} has {state}, with error {level:.4g}"
        )

    entry = None if why_not else store.ledger.append(request)
    return f"requested a refit as job {entry.number}" if entry else f"no refit requested: {why_not}"


def request_scheduled(store: Store, config: Config, due: float) -> str:
    """Ask for the refit that the schedule names for the time `due`. Says what was done, or why not."""
    why_not: str | None = None

    def request(found: LedgerState, slot: Slot) -> Change | None:
        nonlocal why_not
        answered = due <= found.scheduled < due + DAY
        if why_not := "it has been requested already" if answered else obstacle(found, config.refit, slot.now):
            return None
        spec, reason = JobSpec("refit", "schedule", needs=needs(config)), f"refit.schedule is {config.refit.schedule}"
        return state_machine.request(replace(found, scheduled=due), slot, spec, identity("watcher"), reason)

    entry = store.ledger.append(request)
    return f"requested the scheduled refit as job {entry.number}" if entry else f"no scheduled refit: {why_not}"


def work_due(store: Store, config: Config) -> bool:
    """Whether a runner that started now would find anything to do."""
    state = store.state()
    if state.job:
        return vacant(store, state.job)
    return state.waiting is not None or maintenance_due(store, config, state)
