"""Generation records. File lists can be long, so each is an immutable object that the ledger names."""

from collections.abc import Collection

from msgspec import field

from monitor.errors import Corrupt
from monitor.storage.base import Objects
from monitor.store.envelope import digest, seal, unseal
from monitor.store.generation import Generation
from monitor.store.records import GenerationRef, LedgerRecord

_PREFIX = "generations/"


class _Stored(LedgerRecord, frozen=True):
    generation: Generation = field(name="generation")
    time: float = field(name="time")
    replaces: str | None = field(name="replaces")  # the earlier snapshot of the same version and target


def _key(epoch: int, data: bytes) -> str:
    return f"{_PREFIX}{epoch:010}-{digest(data)[:16]}.json"


class Generations:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects

    def add(self, generation: Generation, replaces: GenerationRef | None, epoch: int, now: float) -> GenerationRef:
        data = seal(_Stored(generation, now, replaces.key if replaces else None))
        key = _key(epoch, data)
        self._objects.put(key, data)
        return GenerationRef(key, now, generation.rows, generation.rejected, replaces is not None)

    def get(self, ref: GenerationRef) -> Generation:
        try:
            return self._read(ref.key).generation
        except FileNotFoundError:
            raise Corrupt(f"{self._objects.url(ref.key)} is missing, though the ledger names it") from None

    def retained(self, ref: GenerationRef, horizon: float) -> dict[str, Generation]:
        """By key: the generation, and those before it that were superseded after `horizon`."""
        found = {ref.key: self.get(ref)}
        stored = self._read(ref.key)
        while (key := stored.replaces) and stored.time > horizon:
            try:
                stored = self._read(key)
            except FileNotFoundError:  # removed under a shorter grace period
                break
            found[key] = stored.generation
        return found

    def sweep(self, keep: Collection[str], epoch: int) -> None:
        """Delete the records of earlier claims only, so that a runner that wakes late harms no successor."""
        keys = [item.key for item in self._objects.list(_PREFIX)]
        self._objects.delete([key for key in keys if key < f"{_PREFIX}{epoch:010}" and key not in keep])

    def _read(self, key: str) -> _Stored:
        data, place = self._objects.get(key), self._objects.url(key)
        stored = unseal(data, _Stored, place)
        if not key.endswith(f"-{digest(data)[:16]}.json"):
            raise Corrupt(f"{place} is damaged: it is not the record that was written under this name")
        return stored
