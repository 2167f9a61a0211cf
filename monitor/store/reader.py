"""How an application reads the pin: a model together with the projections that the same ledger entry names."""

import dataclasses
import logging
import os
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Self, cast

from monitor.errors import Corrupt, DriftmonError
from monitor.model.artefact import loads
from monitor.model.model import Model
from monitor.storage.base import Objects
from monitor.store.records import LedgerState
from monitor.store.relay import Relay
from monitor.store.store import Store

log = logging.getLogger(__name__)

_FIRST_PID = os.getpid()


def load(store: str | os.PathLike[str]) -> Model:
    """The pinned model of a folder or s3:// store, with its `version` and `projections`."""
    return _pinned(_open(os.fspath(store)))[1]


def read_model(path: str | os.PathLike[str]) -> Model:
    """The model in one artefact file, such as a `command` target is given."""
    return loads(Path(path).read_bytes())


def follow(store: str | os.PathLike[str], every: float = 1.0) -> "PinReader":
    """Load the pinned model, and look for a new pin or newer projections every so many seconds."""
    return PinReader(os.fspath(store), every)


def _open(location: str) -> Store:
    forked = location.startswith("s3://") and os.getpid() != _FIRST_PID
    return Store(location, objects=_relay(location, os.getpid()) if forked else None)


@cache
def _relay(location: str, pid: int) -> Objects:
    return cast(Objects, Relay(location))


def _pinned(store: Store) -> tuple[LedgerState, Model]:
    state = store.state()
    try:
        return state, _model(store, state)
    except Corrupt:
        # With no grace period, a record may be swept between reading the entry and reading the record.
        state = store.state()
        return state, _model(store, state)


def _model(store: Store, state: LedgerState) -> Model:
    """Applications find projections by `version`, so a model that shares another's goes by that one's name."""
    pin = store.pin(state)
    return dataclasses.replace(store.model(pin, state), version=state.projected_as(pin))


class PinReader:
    """Read `model` once for each request, and take the projections from that same object.

    While the store cannot be read, `model` stays as it was and `error` says why. A forked child begins to follow when
    it first reads `model`: servers that fork from C run none of Python's hooks, and most children never ask.
    """

    def __init__(self, location: str, every: float) -> None:
        self._location, self._every = location, every
        self.error: str | None = None
        self._closed = False
        self._pollers = {os.getpid(): (poller := _Poller(location))}
        self._pinned = _pinned(poller.store)
        poller.start(self._look, every)

    @property
    def model(self) -> Model:
        poller = self._poller()
        if not (poller.thread or self._closed):
            with poller.starting:
                if not poller.thread:
                    self._look()  # the fork may be long past
                    poller.start(self._look, self._every)
        return self._pinned[1]

    def refresh(self) -> Model:
        """Look now, and raise if the store cannot be read."""
        poller = self._poller()
        with poller.refreshing:
            if _identity(poller.store.state()) != _identity(self._pinned[0]):
                self._pinned = _pinned(poller.store)
            return self._pinned[1]

    def close(self) -> None:
        self._closed = True
        self._poller().stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _poller(self) -> "_Poller":
        pid = os.getpid()
        return self._pollers.get(pid) or self._pollers.setdefault(pid, _Poller(self._location))

    def _look(self) -> None:
        try:
            self.refresh()
            self.error = None
        except DriftmonError as error:
            if str(error) != self.error:
                log.warning("staying on %s: %s", self._pinned[1].version, error)
            self.error = str(error)


class _Poller:
    """What each process needs its own of: a fork leaves threads behind, and may copy a lock while it is held."""

    def __init__(self, location: str) -> None:
        self.store = _open(location)
        self.starting, self.refreshing = threading.Lock(), threading.Lock()
        self.thread: threading.Thread | None = None
        self._stopped = threading.Event()

    def start(self, look: Callable[[], None], every: float) -> None:
        def run() -> None:
            while not self._stopped.wait(every):
                look()

        self.thread = threading.Thread(target=run, name="driftmon-follow", daemon=True)
        self.thread.start()

    def stop(self) -> None:
        self._stopped.set()
        if self.thread:
            self.thread.join()


def _identity(state: LedgerState) -> object:
    return state.store_id, state.pin, state.generations(state.pin)
