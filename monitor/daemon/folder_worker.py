"""`driftmon worker --config FOLDER`. Each monitor's jobs run in a process of their own, which ends when they do."""

import logging
import threading
import time

from monitor.config.load import ConfigFile
from monitor.config.root import Config
from monitor.daemon.job_process import JobProcess, JobSlots
from monitor.daemon.settings import Settings
from monitor.daemon.supervisor import SCAN_SECONDS, Supervisor, exit_within_grace_period
from monitor.errors import Corrupt, Unavailable
from monitor.jobs.freshness import refresh_due
from monitor.jobs.triggers import work_due
from monitor.store.store import Store

log = logging.getLogger(__name__)


def serve_folder(folder: ConfigFile, stop: threading.Event) -> None:
    slots = JobSlots()
    supervisor = Supervisor(folder, lambda settings: _Dispatcher(settings, slots))
    try:
        while not stop.is_set():
            supervisor.step()
            stop.wait(SCAN_SECONDS / 2)
    finally:
        exit_within_grace_period()
        supervisor.close()
    log.info("stopped")


class _Dispatcher:
    """Starts a job process whenever one monitor's store has work. It outlasts the store's outages."""

    def __init__(self, settings: Settings, slots: JobSlots) -> None:
        self._settings, self._store, self._child = settings, Store(settings.config.store), JobProcess(slots)
        self._verified = False
        self._trouble: str | None = None

    def run(self, stop: threading.Event) -> None:
        try:
            while not stop.is_set():
                try:
                    self._dispatch(self._settings.config)
                    self._trouble = None
                except (Unavailable, Corrupt) as error:
                    if str(error) != self._trouble:
                        log.error("cannot use the store, and will keep trying: %s", error)
                    self._trouble = str(error)
                stop.wait(SCAN_SECONDS)
        finally:
            self._child.stop()

    def validate(self, config: Config) -> None:
        """A job reports for itself what it cannot do."""

    def _dispatch(self, config: Config) -> None:
        if not self._verified:
            self._store.verify()
            self._verified = True
        # A worker sees no rows, so it always supposes that there are new ones.
        if self._child.ready(config) and (
            work_due(self._store, config, time.time()) or refresh_due(self._store, config)
        ):
            self._child.start(config)
