"""Tells the columns that are parts of a row's date or time, such as its month or hour.

A window of live rows holds one value of each, often one that training never saw. That goes for the hour too: only on a
topic of a few rows an hour does a window span whole days.
"""

import re
from collections.abc import Collection

import numpy as np

from monitor.schema.features import Matrix
from monitor.schema.names import words_of

# The names of each part, with its highest value.
_PARTS = {
    "year|yr|yyyy": 2100,
    "month|mnth|month ?of ?year": 12,
    "quarter|qtr|season": 4,
    "week|wk|woy|week ?of ?year": 53,
    "doy|yday|day ?of ?(the )?year": 366,
    "dow|wday|week ?day|day ?of ?(the )?week|day ?name": 7,
    "day|dom|mday|day ?of ?(the )?month": 31,
    "hour|hr|hod|hour ?of ?(the )?day|time ?of ?day": 24,
    "minute": 59,
    "week ?end|holiday|(work|working|business) ?day": 1,
}
_NAMES = {re.compile(rf"(?P<of>.*? )??(is )?({names})( (num|number|name))?"): high for names, high in _PARTS.items()}
_CYCLIC = re.compile(r"(sin|cos) | (sin|cos)$")
# With one of these, the name is of a rate, a span or some other date than the row's.
_OTHER = re.compile(r"\b(per|a|each|last|next|past|prev|previous|prior|this|first|\d+|birth|born|expiry|exp|model)\b")
_YEARS = 10  # that training rows may span; more are years of make or of birth


def is_calendar_name(name: str) -> bool:
    return _part(words_of(name)) is not None


def is_calendar_text(name: str, distinct: Collection[str]) -> bool:
    part = _part(words_of(name))
    return part is not None and len(distinct) <= (_YEARS if part[0] == 2100 else part[0] + 1)


def is_calendar_number(name: str, values: Matrix) -> bool:
    words, cyclic = _CYCLIC.subn("", words_of(name))
    if (part := _part(words)) is None:
        return False
    if cyclic:
        return bool(np.abs(values).max() <= 1)
    high, qualified = part
    if (np.trunc(values) != values).any() or values.min() < 0 or values.max() > high:
        return False
    if high == 2100:
        return bool(np.ptp(values) <= _YEARS and (not qualified or values.min() >= 1990))
    # `clicks_hour` may be a count. The hour of a row comes in runs, or else is spread over the day.
    return not qualified or bool(values.std() > high / 5 or np.mean(np.diff(values) != 0) <= _chance(values) / 2)


def _chance(values: Matrix) -> float:
    """That two rows drawn at random differ."""
    return float(1 - ((np.unique(values, return_counts=True)[1] / len(values)) ** 2).sum())


def _part(words: str) -> tuple[int, bool] | None:
    """The part's highest value, and whether the name has other words before it."""
    found = [(len(match["of"] or ""), high) for names, high in _NAMES.items() if (match := names.fullmatch(words))]
    if not found or _OTHER.search(words):
        return None
    before, high = min(found)
    return high, before > 0
