"""The life of a job, as pure changes from one state to the next. Each becomes one ledger entry.

A runner's changes begin with `held`, which is the fence: they apply only while its claim is the present one.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from monitor.config.values import Duration
from monitor.errors import Refused
from monitor.jobs import pins
from monitor.refit.policy import LONGEST_WAIT, last_day
from monitor.store.ledger import Change, Slot
from monitor.store.records import (
    Claim,
    Event,
    Gate,
    GenerationRef,
    Job,
    JobResult,
    JobSpec,
    LedgerState,
    Outcome,
    RetainedVersion,
    Reusable,
    Setback,
    Span,
)

MAX_ATTEMPTS = 5
MAX_REUSABLE = 8
MAX_TEXT = 2000


class LeaseLost(Refused):
    """The job was cancelled, or another runner took it over."""


def held(state: LedgerState, epoch: int) -> Job:
    job = state.job
    if job is None or job.claim is None or job.claim.epoch != epoch or job.parent != state.pin:
        raise LeaseLost("the job was cancelled, or another runner took it over")
    return job


def new_job(state: LedgerState, slot: Slot, spec: JobSpec, actor: str, reason: str) -> Job:
    return Job(slot.number, spec, actor, _text(reason), slot.now, state.pin, spec.version)


def event(name: str, job: Job, detail: str = "", routine: bool = False) -> Event:
    routine = routine or job.spec.trigger == "routine"
    return Event(name, job.actor, job.reason, detail, job.candidate or job.parent, job.id, routine)


def request(state: LedgerState, slot: Slot, spec: JobSpec, actor: str, reason: str) -> Change:
    """An automatic refit begins by waiting for its rows."""
    job = new_job(state, slot, spec, actor, reason)
    return event("requested", job, "refit"), replace(state, waiting=job)


def request_return(
    state: LedgerState, slot: Slot, seen: LedgerState, spec: JobSpec, record: RetainedVersion, actor: str, reason: str
) -> Change | None:
    """Begin the return to the anchor, in place of any refit that waits, unless a person has acted meanwhile."""
    if state.job or not spec.version or (state.pin, state.anchor, state.pause) != (seen.pin, seen.anchor, seen.pause):
        return None
    ended, state = cancel_jobs(state, slot, [state.waiting], f"the pin returns to {spec.version} (job {slot.number})")
    job = new_job(state, slot, spec, actor, reason)
    after = replace(state, job=job, versions={spec.version: record, **state.versions})
    return replace(event("requested", job, "return"), ended=ended), pins.release_unneeded(after, slot.now)


def withdraw(state: LedgerState, slot: Slot, seen: LedgerState, actor: str) -> Change | None:
    """Discard an automatic refit's proposal, whose change has passed."""
    if not state.needs_approval or (state.pin, state.candidate) != (seen.pin, seen.candidate):
        return None
    detail = f"the candidate {state.candidate} is discarded"
    told = Event("discarded", actor, f"{state.pin} fits the newest rows again", detail, state.candidate)
    return told, pins.release_unneeded(replace(state, candidate=None, needs_approval=False), slot.now)


def request_sync(state: LedgerState, slot: Slot, pin: str, targets: tuple[str, ...], actor: str) -> Change | None:
    if state.job or state.pin != pin:
        return None
    reason = f"catching up {', '.join(targets)}" if targets else "retention and views"
    job = new_job(state, slot, JobSpec("sync", "routine", targets=targets), actor, reason)
    return event("requested", job, "sync"), replace(state, job=job)


def claim(state: LedgerState, slot: Slot, seen: Job, runner: str, lease: float) -> Change | None:
    """Take a job, if it is still exactly as it was seen: waiting, requested, or under a lease that had lapsed."""
    if state.job is None and state.waiting == seen:
        state = replace(state, job=seen, waiting=None)
    if state.job != seen:
        return None
    if seen.attempts >= MAX_ATTEMPTS:
        why = f"its runner died {seen.attempts} times; if it ran out of memory, give it more or lower refit.max_rows"
        return end(state, slot, seen, "failed", why)
    taken = Claim(slot.number, runner, slot.now, lease)
    job = replace(seen, claim=taken, started_at=seen.started_at or slot.now, attempts=seen.attempts + 1)
    if seen.claim:
        return event("taken_over", job, f"by {runner}, from {seen.claim.runner}"), replace(state, job=job)
    return event("claimed", job, f"by {runner}", routine=True), replace(state, job=job)


