"""When the pin may move by itself. Pure, and proof against a clock that was set back."""

from collections.abc import Iterable

from monitor.config.refit import RefitConfig
from monitor.config.targets import TargetConfig
from monitor.config.values import Duration
from monitor.refit.onset import Onset as Onset
from monitor.store.records import Job, LedgerState, Setback

DAY = 86400
# A false request is heard again after a wait that doubles, or at once if the error has risen by this factor.
FIRST_WAIT, LONGEST_WAIT = 10, 1800
MOVED = 1.25
# The longest wait before a return that failed, or was cancelled, is tried again.
RETURN_AGAIN = 600


def needs(targets: Iterable[TargetConfig]) -> tuple[str, ...]:
    return tuple(sorted(target.name for target in targets))


def obstacle(state: LedgerState, config: RefitConfig, now: float) -> str | None:
    """Why no automatic refit may be requested now, if there is a reason."""
    if state.pin is None:
        return "there is no pinned model"
    if config.mode == "manual":
        return "refit.mode is manual"
    if pause := state.paused(now):
        return f"automatic refits are paused by {pause.actor}: {pause.reason}"
    for job in state.waiting, state.job:
        if job and job.spec.kind != "sync":
            return f"job {job.id} ({job.spec.kind}) is already in hand"
    if state.needs_approval:
        return f"{state.candidate} is waiting for `driftmon promote {state.candidate}` or `driftmon cancel`"
    if state.spent and abs(now - state.spent[-1]) < config.cooldown:
        return f"the last automatic refit ended less than refit.cooldown ({Duration(config.cooldown)}) ago"
    if len(last_day(state.spent, now)) >= config.max_per_day:
        return f"the budget of {config.max_per_day} automatic refits a day (refit.max_per_day) is spent"
    return None


def may_return(state: LedgerState, config: RefitConfig, now: float) -> bool:
    """A return undoes a refit, so neither the cooldown nor the budget holds it back. A person's word does."""
    last = state.last
    failed = last.time if last and last.kind == "return" and last.outcome != "returned" else None
    if failed is not None and abs(now - failed) < min(config.cooldown, RETURN_AGAIN):
        return False
    return state.unaccepted and config.mode_for(state.imported) == "auto" and not state.paused(now)


def proposal_may_lapse(state: LedgerState, config: RefitConfig) -> bool:
    """In mode `auto` a proposal is the sensitivity gate's. It must not block refits once its change has passed."""
    return state.needs_approval and config.mode_for(state.imported) == "auto"


def wait_is_over(job: Job, now: float) -> bool:
    """Whether a holding job's change has been alerting for `refit.promote_after`."""
    assert job.alerting_since is not None and job.promote_at is not None
    return abs(now - job.alerting_since) >= job.promote_at - job.alerting_since


def last_day(times: tuple[float, ...], now: float) -> tuple[float, ...]:
    return tuple(time for time in times if abs(now - time) < DAY)


def futile(setback: Setback | None, onset: Onset, level: float, now: float) -> str | None:
    """Why this request would only end as the last one did, if it would."""
    if setback is None:
        return None
    if setback.margin and setback.level:
        same_streak = all(offset < setback.offsets.get(partition, 0) for partition, offset in onset.offsets.items())
        if same_streak and setback.level / setback.margin < level < setback.level * setback.margin:
            return "no better axes were found at this level of error; `driftmon accept` counts it as normal"
    if setback.false_starts:
        risen = setback.level is not None and level > setback.level * MOVED
        wait = min(FIRST_WAIT * 2 ** min(setback.false_starts - 1, 10), LONGEST_WAIT)
        if not risen and abs(now - setback.time) < wait:
            return f"the last request came to nothing, so the next is heard {Duration(wait)} after it"
    return None
