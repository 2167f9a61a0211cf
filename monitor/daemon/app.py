"""`driftmon run`: a thread for each monitor, and one HTTP server for them all."""

import gc
import logging
import resource
import signal
import sys
import time
from contextlib import suppress
from functools import partial
from http import HTTPStatus

import msgspec
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from threadpoolctl import threadpool_limits

from monitor import memory
from monitor.config.folder import is_folder, listeners
from monitor.config.load import ConfigFile
from monitor.daemon import metrics
from monitor.daemon.http import Reply, Routes, Server
from monitor.daemon.index import IndexEntry, index_entries, index_page, monitor_link
from monitor.daemon.job_process import JobSlots
from monitor.daemon.logs import Throttle
from monitor.daemon.monitor import ALONE, IN_A_FOLDER, Monitor
from monitor.daemon.page import status_page
from monitor.daemon.supervisor import Supervisor, exit_within_grace_period
from monitor.reports.runbook import runbook_page
from monitor.sources.merge import BATCH_ROWS

log = logging.getLogger(__name__)


class Daemon:
    def __init__(self, file: ConfigFile) -> None:
        memory.use_one_heap()
        pace = IN_A_FOLDER if is_folder(file) else ALONE
        self._supervisor = Supervisor(file, partial(Monitor, slots=JobSlots(), pace=pace))
        self._registry = metrics.registry(self._statuses)
        self._stopping = False
        http, *others = listeners(file) if self._supervisor.is_folder else [file.load().http]
        if others:
            log.warning("the files differ in `http.listen`, and there is one listener: taking %s", http.listen)
        self._server = Server(http.address, self._routes)

    def run(self) -> None:
        """Returns after SIGTERM or SIGINT."""
        threadpool_limits(1)  # batches are small, and more threads would only spin against a CPU limit
        gc.set_threshold(2 * BATCH_ROWS)  # or a batch's messages, which hold no cycles, would be searched many times
        sys.setswitchinterval(0.001)  # a scrape waits this long for a consumer loop after each of its system calls
        if self._supervisor.is_folder:
            _allow_many_connections()
        self._handle_signals()
        self._server.start()
        log.info("serving http://%s:%d", *self._server.server_address[:2])
        may_return_memory = Throttle(10)
        try:
            while not self._stopping:
                self._supervisor.step()
                if may_return_memory():
                    memory.return_freed()
                time.sleep(0.2)
        finally:
            self._supervisor.close()
        log.info("stopped")

    def _routes(self) -> Routes:
        routes = {
            "/": lambda: _html(index_page(self._index(), time.time())),
            "/runbook": lambda: _html(runbook_page()),
            "/metrics": lambda: Reply(generate_latest(self._registry), CONTENT_TYPE_PLAIN_0_0_4),
            "/status": lambda: _json({"monitors": self._index()}),
            "/healthz": self._health,
        }
        for name, monitor in self._supervisor.monitors.items():
            routes |= _monitor_routes(name, monitor)  # a single file's monitor takes the index's place
        return routes

    def _statuses(self) -> metrics.Statuses:
        return {
            name: None if isinstance(each, str) else each.status() for name, each in self._supervisor.monitors.items()
        }

    def _index(self) -> list[IndexEntry]:
        found = {
            name: each if isinstance(each, str) else each.status() for name, each in self._supervisor.monitors.items()
        }
        return index_entries(found, time.time())

    def _health(self) -> Reply:
        """A restart interrupts every monitor, so one that is stuck among others only shows as stale."""
        stuck = [each.stuck for each in self._supervisor.monitors.values() if isinstance(each, Monitor)]
        if stuck and all(stuck):
            return Reply(b"the consumer loop is stuck\n", status=HTTPStatus.SERVICE_UNAVAILABLE)
        return Reply(b"ok\n")

    def _handle_signals(self) -> None:
        def stop(*_: object) -> None:
            self._stopping = True
            exit_within_grace_period()

        signal.signal(signal.SIGTERM, stop)
        signal.signal(signal.SIGINT, stop)
        signal.signal(signal.SIGHUP, lambda *_: self._supervisor.want_reload())


def _allow_many_connections() -> None:
    """Each monitor has two connections to each broker, which soon passes the usual soft limit of 1,024 descriptors."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def _monitor_routes(name: str, monitor: Monitor | str) -> Routes:
    base = f"/monitors/{name}" if name else ""
    if isinstance(monitor, str):
        why = f"This monitor is not running: {monitor}\n".encode(errors="replace")
        failed = Reply(why, status=HTTPStatus.SERVICE_UNAVAILABLE)
        return dict.fromkeys([base, f"{base}/", f"{base}/status"], lambda: failed)
    routes = {
        f"{base}/": lambda: _html(status_page(monitor.status(), time.time(), name)),
        f"{base}/runbook": lambda: _html(runbook_page(monitor.command_options)),
        f"{base}/status": lambda: _json(monitor.status()),
    }
    if name:  # the page's links are relative, so it needs its slash
        routes[base] = lambda: Reply(b"", status=HTTPStatus.FOUND, location=f"../{monitor_link(name)}")
    return routes


def _html(text: str) -> Reply:
    return Reply(text.encode(), "text/html; charset=utf-8")


def _json(value: object) -> Reply:
    return Reply(msgspec.json.encode(value), "application/json")
