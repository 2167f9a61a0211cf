"""`driftmon run`: the consumer loop on the main thread, beside the scheduler and the HTTP server."""

import dataclasses
import gc
import logging
import os
import signal
import sys
import threading
import time
from http import HTTPStatus
from pathlib import Path

import msgspec
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from threadpoolctl import threadpool_limits

from monitor.config.load import ConfigFile
from monitor.config.root import Config
from monitor.config.source import SourceConfig
from monitor.config.values import Location
from monitor.daemon import memory, metrics
from monitor.daemon.clocks import Clocks
from monitor.daemon.consumer_loop import ConsumerLoop, Setup
from monitor.daemon.http import Reply, Server
from monitor.daemon.job_process import JobProcess
from monitor.daemon.model_reloader import ModelReloader
from monitor.daemon.page import status_page
from monitor.daemon.schedule import Schedule
from monitor.daemon.settings import Settings
from monitor.daemon.status import WatcherStatus
from monitor.formats.decoder import open_decoder
from monitor.reports.runbook import runbook_page
from monitor.sources.base import Source
from monitor.sources.merge import BATCH_ROWS
from monitor.sources.open import open_source
from monitor.store.store import Store

log = logging.getLogger(__name__)

STOP_SECONDS = 8.0
# The consumer loop comes round every few seconds, even in an outage. Past these it is stuck: first its state is no
# longer believed, and then the liveness probe fails.
SILENT_SECONDS = 30.0
STUCK_SECONDS = 300.0


class Daemon:
    def __init__(self, file: ConfigFile) -> None:
        memory.use_one_heap()
        self._settings = Settings(file, self._vet)
        config = self._settings.config
        self._reloader = ModelReloader(Store(config.store))
        self._vet(config)
        self._loop = ConsumerLoop(lambda source: _open_source(source, config.store), Clocks(time.monotonic, time.time))
        self._setup: Setup | None = None  # the reloader's, as last passed on to the loop
        self._schedule = Schedule()
        self._child = JobProcess()
        self._stopping = False
        registry = metrics.registry(self.status)
        routes = {
            "/": lambda: Reply(status_page(self.status(), time.time()).encode(), "text/html; charset=utf-8"),
            "/runbook": lambda: Reply(runbook_page().encode(), "text/html; charset=utf-8"),
            "/metrics": lambda: Reply(generate_latest(registry), CONTENT_TYPE_PLAIN_0_0_4),
            "/status": lambda: Reply(msgspec.json.encode(self.status()), "application/json"),
            "/healthz": self._health,
        }
        self._server = Server(config.http.address, routes)

    def run(self) -> None:
        """Returns after SIGTERM or SIGINT."""
        threadpool_limits(1)  # batches are small, and more threads would only spin against a CPU limit
        gc.set_threshold(2 * BATCH_ROWS)  # or a batch's messages, which hold no cycles, would be searched many times
        sys.setswitchinterval(0.001)  # a scrape waits this long for the consumer loop after each of its system calls
        self._handle_signals()
        self._server.start()
        log.info("serving http://%s:%d", *self._server.server_address[:2])
        self._start_schedule()
        try:
            while not self._stopping:
                if self._reloader.refusal:
                    raise self._reloader.refusal
                self._schedule.keep_time()
                if not self._loop.step():
                    time.sleep(0.2)
        finally:
            self._schedule.stop()
            self._loop.close()
            self._child.stop()
        log.info("stopped")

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
            task_failures=dict(self._schedule.failures),
        )

    def _start_schedule(self) -> None:
        settings, reloader, every = self._settings, self._reloader, self._schedule.every
        every(1, "follow_ledger", self._follow)
        every(1, "try_writing", lambda: reloader.try_writing(settings.config))
        every(1, "start_jobs", self._start_jobs)
        every(1, "close_idle_window", self._loop.idle_check_wanted.set)
        every(2, "reload_config", self._reload)
        every(1, "probe_lag", self._loop.probe_wanted.set)
        every(10, "return_memory", memory.return_freed)
        self._schedule.start()

    def _follow(self) -> None:
        self._reloader.follow(self._settings.config)
        if (setup := self._reloader.setup) and setup is not self._setup and self._reloader.store_id:
            self._setup, self._loop.wanted = setup, dataclasses.replace(setup, store_id=self._reloader.store_id)

    def _start_jobs(self) -> None:
        self._reloader.request(self._settings.config, self._loop.snapshot)
        self._reloader.start_jobs(self._settings.config, self._child)

    def _reload(self) -> None:
        settings = self._settings
        settings.refresh()
        self._schedule.cron(settings.config.refit.schedule, lambda: self._reloader.request_scheduled(settings.config))

    def _vet(self, config: Config) -> None:
        _open_source(config.source, config.store).close()
        if setup := self._reloader.setup:
            open_decoder(config.source, setup.model.features)

    def _silence(self) -> float:
        return time.monotonic() - self._loop.snapshot.taken_at

    def _health(self) -> Reply:
        if self._silence() > STUCK_SECONDS:
            return Reply(b"the ingest loop is stuck\n", status=HTTPStatus.SERVICE_UNAVAILABLE)
        return Reply(b"ok\n")

    def _handle_signals(self) -> None:
        def stop(*_: object) -> None:
            self._stopping = True
            # A call to a store or broker that hangs must not outlast the pod's grace period. Nothing is lost by
            # leaving: unjudged rows are read again, and a job is resumed.
            deadline = threading.Timer(STOP_SECONDS, os._exit, [0])
            deadline.daemon = True
            deadline.start()

        signal.signal(signal.SIGTERM, stop)
        signal.signal(signal.SIGINT, stop)
        signal.signal(signal.SIGHUP, lambda *_: setattr(self._settings, "reload_wanted", True))


def _open_source(source: SourceConfig, store: Location) -> Source:
    """A file source keeps its position in a folder store, or else beside the file."""
    return open_source(source, Path(store, "position.json") if store.is_local else Path(f"{source.file}.position"))
