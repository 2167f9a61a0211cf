"""Small objects that change too often for the ledger. A damaged one is just absent, which is always safe.

Each field's `name` is its stored key, and never changes.
"""

from typing import TypeVar

from msgspec import field

from monitor.errors import Corrupt
from monitor.storage.base import Objects
from monitor.store.envelope import digest, seal, unseal
from monitor.store.records import LedgerRecord

_T = TypeVar("_T")
Gap = tuple[float, float]

_MAINTENANCE = "notes/survey.json"
_BEATS = "notes/heartbeats/"
_TOUCHED = "notes/probes/touched"
_SYNCS = "notes/syncs.json"
_RECALL = "notes/recall.json"


class Heartbeat(LedgerRecord, frozen=True):
    time: float = field(name="time")
    count: int = field(name="count")  # shows life whatever the clocks say
    step: str = field(name="step")
    progress: float | None = field(name="progress")


class TargetCheck(LedgerRecord, frozen=True):
    behind: bool = field(name="behind")
    error: str | None = field(name="error", default=None)
    matched: bool = field(name="matched", default=False)  # it was shown to lack nothing
    unknown: bool = field(name="unknown", default=False)  # only a sync can tell
    every: float | None = field(name="every", default=None)  # seconds to its next full comparison, if it has one


class MaintenanceReport(LedgerRecord, frozen=True):
    """The last full comparison of the targets with their raw vectors."""

    time: float = field(name="time")  # when it began
    pinned_at: float | None = field(name="pinned_at")  # of the pin that was looked at
    targets: dict[str, TargetCheck] = field(name="targets")
    gaps: tuple[Gap, ...] = field(name="gaps")  # recent stretches of time without maintenance, the oldest first


class RefreshReport(LedgerRecord, frozen=True):
    """The last refresh of one target."""

    time: float = field(name="time")  # when it ended
    runner: str | None = field(name="runner")  # that will make the next; None once it has stopped
    generation: str = field(name="generation")  # the key of the record that it looked at
    every: float | None = field(name="every")  # None if the raw data offers nothing to follow
    current_at: float | None = field(name="current_at")  # the start of the last one that left nothing behind
    behind: bool = field(name="behind")
    rows: int = field(name="rows")
    rejected: int = field(name="rejected")
    error: str | None = field(name="error", default=None)


class Recall(LedgerRecord, frozen=True):
    """Recall@10 of one kind of query in one target."""

    value: float = field(name="value")
    baseline: float = field(name="baseline")  # what it is expected to be
    time: float = field(name="time")
    baseline_rows: int = field(name="baseline_rows")  # in the sample that the baseline was measured on


class RecallReport(LedgerRecord, frozen=True):
    time: float = field(name="time")
    pinned_at: float | None = field(name="pinned_at")  # of the pin that was measured
    anchor: str | None = field(name="anchor")  # the baselines last as long as it does
    targets: dict[str, dict[str, Recall]] = field(name="targets")  # by target, then by kind of query


def _beat_key(epoch: int) -> str:
    # One for each claim, so that a runner that wakes late cannot overwrite its successor's.
    return f"{_BEATS}{epoch:010}.json"


def _refresh_key(target: str) -> str:
    return f"notes/refreshes/{digest(target.encode())[:16]}.json"


class Notes:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects

    def heartbeat(self, epoch: int) -> Heartbeat | None:
        return self._read(_beat_key(epoch), Heartbeat)

    def beat(self, epoch: int, heartbeat: Heartbeat) -> None:
        self._objects.put(_beat_key(epoch), seal(heartbeat))

    def forget_heartbeats(self, before: int) -> None:
        self._objects.delete([item.key for item in self._objects.list(_BEATS) if item.key < _beat_key(before)])

    def maintenance(self) -> MaintenanceReport | None:
        return self._read(_MAINTENANCE, MaintenanceReport)

    def record_maintenance(self, report: MaintenanceReport) -> None:
        self._objects.put(_MAINTENANCE, seal(report))

    def refresh(self, target: str) -> RefreshReport | None:
        return self._read(_refresh_key(target), RefreshReport)

    def record_refresh(self, target: str, report: RefreshReport) -> None:
        self._objects.put(_refresh_key(target), seal(report))

    def syncs(self) -> dict[str, float]:
        """By the key of a generation's record, when the last sync that gave that generation began."""
        return self._read(_SYNCS, dict[str, float]) or {}

    def record_syncs(self, began: dict[str, float]) -> None:
        self._objects.put(_SYNCS, seal(began))

    def recall(self) -> RecallReport | None:
        return self._read(_RECALL, RecallReport)

    def record_recall(self, report: RecallReport) -> None:
        self._objects.put(_RECALL, seal(report))

    def touch(self) -> None:
        """A write that means nothing, to learn whether the store takes one. An empty file would fit on a full disk."""
        self._objects.put(_TOUCHED, b"\n")

    def _read(self, key: str, kind: type[_T]) -> _T | None:
        try:
            return unseal(self._objects.get(key), kind, key)
        except (FileNotFoundError, Corrupt):
            return None
