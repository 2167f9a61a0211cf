"""Finds the column that gives each row's time, and whether the rows are in its order."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.schema.assemble import length
from monitor.schema.features import Table
from monitor.schema.names import Names, quoted, words_of
from monitor.schema.role_rules import TIMESTAMP, is_time_name, number_role

Times = NDArray[np.float64]

# Dates of a row's subject, and not of the row.
_OF_SUBJECT = re.compile(
    r"\b(birth\w*|dob|born|expir\w*|due|sign(ed)? ?up|regist\w*|join\w*|hire\w*|since|until|first|built|releas\w*"
    r"|last(?! (updated?|modified)))\b"
)
_OF_ROW = re.compile(r"(event |record )?(time ?stamp|time|ts|date ?time|at)|(created|updated|ingested|occurred) ?(at)?")
_EARLIEST = 19_900_101  # as a day is written; any epoch time is larger
_JITTER = 100  # rows; several writers, or a merge of partitions, leave neighbours this far out of order


class RowTime(NamedTuple):
    name: str
    in_order: bool


def row_time(tables: Sequence[Table], wanted: Names) -> RowTime | None:
    """Of the finest columns of times that are not `wanted` as features, one in order, or else the best named."""
    names = dict.fromkeys(name for table in tables for name, column in table.items() if _may_be_time(name, column))
    found = {n: times_in(tables, n) for n in names if n not in wanted and not _OF_SUBJECT.search(words_of(n))}
    distinct = {name: _distinct_times(name, times, tables) for name, times in found.items()}
    finest = [name for name, count in distinct.items() if count > 1 and 2 * count >= max(distinct.values())]
    if ordered := [name for name in finest if in_order(found[name])]:
        return RowTime(ordered[0], True)
    best = max(finest, key=lambda name: (bool(_OF_ROW.fullmatch(words_of(name))), distinct[name]), default=None)
    return None if best is None else RowTime(best, False)


def order_notes(time: RowTime | None, tables: Sequence[Table]) -> list[str]:
    """What a fit has to say about the order of its rows."""
    if time:
        note = f"The rows were out of time order, so they were sorted by {quoted(time.name)}."
        return [] if time.in_order else [f"{note} If that is not when each row came, list it in `exclude`."]
    unread = [name for name, cells in tables[0].items() if cells.dtype.kind == "M" and np.isnat(cells).all()]
    note = "is not ISO 8601, as 2025-01-31 is, so it cannot show whether the rows are in time order, as they must be."
    return [f"Column {quoted(name)} {note}" for name in unread[:1]]


def times_in(tables: Sequence[Table], name: str) -> Times:
    """NaN for a row that has none."""
    return np.concatenate([_as_numbers(table.get(name), length(table)) for table in tables])


def in_order(times: Times) -> bool:
    if (times[1:] >= times[:-1]).all():
        return True
    moves = np.abs(time_order(times) - np.arange(len(times)))
    return bool(np.quantile(moves, 0.95) <= min(_JITTER, len(times) / 20))


def time_order(times: Times) -> NDArray[np.intp]:
    """The rows by time. One that has none stays after the row before it."""
    if (gaps := np.isnan(times)).any():
        times = times[np.maximum.accumulate(np.where(gaps, 0, np.arange(len(times))))]
    return np.nan_to_num(times, nan=-np.inf).argsort(kind="stable")


def _may_be_time(name: str, column: NDArray[Any]) -> bool:
    if column.ndim > 1 or column.dtype.kind != "f":
        return column.dtype.kind == "M"
    return bool((column[:100] > _EARLIEST).any()) or is_time_name(name)


def _as_numbers(column: NDArray[Any] | None, rows: int) -> Times:
    if column is None or column.ndim > 1 or column.dtype.kind not in "Mf":
        return np.full(rows, np.nan)
    numbers: Times = (column - np.datetime64(0, "s")) / np.timedelta64(1, "s") if column.dtype.kind == "M" else column
    return numbers


def _distinct_times(name: str, times: Times, tables: Sequence[Table]) -> int:
    """0 for a column that is mostly empty, or holds something else, such as times of day."""
    known = times[np.isfinite(times)]
    if 2 * len(known) <= len(times):
        return 0
    if any(name in table and table[name].dtype.kind == "M" for table in tables):
        return len(np.unique(known)) if known.max() > 86_400 else 0
    return len(np.unique(known)) if number_role(name, known) == TIMESTAMP else 0
