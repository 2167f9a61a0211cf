"""Logs go to standard error: plain lines on a terminal, JSON anywhere else."""

import json
import logging
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def configure(service: bool) -> None:
    """A service tells what it does; a command run by hand shows only warnings."""
    handler = logging.StreamHandler(sys.stderr)
    if service and not sys.stderr.isatty():
        handler.setFormatter(_JsonFormatter())
    elif service:
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)-7s %(message)s", "%H:%M:%S"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], format="%(message)s", force=True)
    logging.getLogger("monitor").setLevel(logging.INFO if service else logging.WARNING)
    # A run that is skipped because the last is still waiting on the store is no news.
    logging.getLogger("apscheduler").setLevel(logging.ERROR)


class Throttle:
    """Says yes at most once in `seconds`, so that a fast stream cannot flood the log."""

    def __init__(self, seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._seconds, self._clock = seconds, clock
        self._next = clock()

    def __call__(self) -> bool:
        if (now := self._clock()) < self._next:
            return False
        self._next = now + self._seconds
        return True
