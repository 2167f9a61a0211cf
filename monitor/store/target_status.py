"""How fresh the pinned projections are, and how well they serve search, from the notes that runners leave."""

import msgspec

from monitor.config.values import ago
from monitor.store.heartbeats import MaintenanceReport, Recall, RefreshReport, TargetCheck
from monitor.store.records import GenerationRef, LedgerState
from monitor.store.store import Store


class TargetStatus(msgspec.Struct, frozen=True):
    rows: int | None  # None where the target does not count them
    rejected: int
    checked_at: float
    behind: bool  # changes are known to be waiting for a sync
    error: str | None = None
    current_at: float | None = None  # every change to the raw vectors before this time is in the projections
    interval: float | None = None  # seconds from one look for changes to the next
    recall: dict[str, Recall] = {}  # for recent `queries` and recent `documents`

    def describe(self, now: float) -> str:
        size = [] if self.rows is None else [f"{self.rows:,} rows"]
        size += [f"{self.rejected:,} could not be projected"] if self.rejected else []
        trouble = f"cannot be checked: {self.error}" if self.error else "behind" if self.behind else ""
        age = "its age is not known yet" if self.current_at is None else f"current as of {ago(self.current_at, now)}"
        recalls = [
            f"{each.value:.2f} on recent {kind} (baseline {each.baseline:.2f})" for kind, each in self.recall.items()
        ]
        recall = f"recall@10 {', '.join(recalls)}" if recalls else ""
        return "; ".join(filter(None, [", ".join(size), trouble, age, recall]))


def target_statuses(store: Store, state: LedgerState) -> dict[str, TargetStatus]:
    if not (refs := state.generations(state.pin)):
        return {}
    notes, locations = store.notes, store.projections(state.pin, state)
    report, syncs, recall = notes.maintenance(), notes.syncs(), notes.recall()
    recalls = recall.targets if recall and recall.pinned_at == state.pinned_at else {}
    found = {}
    for name, ref in refs.items():
        status = _synced(ref, syncs.get(ref.key))
        if report and (check := report.targets.get(name)):
            status = _compared(status, report, check, report.pinned_at == state.pinned_at)
        if refresh := notes.refresh(name):
            status = _refreshed(status, refresh, ref)
        rows = None if locations[name] is None and not status.rows else status.rows
        measured = {kind: each for kind, each in recalls.get(name, {}).items() if each.time >= (state.pinned_at or 0)}
        found[name] = msgspec.structs.replace(status, rows=rows, recall=measured)
    return found


def _synced(ref: GenerationRef, began: float | None) -> TargetStatus:
    return TargetStatus(ref.rows, ref.rejected, max(ref.time, began or 0), behind=False, current_at=began)


def _compared(status: TargetStatus, report: MaintenanceReport, check: TargetCheck, same_pin: bool) -> TargetStatus:
    status = msgspec.structs.replace(status, interval=check.every)
    if not same_pin or report.time <= status.checked_at:
        return status
    current_at = report.time if check.matched else status.current_at
    return msgspec.structs.replace(
        status, checked_at=report.time, behind=check.behind, error=check.error, current_at=current_at
    )


def _refreshed(status: TargetStatus, refresh: RefreshReport, ref: GenerationRef) -> TargetStatus:
    """A refresh finds less than a full comparison can, so it cannot take back what that found."""
    if refresh.every is None:
        return status
    status = msgspec.structs.replace(status, interval=refresh.every)
    if refresh.generation != ref.key:
        return status
    current_at = status.current_at if status.behind else max(status.current_at or 0, refresh.current_at or 0) or None
    status = msgspec.structs.replace(status, rows=refresh.rows, rejected=refresh.rejected, current_at=current_at)
    if refresh.time <= status.checked_at:
        return status
    return msgspec.structs.replace(
        status, checked_at=refresh.time, behind=status.behind or refresh.behind, error=refresh.error or status.error
    )
