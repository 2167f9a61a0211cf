"""When an automatic refit may be requested. Pure, and proof against a clock that was set back."""

from monitor.config.refit import RefitConfig
from monitor.config.root import Config
from monitor.config.values import Duration
from monitor.refit.onset import Onset as Onset
from monitor.store.records import LedgerState, Setback

DAY = 86400
# A false request is heard again after a wait that doubles, or at once if the error has risen by this factor.
FIRST_WAIT, LONGEST_WAIT = 10, 1800
MOVED = 1.25


def needs(config: Config) -> tuple[str, ...]:
    return tuple(sorted(target.name for target in config.reproject))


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


def last_day(times: tuple[float, ...], now: float) -> tuple[float, ...]:
    return tuple(time for time in times if abs(now - time) < DAY)


def futile(setback: Setback | None, onset: Onset, level: float, now: float) -> str | None:
    """Why this request would only end as the last one did, if it would."""
    if setback is None:
        return None
    if setback.margin and setback.level:
        same_streak = all(offset < setback.offsets.get(partition, 0) for partition, offset in onset.offsets.items())
        if same_streak and setback.level / setback.margin < level < setback.level * setback.margin:
            return "no better axes were found at this level of error; `driftmon refit` accepts it as normal"
    if setback.false_starts:
        risen = setback.level is not None and level > setback.level * MOVED
        wait = min(FIRST_WAIT * 2 ** min(setback.false_starts - 1, 10), LONGEST_WAIT)
        if not risen and abs(now - setback.time) < wait:
            return f"the last request came to nothing, so the next is heard {Duration(wait)} after it"
    return None