def release(state: LedgerState, slot: Slot, epoch: int) -> Change:
    job = held(state, epoch)
    freed = replace(job, claim=None, attempts=job.attempts - 1)
    return event("released", job, "its runner was asked to stop"), replace(state, job=freed)


def defer(state: LedgerState, slot: Slot, epoch: int, offsets: dict[int, int]) -> Change:
    """Wait for rows again, from later offsets. This spends no budget."""
    job = held(state, epoch)
    spec = replace(job.spec, offsets=offsets, deferrals=job.spec.deferrals + 1)
    waiting = replace(job, spec=spec, claim=None, started_at=None, attempts=0)
    return event("deferred", job, "waiting for the data to settle"), replace(state, job=None, waiting=waiting)


def stage(
    state: LedgerState,
    slot: Slot,
    epoch: int,
    version: str,
    record: RetainedVersion,
    gates: tuple[Gate, ...],
    new: bool = True,
    alerting_since: float | None = None,
) -> Change:
    """Name a job's candidate. From here on a successor resumes with it, rather than fitting again."""
    job = replace(held(state, epoch), candidate=version, gates=gates, attempts=1, alerting_since=alerting_since)
    record = replace(record, entry=slot.number) if new else state.versions.get(version, record)
    staged = replace(state, job=job, versions={**state.versions, version: record})
    if new and job.automatic:
        made = Reusable(version, learnt(job, slot.now))
        staged = replace(staged, reusable=(*state.reusable, made)[-MAX_REUSABLE:])
    told = event("fitted", job) if new else event("reused", job, f"{version} fits these rows, so no version is made")
    return replace(told, gates=gates), pins.release_unneeded(staged, slot.now)


def learnt(job: Job, now: float) -> Span:
    """The record times from which a job that has read its rows by `now` may have learnt."""
    return Span(job.spec.since or 0, job.spec.until or now)


def hold(state: LedgerState, slot: Slot, epoch: int, seconds: float) -> Change:
    """Give the claim up, and keep the candidate ready until its change has been alerting for so many seconds."""
    job = held(state, epoch)
    assert job.alerting_since is not None
    # A drift pages by itself. A shift only warns, and the schedule says nothing, so for those the hold is the page.
    since = job.alerting_since if job.spec.trigger == "drifted" else slot.now
    holding = replace(job, claim=None, attempts=0, alerting_since=since, promote_at=since + seconds)
    left = Duration(max(since + seconds - slot.now, 0))
    detail = f"{job.candidate} is ready, and is pinned in {left} if the change lasts"
    return event("holding", job, detail), replace(state, job=None, waiting=holding)


def built(state: LedgerState, slot: Slot, epoch: int, version: str, target: str, ref: GenerationRef) -> Change:
    job = held(state, epoch)
    owner = state.projected_as(version)
    record = replace(state.versions[owner], generations={**state.generations(owner), target: ref})
    detail = f"{target}: {ref.rows:,} rows" + (f", {ref.rejected:,} rejected" if ref.rejected else "")
    published = state.published and not (state.pin and owner == state.projected_as(state.pin))
    after = replace(state, versions={**state.versions, owner: record}, published=published)
    return event("built", job, detail), after


def retire(state: LedgerState, slot: Slot, epoch: int, horizon: float) -> Change | None:
    """Drop versions from the state. Only after this may their projections be deleted."""
    job, names = held(state, epoch), pins.expired(state, horizon)
    if not names:
        return None
    versions = {name: record for name, record in state.versions.items() if name not in names}
    return event("retired", job, ", ".join(names)), replace(state, versions=versions, published=False)


def synced(state: LedgerState, slot: Slot, epoch: int, horizon: float) -> Change:
    tidy = replace(state, published=True, swept=horizon, sync_failure=None)
    return end(tidy, slot, held(state, epoch), "synced", f"the targets match {state.pin}")


