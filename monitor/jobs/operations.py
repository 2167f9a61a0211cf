"""What a person may do to the state, as pure changes. Each becomes one ledger entry."""

from typing import NamedTuple

from msgspec.structs import replace

from monitor.config.values import Duration
from monitor.errors import Refused
from monitor.jobs import pins, state_machine
from monitor.store.ledger import Change, Slot
from monitor.store.records import Event, Job, JobSpec, LedgerState, Pause, RetainedVersion, Span

# The state is repeated in every entry. Past this many spans the two oldest become one, which ignores more.
MAX_IGNORED = 50


class Author(NamedTuple):
    actor: str
    reason: str


class Busy(Refused):
    """Another person's job is in progress."""

    def __init__(self, job: Job) -> None:
        super().__init__(
            f"job {job.id} ({job.spec.kind} by {job.actor}: {job.reason}) is in progress; "
            "wait for it, or end it with `driftmon cancel`"
        )
        self.job = job


def submit(state: LedgerState, slot: Slot, spec: JobSpec, by: Author, record: RetainedVersion | None = None) -> Change:
    """Start a person's job, in place of automatic ones. `record` describes the version that it is to pin."""
    if state.job and not state.job.automatic and (spec.kind != "rollback" or state.job.spec == spec):
        raise Busy(state.job)
    if spec.version and spec.version == state.pin:
        raise Refused(f"{spec.version} is pinned already")
    if spec.kind == "sync" and state.job and state.job.spec.kind in ("refit", "return"):
        raise Busy(state.job)
    displaced = [state.job] if spec.kind == "sync" else [state.job, state.waiting]
    ended, state = state_machine.cancel_jobs(
        state, slot, displaced, f"superseded by {by.actor}'s {spec.kind} (job {slot.number})"
    )
    job = state_machine.new_job(state, slot, spec, *by)
    if record and spec.kind == "fit":
        record = replace(record, entry=slot.number)
    versions = {spec.version: record, **state.versions} if spec.version and record else state.versions
    told = replace(state_machine.event("requested", job, spec.kind), ended=ended)
    return told, pins.release_unneeded(replace(state, job=job, versions=versions), slot.now)


def rollback(
    state: LedgerState, slot: Slot, spec: JobSpec, by: Author, record: RetainedVersion, seconds: float
) -> Change:
    """A rollback displaces any job, and starts a pause, or the same drift would undo it."""
    told, state = submit(state, slot, spec, by, record)
    if state.pause is None or state.pause.until < slot.now + seconds:
        state = replace(state, pause=Pause(slot.now + seconds, by.actor, f"rollback: {by.reason}"))
    return told, state


def accept_pin(state: LedgerState, slot: Slot, version: str, by: Author) -> Change | None:
    """Make the pinned version the anchor. A return or an automatic refit in progress rests on the old one, and ends."""
    if state.pin != version:
        raise Refused(f"the pin has just moved to {state.pin}; look at `driftmon status` first")
    if state.anchor == version:
        return None
    ended, state = state_machine.cancel_jobs(state, slot, _moving(state), f"{by.actor} accepted {version}")
    told = Event("accepted", *by, f"{version} is the anchor in place of {state.anchor}", version, ended=ended)
    return told, pins.release_unneeded(pins.set_anchor(state, version), slot.now)


def cancel(state: LedgerState, slot: Slot, by: Author) -> Change:
    """End the current jobs, or else discard the candidate."""
    jobs = [job for job in (state.job, state.waiting) if job]
    if not (jobs or state.candidate):
        raise Refused("there is no job to cancel and no candidate to discard")
    ended, after = state_machine.cancel_jobs(state, slot, jobs, f"cancelled by {by.actor}: {by.reason}")
    if any(job.automatic_refit for job in jobs):
        after = state_machine.spend(after, slot.now)  # or the watcher would ask again at once
    if ended and not (state.candidate and all(job.spec.trigger == "routine" for job in jobs)):
        detail = " and ".join(f"job {job.id} ({job.spec.kind})" for job in jobs) + " cancelled"
        return Event("cancelled", *by, detail, ended[-1].version, ended[-1].job, ended=ended), after
    after = replace(state_machine.spend(state, slot.now) if state.needs_approval else state, needs_approval=False)
    told = Event("discarded", *by, f"the candidate {state.candidate} is discarded", state.candidate)
    return told, pins.release_unneeded(replace(after, candidate=None), slot.now)


