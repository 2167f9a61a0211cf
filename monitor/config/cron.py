"""Crontab lines, read as cron reads them, in UTC."""

from typing import Any

_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")


def cron_trigger(line: str) -> Any:
    """An APScheduler trigger. Raises ValueError for a line that is not valid."""
    from apscheduler.triggers.combining import OrTrigger
    from apscheduler.triggers.cron import CronTrigger

    try:
        minute, hour, day, month, weekday = line.lower().split()
        either = [{"day": day, "day_of_week": _weekdays(weekday)}]
        # Given both, cron runs on a day that matches either, and APScheduler only on one that matches both.
        if not day.startswith("*") and not weekday.startswith("*"):
            either = [{key: value} for key, value in either[0].items()]
        return OrTrigger([CronTrigger(minute=minute, hour=hour, month=month, timezone="UTC", **on) for on in either])
    except ValueError:
        raise ValueError(f"`schedule` is {line!r}; expected five crontab fields, such as '30 2 * * sun'") from None


def _weekdays(field: str) -> str:
    """By name, because cron counts from Sunday and APScheduler from Monday."""
    days: set[int] = set()
    for part in field.split(","):
        span, _, step = part.partition("/")
        ends = [_DAYS.index(end) if end in _DAYS else int(end) for end in span.replace("*", "0-6").split("-", 1)]
        if not all(0 <= end <= 7 for end in ends):
            raise ValueError(field)
        first, last = ends[0], ends[-1] or (7 if ends[0] else 0)
        days.update(day % 7 for day in range(first, last + 1, int(step or 1)))
    if not days:
        raise ValueError(field)
    return ",".join(_DAYS[day] for day in sorted(days))
