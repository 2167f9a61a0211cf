"""The folder or bucket that all replicas share. Nothing here imports numpy until a model is read."""

import dataclasses
import re
import secrets
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from monitor.errors import Corrupt, InputError, Unavailable
from monitor.model import upgrade
from monitor.storage.base import Objects
from monitor.storage.open import open_objects
from monitor.store.envelope import digest
from monitor.store.generations import Generations
from monitor.store.heartbeats import Notes
from monitor.store.ledger import MAX_RACES, Ledger
from monitor.store.records import Event, JobResult, LedgerState, RetainedVersion
from monitor.store.reviews import Reviews

if TYPE_CHECKING:
    from monitor.model.model import Model

Projections = dict[str, list[str] | str | None]

_MODEL = re.compile(r"models/v([1-9]\d{0,8})\.model")
_RACERS = 4


def _model_key(version: str) -> str:
    key = f"models/{version}.model"
    if not _MODEL.fullmatch(key):
        raise InputError(f"{version!r} is not a version; expected one such as v3")
    return key


class Store:
    """Safe to share between threads. Reading never creates a store."""

    def __init__(self, location: str, clock: Callable[[], float] = time.time, objects: Objects | None = None) -> None:
        self.location = location
        self.clock = clock
        self._objects = objects or open_objects(location)
        self.ledger = Ledger(self._objects, clock)
        self.generations = Generations(self._objects)
        self.notes = Notes(self._objects)
        self.reviews = Reviews(self._objects)
        self._projections: tuple[object, Projections] = (None, {})

    def state(self) -> LedgerState:
        head = self.ledger.head()
        return head.state if head else LedgerState()

    def result(self, job: int, since: int) -> JobResult | None:
        """How a job ended, if it has in the entries from number `since` on."""
        ended = (result for entry in self.ledger.entries(since) for result in entry.event.ended)
        return next((result for result in ended if result.job == job), None)

    def model(self, version: str, state: LedgerState | None = None) -> "Model":
        """The model, with the projections that `state` (by default the newest) names for it."""
        from monitor.model.artefact import loads

        state = state or self.state()
        data = self._artefact(version, state)
        try:
            model = loads(data)
            if version in state.versions and digest(data) != state.versions[version].sha256:
                raise Corrupt("it is not the model that the ledger recorded")
        except Corrupt as error:
            raise Corrupt(f"{self._objects.url(_model_key(version))}: {error}") from None
        return dataclasses.replace(model, version=version, projections=self.projections(version, state))

    def projections(self, version: str | None, state: LedgerState) -> Projections:
        refs = state.generations(version)
        cached_refs, found = self._projections
        if cached_refs != refs:
            found = {name: self.generations.get(ref).location for name, ref in refs.items()}
            self._projections = refs, found
        return {name: list(place) if isinstance(place, list) else place for name, place in found.items()}

    def add_version(self, model: "Model") -> str:
        """Store a model under the next number. Models are never deleted, so no number is used twice."""
        from monitor.model.artefact import dumps

        data = dumps(model)
        first = max(self._numbers(), default=0) + 1
        for number in range(first, first + MAX_RACES):
            key = _model_key(f"v{number}")
            if self._objects.create(key, data) or self._objects.get(key) == data:
                return f"v{number}"
        raise Unavailable(f"other writers were first to {MAX_RACES} version numbers in a row")

    def describe(self, version: str, state: LedgerState) -> RetainedVersion:
        """The state's record of a version, or a new one if it has none."""
        if version in state.versions:
            return state.versions[version]
        provenance = self.model(version, state).provenance
        while provenance.parent and provenance.parent not in state.versions:
            provenance = self.model(provenance.parent, state).provenance
        imported = state.versions[provenance.parent].imported if provenance.parent else provenance.origin == "import"
        return RetainedVersion(digest(self._artefact(version, state)), imported)

    def artefact_format(self, version: str) -> int | None:
        """The format in which its signals were fitted, without reading the model. None where that is no artefact."""
        # `accept` writes the newest format, but only widens the signals of the version before.
        record = self.state().versions.get(version)
        try:
            while record and record.entry:
                made = self.ledger.entry(record.entry).state
                if not (made.job and made.job.spec.kind == "accept" and made.pin):
                    break
                version, record = made.pin, made.versions[made.pin]
            with self._objects.open(_model_key(version)) as file:
                head = file.read(upgrade.HEAD)
        except (FileNotFoundError, Corrupt):
            return None
        return upgrade.format_of(head) if head.startswith(upgrade.SIGNATURE) else None

    def start_from(self, other: "Store", version: str) -> None:
        """Begin an empty store with a copy of another's version as its pin and anchor, and no projections."""
        state = other.state()
        data = other._artefact(version, state)
        self._objects.put(_model_key(version), data)
        record = RetainedVersion(digest(data), other.describe(version, state).imported)
        pinned = LedgerState(pin=version, pinned_at=self.clock(), anchor=version, versions={version: record})
        self.ledger.append(lambda *_: (Event("promoted", "", f"copied from {other.location}"), pinned))

    def verify(self) -> None:
        """Refuse a store without create-if-absent. The writers race, since some servers pass one at a time."""
        key = f"notes/probes/{secrets.token_hex(8)}"
        with ThreadPoolExecutor(_RACERS) as pool:
            winners = sum(pool.map(lambda racer: self._objects.create(key, b"%d" % racer), range(_RACERS)))
        self._objects.delete([key])
        if winners > 1:
            raise InputError(
                f"the store {self.location} let {winners} writers create the same object. Replicas coordinate through "
                "create-if-absent (on S3, If-None-Match), so use a server that supports it"
            )

    def _numbers(self) -> list[int]:
        return [int(match[1]) for item in self._objects.list("models/") if (match := _MODEL.fullmatch(item.key))]

    def _artefact(self, version: str, state: LedgerState) -> bytes:
        key = _model_key(version)
        try:
            return self._objects.get(key)
        except FileNotFoundError:
            if version in state.versions:
                raise Corrupt(f"{self._objects.url(key)} is missing, though the ledger names it") from None
            newest = f"its newest is v{max(numbers)}" if (numbers := self._numbers()) else "it has none"
            raise InputError(f"the store {self.location} has no version {version}; {newest}") from None

    def pin(self, state: LedgerState) -> str:
        """The pinned version, for what cannot go on without one."""
        if state.pin is None:
            raise InputError(f"the store {self.location} has no pinned model; make one with `driftmon fit`")
        return state.pin
