"""Pure changes to the pin, and to the versions that are retained around it."""

from msgspec.structs import replace

from monitor.store.records import Earlier, Job, LedgerState

MAX_LINEAGE = 20


def move(state: LedgerState, job: Job, version: str, now: float) -> LedgerState:
    """Pin the version that a job made ready. Only a person's choice becomes the anchor."""
    anchor, lineage = state.anchor if job.automatic else version, state.lineage
    earlier, returning = [step.pin for step in lineage], returns(state, job)
    if job.spec.kind == "rollback" or returning:
        # Going back never adds to the lineage, so a second rollback goes further back rather than forwards.
        if version in earlier:
            at = max(i for i, pin in enumerate(earlier) if pin == version)
            anchor, lineage = version if version == state.anchor else lineage[at].anchor, lineage[:at]
    elif state.pin and state.pin != version:
        lineage = (*lineage, Earlier(state.pin, state.anchor))[-MAX_LINEAGE:]
    on_schedule = job.spec.trigger == "schedule" and job.alerting_since is None and not returning
    same_projections = state.pin is not None and state.projected_as(version) == state.projected_as(state.pin)
    return replace(
        set_anchor(state, anchor),
        pin=version,
        pinned_at=state.pinned_at if version == state.pin else now,
        previous=state.previous if version == state.pin else state.pin,
        lineage=lineage,
        candidate=state.candidate if returning and not state.needs_approval else None,
        needs_approval=False,
        setback=None,
        refreshed=on_schedule and (state.refreshed or not state.unaccepted),
        published=state.published if same_projections else not state.generations(version),
    )


def returns(state: LedgerState, job: Job) -> bool:
    """Whether the job takes the pin back to the anchor by itself."""
    return job.automatic and job.candidate == state.anchor


def set_anchor(state: LedgerState, version: str | None) -> LedgerState:
    """Automatic versions have limits that derive from one anchor's, and are not used again under another."""
    return state if version == state.anchor else replace(state, anchor=version, reusable=())


def rollback_target(state: LedgerState) -> str | None:
    """Where `rollback` goes when it is given no version."""
    return state.anchor if state.unaccepted else state.lineage[-1].pin if state.lineage else None


def release_unneeded(state: LedgerState, now: float) -> LedgerState:
    """Start the grace period of each version that nothing needs any more, and end that of any needed again."""
    candidates = [state.candidate, *(job.candidate for job in (state.job, state.waiting) if job)]
    wanted = [state.pin, state.anchor, state.previous, rollback_target(state), *candidates]
    needed = {name for version in wanted if version for name in (version, state.projected_as(version))}
    versions = {
        name: replace(version, released_at=None if name in needed else version.released_at or now)
        for name, version in state.versions.items()
    }
    return replace(state, versions=versions)


def expired(state: LedgerState, horizon: float) -> list[str]:
    """The versions whose grace period began before `horizon`."""
    return [name for name, kept in state.versions.items() if kept.released_at and kept.released_at <= horizon]
