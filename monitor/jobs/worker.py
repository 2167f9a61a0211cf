"""A runner that stays. It reads its settings afresh before each job, and outlasts outages."""

import logging
import threading
from collections.abc import Callable

from monitor.config.root import Config
from monitor.errors import Corrupt, InputError, Unavailable
from monitor.jobs.runner import Runner
from monitor.store.store import Store

log = logging.getLogger(__name__)

IDLE_SECONDS = 1.0


def serve(load: Callable[[], Config], stop: threading.Event) -> None:
    worker = _Worker(load, stop)
    try:
        while not stop.is_set():
            if not worker.step():
                stop.wait(IDLE_SECONDS)
    finally:
        worker.runner.close()
    log.info("stopped")


class _Worker:
    def __init__(self, load: Callable[[], Config], stop: threading.Event) -> None:
        self._load, self._stop = load, stop
        self._troubles: dict[str, str | None] = {}
        self._verified = False
        self.runner = self._runner(load())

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
        return did

    def _runner(self, config: Config) -> Runner:
        self._store, self._verified = Store(config.store), False
        log.info("taking jobs from %s", config.store)
        return Runner(self._store, config, self._stop)

    def _reload(self) -> None:
        trouble = None
        try:
            if (config := self._load()) != self.runner.config:
                old, self.runner = self.runner, self._runner(config)
                old.close()
        except InputError as error:
            trouble = error
        self._note("keeping the last good config", trouble)

    def _note(self, what: str, error: Exception | None) -> None:
        """Log a trouble when it begins or changes, not once a second."""
        text = str(error) if error else None
        if text and text != self._troubles.get(what):
            log.error("%s: %s", what, text)
        self._troubles[what] = text
