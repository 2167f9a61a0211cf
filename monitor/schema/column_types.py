"""Tells from a sample of its cells whether a column holds numbers, vectors, times, codes or text."""

import math
import re
from collections import Counter
from collections.abc import Callable
from datetime import date, time
from decimal import Decimal
from typing import Any, Literal, NamedTuple

import numpy as np

from monitor.schema.cells import (
    LEADING_ZERO,
    NO_NUMBER,
    PLAIN_NUMBERS,
    Invalid,
    Moment,
    is_unsent,
    number,
    vector,
    vector_text,
)
from monitor.schema.coerce import Column

ColumnType = Literal["number", "vector", "time", "text", "code", "label"]  # a label is a declared category

_TIMES = date | time | Moment
_SAMPLE = 2000
_MANY_NUMBERS = 20  # different ones; more than a set of codes would have
_FORMATTED_NUMBER = re.compile(r"[-+−(]?[$€£¥₹]? ?-?\d[\d.,'’ \xa0\u202f]*(?:[eE][-+]?\d+)? ?[%$€£¥₹]?[-)]?")
_SYMBOL = re.compile("[%$€£¥₹]")
_LONGEST_BLANK = max(map(len, NO_NUMBER | {"-nan"}))
_REPEATS = 5  # of each code, on average
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = re.compile(
    rf"(?:\d{{4}}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d\d){{1,2}}"
    rf"|(?:\d\d?[- ]{_MONTH}|{_MONTH} \d\d?),?[- ](?:\d\d){{1,2}})(?:(?:T|,? )\d.*)?|\d\d?:\d\d:\d\d.*",
    re.IGNORECASE,
)
_WITH_UNIT = re.compile(r"[-+−]?\d+([.,]\d+)?[ \xa0°][^\d\s]{1,6}")
_ADDRESS = re.compile(r"\d+(?:\.\d+){2,}")  # or a version
# These two match all that they name and a little more, in a fraction of the time that an exact test takes.
_LIKE_NUMBER = re.compile(rf"[\W\deE]*|{_WITH_UNIT.pattern}")
_LIKE_VALUE = re.compile(
    rf"{DATE.pattern}|{_LIKE_NUMBER.pattern}|(?:array\(|tensor\()?[\[{{]\s*(?:-?\.?\d|np\.|nan\b)(?s:.*)", re.IGNORECASE
)


class Guess(NamedTuple):
    kind: ColumnType
    width: int = 0  # of a vector


def guess(cells: Column) -> Guess | None:
    """None while the column has no value. Lists that are not of numbers make a vector of no width."""
    if isinstance(cells, np.ndarray):
        if cells.ndim == 2:
            return Guess("vector", cells.shape[1]) if cells.size and not is_unsent(cells[0]) else None
        return None if np.isnan(cells).all() else Guess("time" if cells.dtype.kind == "M" else "number")
    if (kinds := set(map(type, cells))) <= PLAIN_NUMBERS:
        return Guess("number") if any(cell is not None and cell == cell for cell in cells) else None
    if not (present := sampled(_present(cells, kinds))):
        return None
    lists = [cell for cell in present if isinstance(cell, list | dict | np.ndarray) or _fits(cell, _written_vector)]
    if 2 * len(lists) > len(present):
        widths = Counter(width for cell in lists if (width := _fits(cell, _length)))
        return Guess("vector", widths.most_common(1)[0][0] if 2 * widths.total() > len(lists) else 0)
    if set(map(type, present)) <= PLAIN_NUMBERS:
        return Guess("number")
    texts = [str(cell).strip() for cell in present]
    dates = sum(isinstance(c, _TIMES) or bool(DATE.fullmatch(t)) for c, t in zip(present, texts, strict=True))
    if 2 * dates > len(texts):
        return Guess("time")
    return Guess("number" if 2 * sum(map(_numeric, texts)) >= len(texts) or many_numbers(set(texts)) else "text")


def _present(cells: list[Any], kinds: set[type]) -> list[Any]:
    if kinds <= {str, bool, type(None)}:
        blanks = {cell for cell in set(cells) if cell is None or _fits(cell, _blank)}
        return [cell for cell in cells if cell not in blanks] if blanks else cells
    return [cell for cell in cells if cell is not None and not _fits(cell, _blank)]


def are_words(sample: list[Any]) -> bool:
    """Whether the cells are varied texts, of which hardly any could be a number, a date or a vector."""
    if set(map(type, sample)) != {str}:
        return False
    others = len(list(filter(_LIKE_VALUE.fullmatch, map(str.strip, sample))))
    return 10 * others <= len(sample) < 4 * len(set(sample))


def are_codes(cells: Column, typed: bool) -> bool:
    """Whether numbers are labels: with a leading zero, or a few that repeat and have a unit or are typed as text."""
    if isinstance(cells, np.ndarray) or not set(map(type, cells)) <= {str, type(None)}:
        return False
    texts = [cell.strip() for cell in sampled(cells) if cell is not None]
    numbers = set(filter(_numeric, set(texts)))
    few = len(numbers) <= min(_MANY_NUMBERS, len(texts) / _REPEATS)
    if not all(map(str.isdigit, numbers)):
        with_unit = sum(bool(_SYMBOL.search(text) or _WITH_UNIT.fullmatch(text)) for text in numbers)
        return few and 2 * with_unit >= len(numbers)
    return (typed and few) or any(map(LEADING_ZERO.match, numbers))


def value_length(cell: object) -> int:
    """That of a vector, 0 for any other value, and -1 for none."""
    return -1 if cell is None or _fits(cell, _blank) else _fits(cell, _length) or 0


def sampled(cells: Column) -> list[Any]:
    return list(cells[:: max(1, len(cells) // _SAMPLE) | 1])


def _fits(cell: object, test: Callable[[Any], Any]) -> Any:
    try:
        return test(cell)
    except Invalid:
        return None


def _blank(cell: object) -> bool:
    if isinstance(cell, str) and len(cell.strip()) > _LONGEST_BLANK:
        return is_unsent(cell)
    return is_unsent(cell) or (isinstance(cell, str | float | Decimal) and math.isnan(number(cell)))


def _length(cell: object) -> int:
    values = vector(cell)
    return 0 if values is None else len(values)


def _written_vector(cell: object) -> bool:
    return isinstance(cell, str) and bool(re.match(r"\s*-?\.?\d", vector_text(cell) or ""))


def _numeric(text: str | None) -> bool:
    if text is None or not _LIKE_NUMBER.fullmatch(text) or _ADDRESS.fullmatch(text):
        return False
    if measure := _WITH_UNIT.fullmatch(text):
        return bool(measure[1])  # "3 years" may well be a category
    return bool(_FORMATTED_NUMBER.fullmatch(text)) or math.isfinite(_fits(text, number) or math.nan)


def many_numbers(distinct: set[Any]) -> bool:
    likely = filter(_LIKE_NUMBER.fullmatch, distinct - {None})
    numbers = sum(_numeric(text) or bool(_WITH_UNIT.fullmatch(text)) for text in likely)
    return numbers > _MANY_NUMBERS and 2 * numbers > len(distinct)
