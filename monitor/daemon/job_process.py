"""Runs jobs in a child process, so that a refit neither stalls the watcher nor stays in its memory."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable

from monitor.config.root import Config
from monitor.config.serialization import pack, unpack
from monitor.daemon import logs
from monitor.errors import DriftmonError
from monitor.jobs.stopping import stop_on_signals

log = logging.getLogger("monitor.daemon.job_process")

REST_AFTER_FAILURE = 10.0
_STOP_SECONDS = 4.0


class JobSlots:
    """Makes the monitors of a process take turns, or a schedule that they share would start all their jobs at once.

    A job gives up its slot after `seconds` and runs on, so that long jobs cannot starve the other monitors.
    """

    def __init__(self, count: int = 2, seconds: float = 30.0, clock: Callable[[], float] = time.monotonic) -> None:
        self._count, self._seconds, self._clock = count, seconds, clock
        self._began: dict[subprocess.Popen[bytes], float] = {}
        self._lock = threading.Lock()

    def start(self, spawn: Callable[[], subprocess.Popen[bytes]]) -> subprocess.Popen[bytes] | None:
        """None if no slot is free."""
        with self._lock:
            now = self._clock()
            self._began = {
                job: at for job, at in self._began.items() if job.poll() is None and now - at < self._seconds
            }
            if len(self._began) >= self._count:
                return None
            self._began[process := spawn()] = now
            return process


class JobProcess:
    """At most one job process at a time."""

    def __init__(self, slots: JobSlots | None = None) -> None:
        self._slots = slots or JobSlots()
        self._process: subprocess.Popen[bytes] | None = None
        self._config: Config | None = None
        self._not_before = 0.0
        self._stopped = False
        self._lock = threading.Lock()

    def ready(self, config: Config) -> bool:
        """Whether one can be started. One that has other settings is asked to give its job back."""
        with self._lock:
            if self._process and config != self._config:
                self._process.terminate()
                self._config = config
            if self._process and (status := self._process.poll()) is not None:
                self._process.communicate()
                self._process = None
                if status not in (0, -signal.SIGTERM):
                    log.error("the job process ended with status %d", status)
                    self._not_before = time.monotonic() + REST_AFTER_FAILURE
            return self._process is None and time.monotonic() >= self._not_before

    def start(self, config: Config) -> None:
        """Does nothing while the slots are taken: what is due stays due."""
        with self._lock:
            if self._stopped:
                return
            # -P keeps the working directory, which may hold another `monitor`, off the import path. The settings go
            # by pipe because they hold secrets, and because the file may since have been edited into a bad one.
            command = [sys.executable, "-P", "-m", __name__, *filter(None, [logs.monitor_name.get()])]
            self._process = self._slots.start(lambda: subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0))
            if self._process:
                self._config = config
                assert self._process.stdin
                self._process.stdin.write(pack(config) + b"\n")

    def stop(self) -> None:
        """An unfinished job stays in the ledger, and the next runner resumes it."""
        with self._lock:
            self._stopped = True
            if self._process:
                try:
                    self._process.communicate(timeout=_STOP_SECONDS)
                except subprocess.TimeoutExpired:
                    self._process.kill()


def _main() -> int:
    from monitor.jobs.worker import serve_inline

    logs.configure(service=True, name="".join(sys.argv[1:]))
    config = unpack(sys.stdin.buffer.readline())
    stop = stop_on_signals()

    def stop_when_the_watcher_does() -> None:
        os.read(sys.stdin.fileno(), 1)
        stop.set()

    threading.Thread(target=stop_when_the_watcher_does, daemon=True).start()
    try:
        serve_inline(config, stop)
    except DriftmonError as error:
        log.error("%s", error)
        return error.exit_status
    return 0


if __name__ == "__main__":
    sys.exit(_main())
