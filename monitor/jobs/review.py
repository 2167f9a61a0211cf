"""The periodic look at the newest rows, while an automatic refit is holding or unaccepted.

It returns the pin to the anchor, ends a hold whose change has passed, and lets one go on whose wait is over.
"""

from collections.abc import Sequence
from functools import partial

from monitor.detection.verdict import Verdict
from monitor.jobs import state_machine
from monitor.jobs.lease import identity
from monitor.refit.policy import may_return, proposal_may_lapse, wait_is_over
from monitor.refit.readback import Readback
from monitor.refit.review import anchor_fits, changed, hides_a_fault, judge_each, newest_windows
from monitor.refit.settings import LoopSettings
from monitor.store.ledger import Transition
from monitor.store.records import Job, JobSpec, LedgerState, Outcome
from monitor.store.store import Store


def review(
    store: Store, settings: LoopSettings, state: LedgerState, readback: Readback, needs: tuple[str, ...]
) -> Job | None:
    """Returns the holding job, if it is to be promoted now."""
    now, pin, job = store.clock(), store.model(store.pin(state), state), state.holding
    if not (windows := newest_windows(readback, pin.features, settings, now)):
        return None

    def under(version: str) -> list[Verdict]:
        return judge_each(store.model(version, state), windows, settings.detect)

    pinned, triggers = judge_each(pin, windows, settings.detect), settings.refit.triggers
    anchored = under(state.anchor) if state.anchor and may_return(state, settings.refit, now) else None
    if anchored and anchor_fits(anchored, pinned, triggers, state.refreshed):
        _request_return(store, state, needs, f"{state.anchor} fits the newest rows again: {anchored[-1].describe()}")
    elif anchored and hides_a_fault(anchored, pinned):
        reason = f"{state.anchor} finds a fault that {state.pin} does not: {anchored[-1].describe()}"
        _request_return(store, state, needs, reason)
    elif job and job.candidate:
        if not any(changed(verdict, job.spec.trigger) for verdict in pinned):
            store.ledger.append(_end(job, "dismissed", f"the change has passed, so {state.pin} stays", pinned))
        elif wait_is_over(job, now) and not any(verdict.finding == "broken" for verdict in anchored or ()):
            return job if _still_called_for(store, job, pinned, under(job.candidate)) else None
    elif proposal_may_lapse(state, settings.refit) and all(verdict.finding == "healthy" for verdict in pinned):
        store.ledger.append(partial(state_machine.withdraw, seen=state, actor=identity("runner")))
    return None


def _request_return(store: Store, state: LedgerState, needs: tuple[str, ...], reason: str) -> None:
    assert state.anchor
    spec, record = JobSpec("return", "recovered", state.anchor, needs=needs), store.describe(state.anchor, state)
    request = partial(state_machine.request_return, seen=state, spec=spec, record=record, actor=identity("runner"))
    store.ledger.append(partial(request, reason=reason))


def _still_called_for(store: Store, job: Job, pinned: Sequence[Verdict], candidate: Sequence[Verdict]) -> bool:
    """Ends a job that no longer is. Windows that disagree leave it holding until the next review."""
    broken = [verdict.finding == "broken" for verdict in pinned]
    misfit = [changed(verdict, job.spec.trigger) for verdict in candidate]
    if all(broken):
        store.ledger.append(_end(job, "rejected", "the rows broke during the wait", pinned))
    elif all(misfit):
        store.ledger.append(_end(job, "rejected", f"the data changed again, and left {job.candidate}", candidate))
    return changed(pinned[-1], job.spec.trigger) and not any(broken) and not misfit[-1]


def _end(job: Job, outcome: Outcome, why: str, verdicts: Sequence[Verdict]) -> Transition:
    return partial(state_machine.stop_waiting, seen=job, outcome=outcome, detail=f"{why}: {verdicts[-1].describe()}")
