"""What a watcher asks of the store. Any number of replicas may call these again and again."""

from typing import Literal, NamedTuple

from msgspec.structs import replace

from monitor.config.refit import RefitConfig
from monitor.config.root import Config
from monitor.detection.verdict import Verdict
from monitor.jobs import state_machine
from monitor.jobs.lease import identity, vacant
from monitor.jobs.maintenance import maintenance_due
from monitor.refit.onset import Onset
from monitor.refit.policy import DAY, futile, may_return, obstacle, proposal_may_lapse, wait_is_over
from monitor.refit.settings import LoopSettings
from monitor.store.ledger import Change, Slot
from monitor.store.records import JobSpec, LedgerState
from monitor.store.store import Store

# A review is due after a window's span, within these bounds in seconds.
SOONEST_REVIEW, LATEST_REVIEW = 2, 60


class Alert(NamedTuple):
    """A lasting change that a watcher has seen."""

    version: str
    state: Literal["drifted", "shifted"]
    onset: Onset
    level: float  # the error of the last window
    description: str  # of what moved

    @classmethod
    def of(cls, version: str, verdict: Verdict, onset: Onset | None) -> "Alert | None":
        """None where there is nothing to refit for. One segment's change is no reason to move everyone's axes."""
        error = None if verdict.in_segments_only else verdict.readings.get("error")
        if (verdict.state == "drifted" or verdict.state == "shifted") and onset and error:
            return cls(version, verdict.state, onset, error.value, verdict.describe())
        return None


def request_refit(store: Store, config: RefitConfig, needs: tuple[str, ...], alert: Alert) -> str:
    """Says what was done, or why not. `needs` names the targets that the runner must know."""
    parent, state, onset, level, description = alert

    def refusal(found: LedgerState, now: float) -> str | None:
        if state not in config.triggers:
            return f"refit.triggers does not list {state}"
        if found.pin != parent:
            return f"{parent} is no longer pinned"
        return obstacle(found, config, now) or futile(found.setback, onset, level, now)

    why_not = refusal(store.state(), store.clock())

    def request(found: LedgerState, slot: Slot) -> Change | None:
        nonlocal why_not
        if why_not := refusal(found, slot.now):
            return None
        spec = JobSpec("refit", state, since=onset.time, offsets=onset.offsets, level=level, needs=needs)
        return state_machine.request(found, slot, spec, identity("watcher"), f"{parent} has {state}: {description}")

    entry = None if why_not else store.ledger.append(request)
    return f"requested a refit as job {entry.number}" if entry else f"no refit requested: {why_not}"


def request_scheduled(store: Store, config: RefitConfig, needs: tuple[str, ...], due: float) -> str:
    """Ask for the refit that the schedule names for the time `due`. Says what was done, or why not."""
    why_not: str | None = None

    def request(found: LedgerState, slot: Slot) -> Change | None:
        nonlocal why_not
        answered = due <= found.scheduled < due + DAY
        if why_not := "it has been requested already" if answered else obstacle(found, config, slot.now):
            return None
        spec, reason = JobSpec("refit", "schedule", needs=needs), f"refit.schedule is {config.schedule}"
        return state_machine.request(replace(found, scheduled=due), slot, spec, identity("watcher"), reason)

    entry = store.ledger.append(request)
    return f"requested the scheduled refit as job {entry.number}" if entry else f"no scheduled refit: {why_not}"


def review_due(store: Store, settings: LoopSettings, state: LedgerState, news_at: float | None) -> bool:
    """`news_at` is when rows last gave reason to look. Without one since the last review, the next comes later."""
    now, job = store.clock(), state.holding
    if not (job or may_return(state, settings.refit, now) or proposal_may_lapse(state, settings.refit)):
        return False
    last = store.reviews.last()
    if last is None or (job and job.promote_at and last < job.promote_at <= now):
        return True
    soon = (news_at is not None and news_at > last) or (job and wait_is_over(job, now))
    every = min(max(settings.window.seconds, SOONEST_REVIEW), LATEST_REVIEW) if soon else LATEST_REVIEW
    return abs(now - last) >= every


def work_due(store: Store, config: Config, news_at: float | None = None) -> bool:
    """Whether a runner that started now would find anything to do. `news_at` is as for `review_due`."""
    state = store.state()
    if state.job:
        return vacant(store, state.job)
    if state.waiting and not state.holding:
        return True
    settings = LoopSettings(config.refit, config.window, config.detect)
    return review_due(store, settings, state, news_at) or maintenance_due(store, config, state)
