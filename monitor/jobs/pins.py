"""Pure changes to the pin, and to the versions that are retained around it."""

from msgspec.structs import replace

from monitor.store.records import Earlier, Job, LedgerState

MAX_LINEAGE = 20


def move(state: LedgerState, job: Job, version: str, now: float) -> LedgerState:
    """Pin the version that a job made ready. Only a person's choice becomes the anchor."""
    anchor, lineage = state.anchor if job.automatic else version, state.lineage
    earlier = [step.pin for step in lineage]
    if job.spec.kind == "rollback":
        # Going back never adds to the lineage, so a second rollback goes further back rather than forwards.
        if version in earlier:
            at = max(i for i, pin in enumerate(earlier) if pin == version)
            anchor, lineage = lineage[at].anchor, lineage[:at]
    elif state.pin:
        lineage = (*lineage, Earlier(state.pin, state.anchor))[-MAX_LINEAGE:]
    return replace(
        state,
        pin=version,
        pinned_at=now,
        previous=state.pin,
        anchor=anchor,
        lineage=lineage,
        candidate=None,
        needs_approval=False,
        setback=None,
        published=not state.generations(version),
    )


def release_unneeded(state: LedgerState, now: float) -> LedgerState:
    """Start the grace period of each version that nothing needs any more, and end that of any needed again."""
    needed = {state.pin, state.previous, state.candidate, *(step.pin for step in state.lineage[-1:])}
    needed.add(state.job.candidate if state.job else None)
    versions = {
        name: replace(version, released_at=None if name in needed else version.released_at or now)
        for name, version in state.versions.items()
    }
    return replace(state, versions=versions)


def expired(state: LedgerState, horizon: float) -> list[str]:
    """The versions whose grace period began before `horizon`."""
    return [name for name, kept in state.versions.items() if kept.released_at and kept.released_at <= horizon]
