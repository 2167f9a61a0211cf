"""Finds what is due, and takes it. The heavy modules load only once there is a job to do."""

import logging
import os
import threading
from collections.abc import Callable
from contextlib import closing
from functools import partial

from monitor.config.root import Config
from monitor.errors import DriftmonError, Unavailable
from monitor.jobs import state_machine
from monitor.jobs.lease import Lease, identity, silent, vacant
from monitor.jobs.maintenance import maintenance_due, run_maintenance
from monitor.jobs.review import review
from monitor.jobs.triggers import review_due
from monitor.refit.offsets import TooFewRows, eligible
from monitor.refit.policy import needs
from monitor.refit.readback import Readback, open_readback
from monitor.refit.settings import LoopSettings
from monitor.store.records import Job, LedgerState, Outcome
from monitor.store.store import Store

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5


def work(config: Config, stop: threading.Event) -> None:
    """Do all that is due, then return."""
    with closing(Runner(Store(config.store), config, stop)) as runner:
        while not stop.is_set() and runner.step():
            pass


class Runner:
    """`readback` opens the rows that jobs read, by default those of the config's source."""

    def __init__(
        self, store: Store, config: Config, stop: threading.Event, readback: Callable[[], Readback] | None = None
    ) -> None:
        self.config = config
        self._store = store
        self._stop = stop
        self._settings = LoopSettings(config.refit, config.window, config.detect)
        self._open_readback = readback or partial(open_readback, config.source)
        self._readback: Readback | None = None
        self._reviewed = False

    def step(self) -> str | None:
        """Do the next thing that is due, and say what it was. None means that nothing is left for this runner."""
        did, state = self.advance(), self._store.state()
        if did or state.job:
            return did
        if maintenance_due(self._store, self.config, state):
            run_maintenance(self._store, self.config, state)
            return "checked the targets"
        if state.waiting and not state.holding:
            self._stop.wait(_POLL_SECONDS)
            return "waited for rows"
        return None

    def advance(self) -> str | None:
        """The part of a step that can move the pin. It never waits for rows."""
        state = self._store.state()
        if state.job:
            return self.take(state.job)
        if state.waiting and self.config.refit.mode == "manual":
            self._end_waiting(state.waiting, "cancelled", "refit.mode is now manual")
            return "ended a request"
        # Never twice in a row, or a review that outlasts its interval would leave no turn for anything else.
        self._reviewed = not self._reviewed and review_due(self._store, self._settings, state, self._store.clock())
        if self._reviewed:
            ready = self._review(state)
            return self.take(ready) if ready else "reviewed the newest rows"
        if state.waiting and not state.holding and self._has_rows(state.waiting, state):
            return self.take(state.waiting)
        return None

    def take(self, job: Job) -> str | None:
        """Claim a job and carry it out, unless another runner holds it."""
        if not vacant(self._store, job):
            return None
        if job.claim and not silent(self._store, job.claim, self._stop):
            return "listened to its holder"
        from monitor.jobs.execute import Execution
        from monitor.targets.registry import open_targets

        name, seconds = f"{identity()}:{os.getpid()}", float(self.config.refit.lease)
        entry = self._store.ledger.append(partial(state_machine.claim, seen=job, runner=name, lease=seconds))
        if entry is None:
            return "lost the race"
        if (claimed := entry.state.job) and claimed.claim:
            log.info("job %d (%s by %s): %s", job.id, job.spec.kind, job.actor, job.reason)
            with Lease(self._store, claimed.claim, self._stop, self.config.refit.retry_for) as lease:
                Execution(claimed, lease, self._settings, self._open_readback, partial(open_targets, self.config)).run()
        if result := self._store.result(job.id, since=entry.number):
            level = logging.WARNING if result.outcome == "failed" and job.automatic else logging.INFO
            log.log(level, "job %d %s: %s", job.id, result.outcome, result.detail)
        return "ran a job"

    def close(self) -> None:
        if self._readback:
            self._readback.close()

    def _rows(self) -> Readback:
        self._readback = self._readback or self._open_readback()
        return self._readback

    def _review(self, state: LedgerState) -> Job | None:
        """Rows that cannot be read leave all as it is. The note comes first, so that a failure is not tried at once."""
        self._store.reviews.record(self._store.clock())
        try:
            return review(self._store, self._settings, state, self._rows(), needs(self.config.reproject))
        except DriftmonError as error:
            log.warning("cannot review the newest rows, and will try again: %s", error)
            return None

    def _has_rows(self, job: Job, state: LedgerState) -> bool:
        """Ends a request whose rows will not come."""
        outcome: Outcome
        try:
            eligible(self._rows(), self._settings, job.spec, state)
            return True
        except (TooFewRows, Unavailable) as error:
            if abs(self._store.clock() - job.requested_at) < self.config.refit.wait_for_rows:
                return False
            outcome, detail = "expired", f"after refit.wait_for_rows, {error}"
        except DriftmonError as error:
            outcome, detail = "failed", str(error)
        self._end_waiting(job, outcome, detail)
        return False

    def _end_waiting(self, job: Job, outcome: Outcome, detail: str) -> None:
        log.warning("job %d %s: %s", job.id, outcome, detail)
        self._store.ledger.append(partial(state_machine.stop_waiting, seen=job, outcome=outcome, detail=detail))
