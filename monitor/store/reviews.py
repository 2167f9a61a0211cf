"""When the newest rows were last reviewed, so that replicas and workers take turns."""

from msgspec import field

from monitor.errors import Corrupt
from monitor.storage.base import Objects
from monitor.store.envelope import seal, unseal
from monitor.store.records import LedgerRecord

_KEY = "notes/review.json"


class _Review(LedgerRecord, frozen=True):
    time: float = field(name="time")


class Reviews:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects

    def last(self) -> float | None:
        try:
            return unseal(self._objects.get(_KEY), _Review, _KEY).time
        except (FileNotFoundError, Corrupt):
            return None

    def record(self, time: float) -> None:
        self._objects.put(_KEY, seal(_Review(time)))