def finish(state: LedgerState, slot: Slot, epoch: int, targets: tuple[str, ...], approved: bool) -> Change:
    """The one commit point: pin the candidate, or leave it for a person, with just the generations that were synced."""
    job = held(state, epoch)
    version = job.candidate or ""
    owner = state.projected_as(version)
    record = replace(state.versions[owner], generations={name: state.generations(owner)[name] for name in targets})
    state = replace(state, versions={**state.versions, owner: record})
    if state.pin and not (approved and job.spec.promote):
        state = replace(state, candidate=version, needs_approval=job.automatic)
        why = "".join(f", but {gate.detail}" for gate in job.gates if gate.result == "failed")
        return end(state, slot, job, "proposed", f"{version} is ready{why}; `driftmon promote {version}` pins it")
    told, state = end(pins.move(state, job, version, slot.now), slot, job, *_pinning(state, job))
    # Views need a lease too. Requesting that here means that no crash can leave them on the old version.
    follow_up = None if state.published else request_sync(state, slot, version, (), job.actor)
    return told, follow_up[1] if follow_up else state


def _pinning(state: LedgerState, job: Job) -> tuple[Outcome, str]:
    detail = f"{job.candidate} is pinned" + (f" in place of {state.pin}" if state.pin else "")
    if job.spec.kind == "accept" and job.candidate == state.pin:
        return "accepted", f"{state.pin} finds those rows normal already, and is the anchor"
    if job.spec.kind == "accept":
        return "accepted", f"{detail}, with the same axes and projections, and limits that take those rows in"
    if pins.returns(state, job):
        return "returned", f"{detail}: {job.reason if job.spec.kind == 'return' else 'it fits the newest rows again'}"
    return "rolled_back" if job.spec.kind == "rollback" else "promoted", detail


def give_up(
    state: LedgerState,
    slot: Slot,
    epoch: int,
    outcome: Outcome,
    detail: str,
    gates: tuple[Gate, ...] = (),
    setback: Setback | None = None,
) -> Change:
    job = held(state, epoch)
    if setback and job.spec.trigger in ("drifted", "shifted"):
        state = replace(state, setback=setback)
    return end(state, slot, replace(job, gates=gates or job.gates), outcome, detail)


def stop_waiting(state: LedgerState, slot: Slot, seen: Job, outcome: Outcome, detail: str) -> Change | None:
    return end(state, slot, seen, outcome, detail) if state.waiting == seen else None


def cancel_jobs(
    state: LedgerState, slot: Slot, jobs: Iterable[Job | None], why: str
) -> tuple[tuple[JobResult, ...], LedgerState]:
    ended: tuple[JobResult, ...] = ()
    for job in filter(None, jobs):
        told, state = end(state, slot, job, "cancelled", why)
        ended += told.ended
    return ended, state


def end(state: LedgerState, slot: Slot, job: Job, outcome: Outcome, detail: str) -> Change:
    """Every job leaves the state through here, so each reaches a recorded outcome."""
    detail = _text(detail)
    result = JobResult(job.id, job.spec.kind, outcome, detail, slot.now, job.candidate or job.parent, job.gates)
    state = replace(state, waiting=None) if state.waiting == job else replace(state, job=None)
    if job.spec.trigger != "routine":
        state = replace(state, last=result)
    elif outcome == "failed":
        state = replace(state, sync_failure=result)
    if job.automatic_refit:
        state = _account(state, job, outcome, slot.now)
    told = event(outcome, job, detail)
    told = replace(told, gates=job.gates, ended=(result,), routine=told.routine and outcome != "failed")
    return told, pins.release_unneeded(state, slot.now)


def _account(state: LedgerState, job: Job, outcome: Outcome, now: float) -> LedgerState:
    """A refit that got past `persistent` spends budget. One that did not only delays the next request."""
    on_drift = job.spec.trigger != "schedule"
    if outcome in ("cancelled", "returned") or not (on_drift or job.candidate):
        return state
    if job.candidate or outcome == "rejected" or job.attempts >= MAX_ATTEMPTS:
        return spend(state, now)
    before = state.setback or Setback(now)
    recent = before.false_starts if abs(now - before.time) < 4 * LONGEST_WAIT else 0
    level = max(job.spec.level or 0, (before.level or 0) if recent else 0)
    return replace(state, setback=Setback(now, recent + 1, level, offsets=before.offsets))


def _text(text: str) -> str:
    """A message may quote a file name that is not valid text."""
    return text[:MAX_TEXT].encode(errors="replace").decode()


def spend(state: LedgerState, now: float) -> LedgerState:
    return replace(state, spent=(*last_day(state.spent, now), now))
