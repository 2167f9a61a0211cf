"""Crontab lines, read as cron reads them, in UTC."""

from typing import Any, NamedTuple


class _Field(NamedTuple):
    first: int
    last: int
    names: tuple[str, ...] = ()  # of the values from the first on

    def values(self, text: str) -> list[int]:
        """Every value is spelt out, since APScheduler reads steps, and ranges of names, otherwise than cron does."""
        found: set[int] = set()
        for part in text.split(","):
            span, stepped, step = part.partition("/")
            start, *rest = (self.first, self.last) if span == "*" else map(self._value, span.split("-", 1))
            stop = rest[0] if rest else self.last if stepped else start
            # Sunday is both 0 and 7, so that a range can end on it.
            stop = self.last if self is _WEEKDAY and stop == 0 < start else stop
            if not (values := range(start, stop + 1, int(step) if stepped else 1)) or values.step < 0:
                raise ValueError(text)
            found.update(values)
        return sorted(found)

    def _value(self, text: str) -> int:
        value = self.first + self.names.index(text) if text in self.names else int(text)
        if not self.first <= value <= self.last:
            raise ValueError(text)
        return value


_MONTH = _Field(1, 12, ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"))
_WEEKDAY = _Field(0, 7, ("sun", "mon", "tue", "wed", "thu", "fri", "sat"))
_FIELDS = _Field(0, 59), _Field(0, 23), _Field(1, 31), _MONTH, _WEEKDAY


def cron_trigger(line: str) -> Any:
    """An APScheduler trigger. Raises ValueError for a line that is not valid."""
    from apscheduler.triggers.combining import OrTrigger
    from apscheduler.triggers.cron import CronTrigger

    texts = line.lower().split()
    try:
        *numbers, weekdays = (field.values(text) for field, text in zip(_FIELDS, texts, strict=True))
    except ValueError:
        raise ValueError(f"`schedule` is {line!r}; expected five crontab fields, such as '30 2 * * sun'") from None
    minute, hour, day, month = (",".join(map(str, values)) for values in numbers)
    # By name, because cron counts from Sunday and APScheduler from Monday.
    either = [{"day": day, "day_of_week": ",".join(_WEEKDAY.names[number % 7] for number in weekdays)}]
    # Given both, cron runs on a day that matches either, and APScheduler only on one that matches both.
    if not texts[2].startswith("*") and not texts[4].startswith("*"):
        either = [{key: value} for key, value in either[0].items()]
    return OrTrigger([CronTrigger(minute=minute, hour=hour, month=month, timezone="UTC", **on) for on in either])