def pause(state: LedgerState, slot: Slot, seconds: float, by: Author) -> Change:
    """Keep the pin from moving by itself, and end any refit or return under way. Catching up goes on."""
    ended, state = state_machine.cancel_jobs(state, slot, _moving(state), f"paused by {by.actor}: {by.reason}")
    standing = state.paused(slot.now)
    if standing and standing.until > slot.now + seconds:
        left = Duration(standing.until - slot.now)
        detail = f"{standing.actor}'s pause has {left} left, and stands; `driftmon resume` ends it"
        return Event("paused", *by, detail, state.pin, ended=ended), state
    told = Event("paused", *by, f"automatic refits are paused for {Duration(seconds)}", state.pin, ended=ended)
    return told, replace(state, pause=Pause(slot.now + seconds, *by))


def resume(state: LedgerState, slot: Slot, by: Author) -> Change | None:
    if not state.paused(slot.now):
        return None
    return Event("resumed", *by, "automatic refits may run again", state.pin), replace(state, pause=None)


def ignore(state: LedgerState, slot: Slot, span: Span, by: Author, detail: str) -> Change:
    """Keep a span out of every later fit, and drop whatever has learnt from it and is not pinned yet."""
    tainted = {each.version for each in state.reusable if each.learnt.overlaps(span)}

    def has_read(job: Job) -> bool:
        begun = job.spec.kind in ("refit", "accept") and job.started_at is not None
        return begun and (job.candidate in tainted or state_machine.learnt(job, slot.now).overlaps(span))

    jobs = [job for job in (state.job, state.waiting) if job and has_read(job)]
    ended, state = state_machine.cancel_jobs(state, slot, jobs, f"it read rows that {by.actor} has now ignored")
    if state.needs_approval and state.candidate in tainted:
        detail += f"; the candidate {state.candidate} learnt from them, and is discarded"
        state = replace(state, candidate=None, needs_approval=False)
    if state.pin in tainted:
        detail += f"; {state.pin} may have learnt from them, and `driftmon rollback` returns to {state.anchor}"
    reusable = tuple(each for each in state.reusable if each.version not in tainted)
    state = replace(state, reusable=reusable, ignored=_merged([*state.ignored, span]))
    return Event("ignored", *by, detail, state.pin, ended=ended), pins.release_unneeded(state, slot.now)


def unignore(state: LedgerState, slot: Slot, span: Span, by: Author, detail: str) -> Change:
    """Let fits read a span again. What `ignore` dropped stays dropped."""
    if not any(span.overlaps(each) for each in state.ignored):
        raise Refused("no rows in that time are ignored; `driftmon status` lists the spans that are")
    left = tuple(part for each in state.ignored for part in _outside(each, span))
    if len(left) > MAX_IGNORED:
        raise Refused(f"that would divide a span, and the store keeps only {MAX_IGNORED}; undo a whole one first")
    return Event("unignored", *by, detail, state.pin), replace(state, ignored=left)


def _outside(span: Span, cut: Span) -> list[Span]:
    """Times are shown to the second, so a shorter remainder is not meant."""
    if not span.overlaps(cut):
        return [span]
    parts = Span(span.since, cut.since), Span(cut.until, span.until)
    return [part for part in parts if part.until - part.since >= 1]


def _moving(state: LedgerState) -> list[Job]:
    """The jobs that would move the pin by themselves."""
    return [job for job in (state.job, state.waiting) if job and job.automatic and job.spec.kind != "sync"]


def _merged(spans: list[Span]) -> tuple[Span, ...]:
    merged: list[Span] = []
    for span in sorted(spans, key=lambda span: span.since):
        if merged and span.since <= merged[-1].until:
            span = Span(merged[-1].since, max(merged.pop().until, span.until))
        merged.append(span)
    if len(merged) > MAX_IGNORED:
        merged[:2] = [Span(merged[0].since, merged[1].until)]
    return tuple(merged)
