"""Times as people type and read them."""

import time
from datetime import UTC, datetime

from monitor.config.values import Duration
from monitor.errors import InputError

TIME_HELP = "record time: 2027-01-31T14:00Z (UTC unless it says otherwise), or how long ago, such as 2h."
_EARLIEST = 1e9  # a smaller bare number is more likely a mistake than a time before 2001
_LATEST = 1e10


def duration(text: str, option: str) -> float:
    try:
        if text.strip()[-1:].isalpha():  # a bare 2 could be seconds, hours or days
            return float(Duration.parse(text))
    except ValueError:
        pass
    raise InputError(f"{option} is {text!r}; expected {Duration.allowed}")


def record_time(text: str | None, option: str, now: float) -> float | None:
    """An ISO 8601 time, epoch seconds, or a duration before now."""
    if text is None:
        return None
    try:
        if text.replace(".", "", 1).isdigit() and _EARLIEST <= float(text) < _LATEST:
            return float(text)
        if text[4:5] == "-":
            when = datetime.fromisoformat(text)
            return when.replace(tzinfo=when.tzinfo or UTC).timestamp()
        return now - duration(text, option)
    except ValueError:
        expected = "a time such as 2027-01-31T14:00Z, epoch seconds, or how long ago, such as 2h"
        raise InputError(f"{option} is {text!r}; expected {expected}") from None


def format_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%SZ", time.gmtime(seconds))


def time_span(since: str | None, until: str | None, now: float) -> tuple[float | None, float | None]:
    start, end = record_time(since, "--since", now), record_time(until, "--until", now)
    if start is not None and end is not None and start >= end:
        raise InputError(f"--since ({format_time(start)}) is not before --until ({format_time(end)})")
    return start, end
