"""How an application reads the pin: a model together with the projections that the same ledger entry names."""

import dataclasses
import logging
import os
import threading
from pathlib import Path
from typing import Self

from monitor.errors import Corrupt, DriftmonError
from monitor.model.artefact import loads
from monitor.model.model import Model
from monitor.store.records import LedgerState
from monitor.store.store import Store

log = logging.getLogger(__name__)


def load(store: str | os.PathLike[str]) -> Model:
    """The pinned model of a folder or s3:// store, with its `version` and `projections`."""
    return _pinned(Store(os.fspath(store)))[1]


def read_model(path: str | os.PathLike[str]) -> Model:
    """The model in one artefact file, such as a `command` target is given."""
    return loads(Path(path).read_bytes())


def follow(store: str | os.PathLike[str], every: float = 1.0) -> "PinReader":
    """Load the pinned model, and look for a new pin or newer projections every so many seconds."""
    return PinReader(Store(os.fspath(store)), every)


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

    While the store cannot be read, `model` stays as it was and `error` says why.
    """

    def __init__(self, store: Store, every: float) -> None:
        self._store = store
        self._state, self.model = _pinned(store)
        self.error: str | None = None
        self._refreshing = threading.Lock()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(every,), name="driftmon-follow", daemon=True)
        self._thread.start()

    def refresh(self) -> Model:
        """Look now, and raise if the store cannot be read."""
        with self._refreshing:
            if _identity(self._store.state()) != _identity(self._state):
                self._state, self.model = _pinned(self._store)
            return self.model

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, every: float) -> None:
        while not self._closed.wait(every):
            try:
                self.refresh()
                self.error = None
            except DriftmonError as error:
                if str(error) != self.error:
                    log.warning("staying on %s: %s", self.model.version, error)
                self.error = str(error)


def _identity(state: LedgerState) -> object:
    return state.store_id, state.pin, state.generations(state.pin)
