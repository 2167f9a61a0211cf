"""One monitor's watcher: its consumer loop, and its periodic work."""

import dataclasses
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import msgspec

from monitor.config.root import Config
from monitor.config.source import SourceConfig
from monitor.config.values import Location
from monitor.daemon.clocks import Clocks
from monitor.daemon.consumer_loop import POLL_SECONDS, ConsumerLoop, Setup
from monitor.daemon.job_process import JobProcess, JobSlots
from monitor.daemon.logs import Throttle
from monitor.daemon.model_reloader import ModelReloader
from monitor.daemon.schedule import Schedule
from monitor.daemon.settings import Settings
from monitor.daemon.status import WatcherStatus
from monitor.formats.decoder import open_decoder
from monitor.sources.base import Source
from monitor.sources.open import open_source
from monitor.store.store import Store

# The consumer loop comes round every few seconds, even in an outage. Past these it is stuck: first its state is no
# longer believed, and then the liveness probe fails.
SILENT_SECONDS = 30.0
STUCK_SECONDS = 300.0
_QUIET_SECONDS = 10.0


class Pace(NamedTuple):
    """Waking up is all that an idle monitor costs. In seconds."""

    store: float  # between looks at the store
    quiet_poll: float  # that a poll waits, once no row has come for a while


ALONE, IN_A_FOLDER = Pace(1, POLL_SECONDS), Pace(5, 5)


class Monitor:
    """It shares no thread and no connection with another, so a broker or a store that hangs holds up only its own."""

    def __init__(self, settings: Settings, slots: JobSlots, pace: Pace) -> None:
        self._settings, self._pace = settings, pace
        self.command_options = settings.file.command_options()
        config = settings.config
        self._reloader = ModelReloader(Store(config.store))
        self.validate(config)
        self._loop = ConsumerLoop(lambda source: _open_source(source, config.store), Clocks(time.monotonic, time.time))
        self._setup: Setup | None = None  # the reloader's, as last passed on to the loop
        self._schedule = Schedule()
        self._child = JobProcess(slots)

    def run(self, stop: threading.Event) -> None:
        self._start_schedule()
        each_second = Throttle(1)
        try:
            while not stop.is_set():
                if self._reloader.refusal:
                    raise self._reloader.refusal
                if each_second():
                    self._schedule.keep_time()
                    self._schedule.cron(self._settings.config.refit.schedule, self._request_scheduled)
                    self._loop.idle_check_wanted.set()
                    self._loop.probe_wanted.set()
                if not self._loop.step(self._poll_seconds()):
                    stop.wait(0.2 * self._pace.store)
        finally:
            self._schedule.stop()
            try:
                self._loop.close()
            finally:
                self._child.stop()

    def validate(self, config: Config) -> None:
        _open_source(config.source, config.store).close()
        if setup := self._reloader.setup:
            open_decoder(config.source, setup.model.features)

    def status(self) -> WatcherStatus:
        snapshot, reloader = self._loop.snapshot, self._reloader
        return msgspec.structs.replace(
            snapshot.status,
            state="stale" if self._silence() > SILENT_SECONDS else snapshot.status.state,
            store=reloader.status,
            refit=reloader.refit,
            store_error=reloader.store_error,
            model_error=reloader.model_error,
            config_error=self._settings.error,
            command_options=self.command_options,
            task_failures=dict(self._schedule.failures),
        )

    @property
    def stuck(self) -> bool:
        return self._silence() > STUCK_SECONDS

    def _start_schedule(self) -> None:
        tasks: dict[str, Callable[[], None]] = {
            "follow_ledger": self._follow,
            "try_writing": lambda: self._reloader.try_writing(self._settings.config),
            "start_jobs": self._start_jobs,
        }
        for name, task in tasks.items():
            self._schedule.every(self._pace.store, name, task)
        self._schedule.start()

    def _follow(self) -> None:
        self._reloader.follow(self._settings.config)
        if (setup := self._reloader.setup) and setup is not self._setup and self._reloader.store_id:
            self._setup, self._loop.wanted = setup, dataclasses.replace(setup, store_id=self._reloader.store_id)

    def _start_jobs(self) -> None:
        self._reloader.request(self._settings.config, self._loop.snapshot)
        self._reloader.start_jobs(self._settings.config, self._child)

    def _request_scheduled(self) -> None:
        self._reloader.request_scheduled(self._settings.config)

    def _poll_seconds(self) -> float:
        status = self._loop.snapshot.status
        settled = status.source.up and status.source.lag == 0
        quiet = time.time() - (status.last_row_at or 0) > _QUIET_SECONDS
        return self._pace.quiet_poll if settled and quiet else POLL_SECONDS

    def _silence(self) -> float:
        return time.monotonic() - self._loop.snapshot.taken_at


def _open_source(source: SourceConfig, store: Location) -> Source:
    """A file source keeps its position in a folder store, or else beside the file."""
    return open_source(source, Path(store, "position.json") if store.is_local else Path(f"{source.file}.position"))
