"""Small objects that change too often for the ledger. A damaged one is just absent, which is always safe."""

from typing import TypeVar

from monitor.errors import Corrupt
from monitor.storage.base import Objects
from monitor.store.envelope import seal, unseal
from monitor.store.records import LedgerRecord

_T = TypeVar("_T")
Gap = tuple[float, float]

_SURVEY = "notes/survey.json"
_BEATS = "notes/heartbeats/"
_TOUCHED = "notes/probes/touched"


class Heartbeat(LedgerRecord, frozen=True):
    time: float
    count: int  # shows life whatever the clocks say
    step: str
    progress: float | None


class TargetCheck(LedgerRecord, frozen=True):
    behind: bool
    error: str | None = None


class MaintenanceReport(LedgerRecord, frozen=True):
    """The last look at whether the targets have changed."""

    time: float
    pinned_at: float | None  # of the pin that was looked at
    targets: dict[str, TargetCheck]
    gaps: tuple[Gap, ...]  # recent stretches of time in which no survey was made, the oldest first


def _beat_key(epoch: int) -> str:
    # One for each claim, so that a runner that wakes late cannot overwrite its successor's.
    return f"{_BEATS}{epoch:010}.json"


class Notes:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects

    def heartbeat(self, epoch: int) -> Heartbeat | None:
        return self._read(_beat_key(epoch), Heartbeat)

    def beat(self, epoch: int, heartbeat: Heartbeat) -> None:
        self._objects.put(_beat_key(epoch), seal(heartbeat))

    def forget_heartbeats(self, before: int) -> None:
        self._objects.delete([item.key for item in self._objects.list(_BEATS) if item.key < _beat_key(before)])

    def survey(self) -> MaintenanceReport | None:
        return self._read(_SURVEY, MaintenanceReport)

    def record(self, survey: MaintenanceReport) -> None:
        self._objects.put(_SURVEY, seal(survey))

    def touch(self) -> None:
        """A write that means nothing, to learn whether the store takes one. An empty file would fit on a full disk."""
        self._objects.put(_TOUCHED, b"\n")

    def _read(self, key: str, kind: type[_T]) -> _T | None:
        try:
            return unseal(self._objects.get(key), kind, key)
        except (FileNotFoundError, Corrupt):
            return None
