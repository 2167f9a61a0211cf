"""The store at a glance, for `driftmon status` and for the daemon's pages and metrics."""

from typing import Literal

import msgspec

from monitor.store.heartbeats import Heartbeat, MaintenanceReport
from monitor.store.records import Claim, Job, JobKind, JobResult, LedgerState, Pause
from monitor.store.store import Projections, Store

Phase = Literal["waiting", "requested", "running", "stalled"]


class JobStatus(msgspec.Struct, frozen=True):
    id: int
    kind: JobKind
    phase: Phase  # `waiting` for rows; `requested` until a runner takes it; `stalled` once its lease has lapsed
    reason: str
    actor: str
    requested_at: float
    started_at: float | None
    candidate: str | None
    runner: str | None = None
    heartbeat_at: float | None = None
    step: str | None = None
    progress: float | None = None  # of the step, 0 to 1


class TargetStatus(msgspec.Struct, frozen=True):
    rows: int
    rejected: int
    checked_at: float
    behind: bool
    error: str | None = None


class StoreStatus(msgspec.Struct, frozen=True):
    version: str | None = None
    pinned_at: float | None = None
    anchor: str | None = None
    candidate: str | None = None
    job: JobStatus | None = None
    last_job: JobResult | None = None
    paused: bool = False
    pause: Pause | None = None
    projections: Projections = {}
    targets: dict[str, TargetStatus] = {}


def store_status(store: Store) -> StoreStatus:
    state = store.state()
    job, pause = state.job or state.waiting, state.paused(store.clock())
    results = [result for result in (state.last, state.sync_failure) if result]
    return StoreStatus(
        version=state.pin,
        pinned_at=state.pinned_at,
        anchor=state.anchor,
        candidate=state.candidate,
        job=job_status(store, job, waiting=state.job is None) if job else None,
        last_job=max(results, key=lambda result: result.time, default=None),
        paused=pause is not None,
        pause=pause,
        projections=store.projections(state.pin, state),
        targets=_targets(state, store.notes.survey()) if state.generations(state.pin) else {},
    )


def overdue(claim: Claim, beat: Heartbeat | None, now: float) -> bool:
    """A heartbeat from the future counts too, or a clock that was set back would block takeover."""
    return abs(now - (beat or claim).time) > claim.lease


def job_status(store: Store, job: Job, waiting: bool = False) -> JobStatus:
    phase: Phase = "waiting" if waiting else "requested"
    found = JobStatus(
        job.id, job.order.kind, phase, job.reason, job.actor, job.requested_at, job.started_at, job.candidate
    )
    if job.claim is None:
        return found
    beat = store.notes.heartbeat(job.claim.epoch)
    return msgspec.structs.replace(
        found,
        phase="stalled" if overdue(job.claim, beat, store.clock()) else "running",
        runner=job.claim.runner,
        heartbeat_at=(beat or job.claim).time,
        step=beat.step if beat else None,
        progress=beat.progress if beat else None,
    )


def _targets(state: LedgerState, survey: MaintenanceReport | None) -> dict[str, TargetStatus]:
    found = {}
    for name, ref in state.generations(state.pin).items():
        if survey and survey.time > ref.time and (check := survey.targets.get(name)):
            found[name] = TargetStatus(ref.rows, ref.rejected, survey.time, check.behind, check.error)
        else:
            found[name] = TargetStatus(ref.rows, ref.rejected, ref.time, behind=False)
    return found
