"""A person's side of a job: hand it in, and stay until it ends, doing it here where that is allowed."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress

from monitor.config.root import Config
from monitor.config.values import Duration
from monitor.errors import Corrupt, DriftmonError, InputError, Refused, Unavailable
from monitor.jobs.operations import Busy
from monitor.store.ledger import Transition
from monitor.store.records import Entry, Job, JobResult, JobSpec, LedgerState
from monitor.store.status import JobStatus, job_status
from monitor.store.store import Store

log = logging.getLogger(__name__)

Report = Callable[[JobStatus], None]

_POLL_SECONDS = 0.2


class NoRunner(Refused):
    """No runner has the job."""


def require_targets(config: Config, state: LedgerState) -> None:
    """Refuse to work on a store with projections from a bare command line, which would leave them all behind."""
    names = ", ".join(state.generations(state.pin))
    if names and not (config.reproject or config.source.kafka or config.source.file):
        raise InputError(f"{state.pin} has projections in {names}, and the config lists no targets; give --config")
    for name in sorted(state.generations(state.pin).keys() - {target.name for target in config.reproject}):
        log.warning(
            "%s has projections in %r. This config lacks that target, so a new pin will have none", state.pin, name
        )


def submit_job(store: Store, spec: JobSpec, submit: Transition, seen: Entry | None = None) -> Job:
    """Write the request, or join a job for the same spec: the current one, or any since the entry `seen`."""
    recent = (entry.state.job for entry in store.ledger.entries(seen.number)) if seen else ()
    job = next((job for job in recent if job and job.spec == spec), None)
    if job is None:
        try:
            entry = store.ledger.append(submit)
            assert entry and entry.state.job
            return entry.state.job
        except Busy as busy:
            if busy.job.spec != spec:
                raise
            job = busy.job
    log.warning("joining job %d, which %s requested: %s", job.id, job.actor, job.reason)
    return job


def wait_for_job(store: Store, config: Config, job: Job, here: bool, report: Report = lambda status: None) -> JobResult:
    """Returns the job's recorded outcome, once any views have followed it. With `here`, this process may run it."""
    with _Waiter(store, config, here, report) as waiter:
        waiter.until_ended(job.id)
        result = store.result(job.id, since=job.id)
        if result is None:
            raise Corrupt(f"job {job.id} has left the ledger of {store.location} without an outcome")
        state = store.state()
        if not state.published and state.job and state.job.spec.trigger == "routine":
            try:
                waiter.until_ended(state.job.id)
            except (NoRunner, Unavailable) as error:
                log.warning("the targets' views may not follow the pin yet: %s", error)
            if (failure := store.state().sync_failure) and failure.job == state.job.id:
                log.warning("the targets' views may not follow the pin yet: %s", failure.detail)
    return result


class _Waiter:
    """A job runs on a second thread, so that this one can show progress and answer Ctrl-C by releasing the claim."""

    def __init__(self, store: Store, config: Config, here: bool, report: Report) -> None:
        self._store, self._config, self._here, self._report = store, config, here, report
        self._stop = threading.Event()
        self._pool = ThreadPoolExecutor(1, "job")
        self._running: Future[object] | None = None

    def __enter__(self) -> "_Waiter":
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._pool.shutdown()
        if self._running:
            with suppress(DriftmonError):  # the ledger has the outcome; only the unforeseen is raised
                self._running.result()

    def until_ended(self, job_id: int) -> None:
        """Return when the job has ended."""
        reached = had_runner = time.monotonic()
        while True:
            try:
                job = self._store.state().job
                if job is None or job.id != job_id:
                    return
                status = job_status(self._store, job)
                if not (self._here and status.phase == "requested"):
                    self._report(status)
                self._run_or_wait(job)
                reached = time.monotonic()
                had_runner = reached if self._here or status.phase == "running" else had_runner
                self._require_runner(status, reached - had_runner)
            except Unavailable:
                if time.monotonic() - reached > self._config.refit.retry_for:
                    raise
                time.sleep(_POLL_SECONDS)

    def _run_or_wait(self, job: Job) -> None:
        if not self._here:
            time.sleep(_POLL_SECONDS)
            return
        self._running = self._running or self._pool.submit(self._take, job)
        if wait([self._running], _POLL_SECONDS).done:
            ended, self._running = self._running, None
            if ended.result() is None:
                time.sleep(_POLL_SECONDS)

    def _take(self, job: Job) -> object:
        from monitor.jobs.runner import Runner

        with closing(Runner(self._store, self._config, self._stop)) as runner:
            return runner.take(job)

    def _require_runner(self, status: JobStatus, seconds: float) -> None:
        patience = self._config.refit.lease * (3 if status.phase == "stalled" else 1)
        if seconds > patience:
            raise NoRunner(
                f"no worker has taken job {status.id} in {Duration(patience)}; is `driftmon worker` running on this "
                "store? The request stands until one does, or until `driftmon cancel`"
            )
