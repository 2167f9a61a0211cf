"""The store at a glance, for `driftmon status` and for the daemon's pages and metrics."""

from functools import lru_cache
from typing import Literal

import msgspec

from monitor.errors import Corrupt
from monitor.store.heartbeats import Heartbeat
from monitor.store.records import Claim, Entry, Gate, Job, JobKind, JobResult, Pause, Span
from monitor.store.store import Projections, Store
from monitor.store.target_status import TargetStatus, target_statuses

Phase = Literal["waiting", "holding", "requested", "running", "stalled"]


class JobStatus(msgspec.Struct, frozen=True):
    id: int
    kind: JobKind
    # `waiting` for rows; `holding` a ready candidate until `promote_at`; `requested` until a runner takes it;
    # `stalled` once its lease has lapsed.
    phase: Phase
    reason: str
    actor: str
    requested_at: float
    started_at: float | None
    candidate: str | None
    runner: str | None = None
    heartbeat_at: float | None = None
    step: str | None = None
    progress: float | None = None  # of the step, 0 to 1
    promote_at: float | None = None
    gates: tuple[Gate, ...] = ()


class VersionOrigin(msgspec.Struct, frozen=True):
    """Who made a version, and why."""

    version: str
    actor: str
    reason: str
    time: float
    gates: tuple[Gate, ...]


class StoreStatus(msgspec.Struct, frozen=True):
    version: str | None = None
    pinned_at: float | None = None
    anchor: str | None = None
    unaccepted: bool = False
    candidate: str | None = None
    job: JobStatus | None = None
    last_job: JobResult | None = None
    paused: bool = False
    pause: Pause | None = None
    projections: Projections = {}
    targets: dict[str, TargetStatus] = {}
    ignored: tuple[Span, ...] = ()
    origins: dict[str, VersionOrigin] = {}  # of the pin and of any candidate, where the ledger's state names them


def store_status(store: Store) -> StoreStatus:
    state = store.state()
    # Only a sync can run during a hold, and must not hide that the pin is about to move.
    job, pause = state.holding or state.job or state.waiting, state.paused(store.clock())
    results = [result for result in (state.last, state.sync_failure) if result]
    return StoreStatus(
        version=state.pin,
        pinned_at=state.pinned_at,
        anchor=state.anchor,
        unaccepted=state.unaccepted,
        candidate=state.candidate,
        job=job_status(store, job, waiting=job is state.waiting) if job else None,
        last_job=max(results, key=lambda result: result.time, default=None),
        paused=pause is not None,
        pause=pause,
        projections=store.projections(state.pin, state),
        targets=target_statuses(store, state),
        ignored=state.ignored,
        origins={
            version: origin
            for version, record in state.versions.items()
            if record.entry and version in (state.pin, state.candidate, job and job.candidate)
            if (origin := _recorded_origin(store, state.store_id, version, record.entry))
        },
    )


def version_origin(store: Store, version: str) -> VersionOrigin | None:
    """Searches the ledger, so it finds any version that a job made ready."""
    found = (entry for entry in store.ledger.entries() if version in entry.state.versions)
    return next((_origin(version, entry) for entry in found), None)


@lru_cache(maxsize=64)
def _recorded_origin(store: Store, store_id: str, version: str, number: int) -> VersionOrigin | None:
    """Entries never change, though a store may be made again with a new id. Damage to an old one stops nothing."""
    try:
        return _origin(version, store.ledger.entry(number))
    except Corrupt:
        return None


def _origin(version: str, entry: Entry) -> VersionOrigin:
    return VersionOrigin(version, entry.event.actor, entry.event.reason, entry.time, entry.event.gates)


def overdue(claim: Claim, beat: Heartbeat | None, now: float) -> bool:
    """A heartbeat from the future counts too, or a clock that was set back would block takeover."""
    return abs(now - (beat or claim).time) > claim.lease


def job_status(store: Store, job: Job, waiting: bool = False) -> JobStatus:
    phase: Phase = "requested" if not waiting else "waiting" if job.promote_at is None else "holding"
    found = JobStatus(
        job.id, job.spec.kind, phase, job.reason, job.actor, job.requested_at, job.started_at, job.candidate
    )
    found = msgspec.structs.replace(found, promote_at=job.promote_at if waiting else None, gates=job.gates)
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
