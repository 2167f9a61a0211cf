"""Logs go to standard error: plain lines on a terminal, JSON anywhere else."""

import json
import logging
import sys
import time
from collections.abc import Callable
from contextvars import ContextVar
from datetime import UTC, datetime

# The monitor that this thread works for, where the process has a folder of them.
monitor_name = ContextVar("monitor_name", default="")


class _Formatter(logging.Formatter):
    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name

    @property
    def monitor(self) -> str:
        return monitor_name.get() or self._name


class _TextFormatter(_Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        name = f"[{self.monitor}] " if self.monitor else ""
        return f"{self.formatTime(record, '%H:%M:%S')} {record.levelname:7} {name}{record.message}"


class _JsonFormatter(_Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            **({"monitor": self.monitor} if self.monitor else {}),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def configure(service: bool, name: str = "") -> None:
    """A service tells what it does; a command run by hand shows only warnings. `name` is of the whole process."""
    handler = logging.StreamHandler(sys.stderr)
    if service and not sys.stderr.isatty():
        handler.setFormatter(_JsonFormatter(name))
    elif service:
        handler.setFormatter(_TextFormatter(name))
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
