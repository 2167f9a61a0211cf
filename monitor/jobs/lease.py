"""Leases. They decide only when a job may be taken over; safety rests on the epoch, which fences every write."""

import contextlib
import getpass
import logging
import os
import socket
import threading
import time
from collections.abc import Callable
from typing import Self, TypeVar

from monitor.errors import DriftmonError, Refused, Unavailable
from monitor.jobs.state_machine import LeaseLost, held
from monitor.store.heartbeats import Heartbeat
from monitor.store.ledger import Transition
from monitor.store.records import Claim, Job, LedgerState
from monitor.store.status import overdue
from monitor.store.store import Store

log = logging.getLogger(__name__)

_T = TypeVar("_T")

_LONGEST_RETRY_WAIT = 5.0
_LONGEST_TIMEOUT = 30.0


class Stopped(Refused):
    """The runner was asked to stop."""


def identity(role: str | None = None) -> str:
    """Who is acting, for the ledger: a program in some role, or else the person who runs this command."""
    try:
        user = role or getpass.getuser()
    except (KeyError, OSError):  # a container's user often has no name
        user = f"uid{os.getuid()}"
    return f"{user}@{socket.gethostname()}"


def vacant(store: Store, job: Job) -> bool:
    """Whether nobody holds the job, as far as the clock can tell."""
    return job.claim is None or overdue(job.claim, store.notes.heartbeat(job.claim.epoch), store.clock())


def silent(store: Store, claim: Claim, stop: threading.Event) -> bool:
    """Listen for a few beats before taking over, so that clocks that disagree do not unseat a live runner."""
    before = store.notes.heartbeat(claim.epoch)
    return not stop.wait(claim.lease / 3) and store.notes.heartbeat(claim.epoch) == before


class Lease:
    """A claim while it is held. A thread beats, and watches the ledger for a cancellation or a takeover."""

    def __init__(self, store: Store, claim: Claim, stop: threading.Event, retry_for: float) -> None:
        self.store = store
        self.epoch = claim.epoch
        self._lease = claim.lease
        self._stop = stop
        self._retry_for = retry_for
        self._step: str = "starting"
        self._progress: float | None = None
        self._lost = False
        self._confirmed = time.monotonic()
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._beat, name="heartbeat", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def step(self, text: str) -> None:
        self.check()
        log.info("%s", text)
        self._step, self._progress = text, None

    def progress(self, done: int, total: int) -> None:
        self._progress = min(done / total, 1.0) if total else None
        self.check()

    def check(self) -> None:
        """Cheap. After a freeze or an outage it asks the ledger before letting any work go on."""
        if self._stop.is_set():
            raise Stopped("the runner was asked to stop")
        if self._lost or time.monotonic() - self._confirmed > self._lease / 2:
            self.state()

    def state(self) -> LedgerState:
        """The present state. Raises LeaseLost if this claim no longer holds its job."""
        asked, state = time.monotonic(), self.store.state()
        held(state, self.epoch)
        self._confirmed = asked
        return state

    def commit(self, transition: Transition) -> None:
        self.with_retries(lambda: self.store.ledger.append(transition))

    def with_retries(self, action: Callable[[], _T]) -> _T:
        """Wait out an outage, within a bound. The action must be safe to repeat."""
        waited, wait, step = 0.0, 0.25, self._step
        while True:
            began = time.monotonic()
            try:
                return action()
            except Unavailable as error:
                # A long attempt was mostly useful work, and is not counted as outage.
                waited += wait + min(time.monotonic() - began, _LONGEST_TIMEOUT)
                if waited > self._retry_for:
                    raise
                if self._step != (waiting := f"waiting out an outage: {error}"):
                    log.warning("%s", waiting)
                self._step = waiting
            self._stop.wait(wait)
            self._step, wait = step, min(wait * 2, _LONGEST_RETRY_WAIT)
            with contextlib.suppress(Unavailable):
                self.check()

    def _beat(self) -> None:
        count = 0
        with contextlib.suppress(DriftmonError):
            self.store.notes.forget_heartbeats(before=self.epoch)
        while not self._lost:
            count += 1
            try:
                self.state()
                self.store.notes.beat(self.epoch, Heartbeat(self.store.clock(), count, self._step, self._progress))
            except LeaseLost:
                self._lost = True
            except DriftmonError as error:  # `check` raises the same to the job, within half a lease
                log.debug("no heartbeat: %s", error)
            if self._done.wait(min(self._lease / 10, 1.0)):
                return
