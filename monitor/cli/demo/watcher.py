"""The real `driftmon run`, as a child of the demo."""

import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import msgspec

from monitor.daemon.status import WatcherStatus
from monitor.errors import DriftmonError

_PATIENCE = 120


class Watcher:
    def __init__(self, process: subprocess.Popen[bytes], port: int, log: Path) -> None:
        self.url = f"http://127.0.0.1:{port}"
        self._process, self._port, self._log = process, port, log

    def until(self, what: str, condition: Callable[[WatcherStatus], object]) -> WatcherStatus:
        deadline = time.monotonic() + _PATIENCE
        while time.monotonic() < deadline and self._process.poll() is None:
            if (status := self._status()) and condition(status):
                return status
            time.sleep(0.1)
        raise DriftmonError(
            f"the demo gave up waiting for {what}. The watcher's log ends:\n{self._log.read_text()[-2000:]}"
        )

    def _status(self) -> WatcherStatus | None:
        try:
            with closing(HTTPConnection("127.0.0.1", self._port, timeout=5)) as connection:
                connection.request("GET", "/status")
                return msgspec.json.decode(connection.getresponse().read(), type=WatcherStatus)
        except OSError:
            return None


@contextmanager
def watcher(config: Path, settings: Sequence[str]) -> Iterator[Watcher]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = [f"--set={setting}" for setting in (*settings, f"http.listen=127.0.0.1:{port}")]
    command = [sys.executable, "-P", "-m", "monitor", "run", f"--config={config}", *options]
    log = config.with_name("watcher.log")
    with log.open("wb") as file, subprocess.Popen(command, stderr=file) as process:
        try:
            yield Watcher(process, port, log)
        finally:
            process.terminate()
