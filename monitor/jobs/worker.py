"""The processes that take jobs and refresh targets: a worker, and a watcher's child."""

import logging
import threading
from collections.abc import Callable
from contextlib import closing

from monitor.config.root import Config
from monitor.errors import Corrupt, InputError, Unavailable
from monitor.jobs.freshness import Freshness
from monitor.jobs.runner import Runner
from monitor.memory import return_freed
from monitor.store.store import Store

log = logging.getLogger(__name__)

IDLE_SECONDS = 1.0


def serve(load: Callable[[], Config], stop: threading.Event) -> None:
    """A runner that stays. It reads its settings afresh before each job, and outlasts outages."""
    worker = _Worker(load, stop)
    try:
        while not stop.is_set():
            if not worker.step():
                stop.wait(IDLE_SECONDS)
    finally:
        worker.close()
    log.info("stopped")


def serve_inline(config: Config, stop: threading.Event) -> None:
    """Do all that is due, and stay while this process is the one that refreshes a target.

    It leaves after any job but a routine sync, which gives that job's memory back; the watcher starts another.
    """
    store = Store(config.store)
    last_job, worked = store.state().last, False
    with closing(Runner(store, config, stop)) as runner, closing(Freshness(store, config)) as freshness:
        while not stop.is_set():
            if runner.step():
                worked = True
            elif not freshness.needed or (worked and store.state().last != last_job):
                return
            else:
                stop.wait(IDLE_SECONDS)


class _Worker:
    def __init__(self, load: Callable[[], Config], stop: threading.Event) -> None:
        self._load, self._stop = load, stop
        self._troubles: dict[str, str | None] = {}
        self._verified = False
        self._start(load())

    def step(self) -> str | None:
        self._reload()
        try:
            if not self._verified:
                self._store.verify()
                self._verified = True
            did = self.runner.step()
        except (Unavailable, Corrupt) as error:
            self._note("cannot use the store, and will keep trying", error)
            return None
        self._note("cannot use the store, and will keep trying", None)
        if did:
            return_freed()
        return did

    def close(self) -> None:
        self._freshness.close()
        self.runner.close()

    def _start(self, config: Config) -> None:
        self._store, self._verified = Store(config.store), False
        log.info("taking jobs from %s", config.store)
        self.runner, self._freshness = Runner(self._store, config, self._stop), Freshness(self._store, config)

    def _reload(self) -> None:
        trouble = None
        try:
            if (config := self._load()) != self.runner.config:
                runner, freshness = self.runner, self._freshness
                self._start(config)
                freshness.close()
                runner.close()
        except InputError as error:
            trouble = error
        self._note("keeping the last good config", trouble)

    def _note(self, what: str, error: Exception | None) -> None:
        """Log a trouble when it begins or changes, not once a second."""
        text = str(error) if error else None
        if text and text != self._troubles.get(what):
            log.error("%s: %s", what, text)
        self._troubles[what] = text
