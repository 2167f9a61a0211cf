"""What a column looks like, by its name and values: a number, a category, or else the reason that it is neither."""

import re
from collections.abc import Collection

import numpy as np

from monitor.schema.calendar import is_calendar_name, is_calendar_number, is_calendar_text
from monitor.schema.column_types import DATE
from monitor.schema.features import Matrix
from monitor.schema.names import words_of

MAX_CATEGORIES = 200
# With fewer values than this, a pattern in them is no evidence.
_ENOUGH = 20
# A table shorter than this may well have been sorted by hand.
_LONG = 50

_ID = re.compile(r"(.* )?(id|uuid|guid)|id .*|(kafka|partition|record) offset")
_COUNTER = re.compile(r"index|idx|row|key|offset|unnamed \d+|index level \d+|(.* )?(seq|sequence|serial|no|nr|number)")
_RUNNING = re.compile(r".* total|(.* )?(cum|cumsum|cumulative|counter|uptime|elapsed|odometer)( .*)?")
_CLOCK = re.compile(r"t|ts|time|date|datetime|epoch|(.* )?timestamp( .*)?")
_TIME = re.compile(r"(\b(t|ts|epoch|unix|at|when|created|updated|modified|seen)|time|stamp|date)\b")
_TIME_UNIT = re.compile(r"\b(s|secs?|seconds|ms|millis|us|micros|ns|nanos|dt|utc)\b|(edat|edon)\b")
_EPOCH = (6.3e8, 4.1e9)  # the years 1990 to 2100, in seconds

IDENTIFIER, TIMESTAMP, DATES = "an identifier", "a timestamp", "dates or times"
CALENDAR = "from the calendar or the clock, so live rows hold one value at a time"
_MANY_TEXTS = f"text with over {MAX_CATEGORIES} different values"
RISING = "it keeps rising or falling, as an identifier, a counter or a clock does"


def text_role(name: str, distinct: Collection[str], count: int) -> str:
    """`count` is of the cells that hold those texts."""
    if all(map(DATE.fullmatch, distinct)):
        return DATES
    if is_calendar_text(name, distinct):
        return CALENDAR
    if len(distinct) > max(count / 2, _ENOUGH / 2) or 2 < len(distinct) == count:
        return "free text" if any(" " in text for text in distinct) else IDENTIFIER
    return "category" if len(distinct) <= MAX_CATEGORIES else _MANY_TEXTS


def early_text_role(name: str, distinct: Collection[str], count: int) -> str | None:
    """As `text_role`, from a part of the cells, once no others could make the column a category."""
    if len(distinct) <= MAX_CATEGORIES or is_calendar_name(name):
        return None
    # Repeats are rarer in a part than in the whole.
    return text_role(name, distinct, count) if len(distinct) >= 0.99 * count else _MANY_TEXTS


def is_time_name(name: str) -> bool:
    return bool(_TIME.search(words_of(name)))


def number_role(name: str, values: Matrix, *, timed: bool = False) -> str:
    """A file may be sorted by a measurement, so order counts against fractions only in rows that are `timed`."""
    words = words_of(name)
    if _is_timestamp(words, values):
        return TIMESTAMP
    if is_calendar_number(name, values):
        return CALENDAR
    if _RUNNING.fullmatch(words) and len(values) >= _LONG and _ordered(values) and len(np.unique(values)) > 3:
        return RISING
    if (values[:100] % 1).any() or (np.trunc(values) != values).any():
        return RISING if timed and _keeps_going(values, jitter=False) else "number"
    distinct = np.unique(values)
    unique = len(distinct) == len(values)
    if _are_days(words, distinct):
        return TIMESTAMP
    if _ID.fullmatch(words):
        return "category" if len(distinct) <= min(MAX_CATEGORIES, len(values) / 10) else IDENTIFIER
    if unique and (not words or _COUNTER.fullmatch(words)) and _ordered(values):
        return IDENTIFIER
    if unique and len(values) >= _ENOUGH and np.mean(np.diff(distinct) == 1) >= 0.99:
        return IDENTIFIER
    if _keeps_going(values, jitter=unique) or _counts_up(values):
        return RISING
    # A sample of row numbers: measurements as close together would have had about 40 repeats.
    return IDENTIFIER if unique and len(values) >= max(500, 0.15 * float(np.ptp(values))) else "number"


def _counts_up(values: Matrix) -> bool:
    """A counter that a restart now and then sets back. A cycle would come to the same values again."""
    steps = np.diff(values)
    rising = len(values) >= _LONG and np.mean(steps > 0) > 0.5 and np.mean(steps < 0) < 0.01
    return bool(rising) and len(np.unique(values)) > len(values) / 2


def _are_days(words: str, distinct: Matrix) -> bool:
    """Dates written as 20260131, or as days since 1970, which is how Debezium sends them."""
    if words.split()[-1:] == ["date"] and _EPOCH[0] <= 86_400 * distinct[0] <= 86_400 * distinct[-1] <= _EPOCH[1]:
        return True
    if not 19900101 <= distinct[0] <= distinct[-1] <= 21001231:
        return False
    month, day = np.divmod(distinct % 10_000, 100)
    return bool(((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all())


def _is_timestamp(words: str, values: Matrix) -> bool:
    low, high = values.min(), values.max()
    epoch = any(_EPOCH[0] * unit <= low and high <= _EPOCH[1] * unit for unit in (1, 1e3, 1e6, 1e9))
    if _CLOCK.fullmatch(words) and len(values) >= _ENOUGH and len(words) > 1 and _ordered(values):
        return True
    if not epoch:
        return False
    if _TIME.search(words) and (high < 1.25 * low or _ordered(values)):
        return True
    # A name such as ingest_ms says less, so the span must be as narrow as a few months.
    if _TIME_UNIT.search(words) and low < high < 1.02 * low:
        return True
    steps = np.diff(values)
    even = len(values) >= _ENOUGH and np.mean((steps > 0) & np.isclose(steps, np.median(steps), 1e-3)) >= 0.9
    return bool(even) or _keeps_going(values, jitter=True)


def _keeps_going(values: Matrix, *, jitter: bool) -> bool:
    """Whether the column moves one way through all the rows, so that later ones must leave its range.

    A cycle such as the hour comes back, a rare step stands still for long, and noise goes both ways. With `jitter`,
    neighbours may be out of order, as ids and times are that several writers gave.
    """
    if len(values) < _LONG or not _ordered(values[:: max(1, len(values) // 200) if jitter else 1]):
        return False
    steps = np.sign(np.diff([np.median(tenth) for tenth in np.array_split(values, 10)]))
    return bool(abs(steps.sum()) >= 8)


def _ordered(values: Matrix) -> bool:
    steps = np.diff(values)
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return bool(min(rises, falls) < 0.05 * (rises + falls))
