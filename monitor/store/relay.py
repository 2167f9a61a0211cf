"""Reads a bucket through a process of its own, since the S3 library's threads do not survive a fork.

In a forked child every request would wait for ever, even on a new client.
"""

import pickle
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from functools import partial
from typing import Any

from monitor.errors import DriftmonError, Unavailable
from monitor.storage.open import open_objects


class Relay:
    """Stands in for the bucket's `Objects`. Its process ends when this one does."""

    def __init__(self, location: str) -> None:
        self._location = location
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def __getattr__(self, method: str) -> Any:
        return partial(self._call, method)

    def _call(self, *call: object, **options: object) -> Any:
        with self._lock:
            process, self._process = self._process, None  # so that an interrupted call leaves no reply waiting
            try:
                command = [sys.executable, "-P", "-m", __name__, self._location]
                process = process or subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
                assert process.stdin and process.stdout
                pickle.dump((call, options), process.stdin)
                process.stdin.flush()
                reply = pickle.load(process.stdout)
            except (OSError, EOFError, pickle.UnpicklingError):
                raise Unavailable(f"the process that reads {self._location} has ended, or cannot start") from None
            self._process = process
        if isinstance(reply, Exception):
            raise reply
        return reply


def _serve(location: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    objects = open_objects(location)
    with suppress(EOFError, BrokenPipeError):
        while True:
            (method, *arguments), options = pickle.load(sys.stdin.buffer)
            try:
                reply = getattr(objects, method)(*arguments, **options)
            except (DriftmonError, FileNotFoundError) as error:
                reply = error
            pickle.dump(reply, sys.stdout.buffer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve(sys.argv[1])
