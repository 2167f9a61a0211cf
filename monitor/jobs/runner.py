"""Finds what is due, and takes it. The heavy modules load only once there is a job to do."""

import logging
import os
import threading
from contextlib import closing
from functools import partial

from monitor.config.root import Config
from monitor.errors import DriftmonError, Unavailable
from monitor.jobs import state_machine
from monitor.jobs.lease import identity, silent, vacant
from monitor.jobs.maintenance import maintenance_due, run_maintenance
from monitor.refit.offsets import TooFewRows, eligible, replay_of
from monitor.sources.base import Replay
from monitor.store.records import Job, LedgerState, Outcome
from monitor.store.store import Store

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5


def work(config: Config, stop: threading.Event) -> None:
    """Do all that is due, then return."""
    with closing(Runner(Store(config.store), config, stop)) as runner:
        while not stop.is_set() and runner.step():
            pass


class Runner:
    def __init__(self, store: Store, config: Config, stop: threading.Event) -> None:
        self.config = config
        self._store = store
        self._stop = stop
        self._replay: Replay | None = None

    def step(self) -> str | None:
        """Do the next thing that is due, and say what it was. None means that nothing is left for this runner."""
        state = self._store.state()
        if state.job:
            return self.take(state.job)
        if state.waiting and self._has_rows(state.waiting, state):
            return self.take(state.waiting)
        if maintenance_due(self._store, self.config, state):
            run_maintenance(self._store, self.config, state)
            return "surveyed"
        if state.waiting:
            self._stop.wait(POLL_SECONDS)
            return "waited for rows"
        return None

    def take(self, job: Job) -> str | None:
        """Claim a job and carry it out, unless another runner holds it."""
        if not vacant(self._store, job):
            return None
        if job.claim and not silent(self._store, job.claim, self._stop):
            return "listened to its holder"
        from monitor.jobs.execute import execute

        name, lease = f"{identity()}:{os.getpid()}", float(self.config.refit.lease)
        entry = self._store.ledger.append(partial(state_machine.claim, seen=job, runner=name, lease=lease))
        if entry is None:
            return "lost the race"
        if (claimed := entry.state.job) and claimed.claim:
            log.info("job %d (%s by %s): %s", job.id, job.spec.kind, job.actor, job.reason)
            execute(self._store, self.config, claimed, claimed.claim, self._stop)
        if result := self._store.result(job.id, since=entry.number):
            level = logging.WARNING if result.outcome == "failed" and job.automatic else logging.INFO
            log.log(level, "job %d %s: %s", job.id, result.outcome, result.detail)
        return "ran a job"

    def close(self) -> None:
        if self._replay:
            self._replay.close()

    def _has_rows(self, job: Job, state: LedgerState) -> bool:
        """Ends a request whose rows will not come."""
        outcome: Outcome
        if self.config.refit.mode == "manual":
            self._end_waiting(job, "cancelled", "refit.mode is now manual")
            return False
        try:
            self._replay = self._replay or replay_of(self.config)
            eligible(self._replay, self.config, job.spec, state.setback)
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
