"""What one cell means as a number, a vector or a time. Every format goes by these rules."""

import base64
import math
import re
import sys
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from monitor.schema.category import NO_TEXT, UNSENT, truth
from monitor.schema.rows import Reason

PLAIN_NUMBERS = frozenset({float, int, type(None)})
NO_NUMBER = NO_TEXT | {"na", "n.a.", "none", "nil", "nat", "-", "--", "–", "—", "?", "."}
LEADING_ZERO = re.compile(r"0\d+$")  # as a code has, and a measurement has not
_EPOCH, _NAIVE_EPOCH = datetime(1970, 1, 1, tzinfo=UTC), datetime(1970, 1, 1)
_UNSENT_BYTES = UNSENT.encode()
_UNSENT_TEXTS = (UNSENT, base64.b64encode(_UNSENT_BYTES).decode())
# As Python prints an array, a tensor, or numpy's own scalars in a list.
_PRINTED_ARRAY = re.compile(r"(?:array|tensor)\((\[.*\])[^\]]*\)", re.DOTALL)
_PRINTED_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")


class Invalid(Exception):
    """A message or a cell cannot be read."""

    def __init__(self, reason: Reason, feature: str | None = None) -> None:
        self.reason: Reason = reason
        self.feature = feature


class Moment(int):
    """A date or a time that a schema declares: a count since 1970, or since midnight, of units of so many seconds."""

    unit: float

    def __new__(cls, count: int, unit: float) -> Self:
        moment = super().__new__(cls, count)
        moment.unit = unit
        return moment

    def __str__(self) -> str:
        """A date as an export would write it."""
        return str(np.datetime64(int(self), "D")) if self.unit == 86_400 and abs(self) < 2**31 else int.__repr__(self)


def is_unsent(cell: object) -> bool:
    """Whether it is Debezium's placeholder, as text, as bytes or as the array of either."""
    if isinstance(cell, list | np.ndarray):
        if len(cell) == 1:
            return isinstance(cell[0], str) and is_unsent(cell[0])
        return len(cell) == len(_UNSENT_BYTES) and list(cell) == list(_UNSENT_BYTES)
    return isinstance(cell, str | bytes) and cell in (*_UNSENT_TEXTS, _UNSENT_BYTES)


def number(cell: object) -> float:
    """NaN where missing."""
    if cell is None:
        return math.nan
    if isinstance(cell, str):
        return _written_number(cell.strip())
    if isinstance(cell, bool) or not isinstance(cell, int | float | Decimal):
        raise Invalid("not_a_row" if is_unsent(cell) else "not_a_number")
    try:
        return float(cell)
    except OverflowError:
        return sys.float_info.max


def number_or_boolean(cell: object) -> float:
    """For a column of 0 and 1, which another writer may spell false and true."""
    try:
        return number(cell)
    except Invalid:
        if (value := truth(cell)) is not None:
            return float(value)
        raise


def _written_number(text: str) -> float:
    if text.lower() in NO_NUMBER:
        return math.nan
    if text in _UNSENT_TEXTS:
        raise Invalid("not_a_row")
    if "_" in text:  # Python alone reads 2024_01 as a number
        raise Invalid("not_a_number")
    try:
        return float(text.replace("−", "-"))
    except ValueError:
        raise Invalid("not_a_number") from None


def vector(cell: object) -> NDArray[np.float64] | None:
    """A list of numbers, or one written out as "[1, 2]", "[1. 2.]" or "{1,2}". None where missing."""
    if isinstance(cell, np.ndarray):
        return cell
    if isinstance(cell, str) and (inner := vector_text(cell)) is not None:
        cell = inner.split("," if "," in inner else None)
    if not isinstance(cell, list):
        if math.isnan(number(cell)):
            return None
        raise Invalid("wrong_length")
    kinds = set(map(type, cell))
    if kinds <= PLAIN_NUMBERS or (kinds == {str} and "_" not in "".join(cell)):
        try:
            return np.fromiter(cell, np.float64, len(cell))
        except (OverflowError, ValueError):
            pass
    return np.fromiter(map(number, cell), np.float64, len(cell))


def vector_text(cell: str) -> str | None:
    """What is between the brackets of a vector that is written out."""
    text = cell.strip()
    if text.endswith(")") and (printed := _PRINTED_ARRAY.fullmatch(text)):
        text = printed[1]
    if text[:1] + text[-1:] not in ("[]", "{}"):
        return None
    return _PRINTED_SCALAR.sub(r"\1", text[1:-1]) if "np." in text else text[1:-1]


def seconds(cell: object) -> float:
    """Epoch seconds from ISO 8601 text, a date, or an epoch number in s, ms, µs or ns. UTC unless it says otherwise."""
    if type(cell) is str and cell[4:5] == cell[7:8] == "-":  # the usual case, which no number could be
        try:
            moment = datetime.fromisoformat(cell)
            return (moment - (_EPOCH if moment.tzinfo else _NAIVE_EPOCH)).total_seconds()
        except ValueError:
            pass
    if isinstance(cell, Moment):
        return number(cell) * cell.unit
    if isinstance(cell, datetime):
        return (cell if cell.tzinfo else cell.replace(tzinfo=UTC)).timestamp()
    if isinstance(cell, date):
        return seconds(datetime.combine(cell, time()))
    try:
        return float(epoch_seconds(number(cell)))
    except Invalid:
        try:
            return seconds(datetime.fromisoformat(str(cell).strip().removesuffix(" UTC").replace("/", "-", 2)))
        except ValueError:
            raise Invalid("malformed") from None


def epoch_seconds(values: Any) -> Any:
    """The unit shows in the size: 1e11 is the year 5138 in seconds, and 1973 in milliseconds."""
    size = abs(values)
    return values / 1000.0 ** ((size >= 1e11) * 1 + (size >= 1e14) + (size >= 1e17))


def sized_vector(cell: object, width: int) -> NDArray[np.float64] | float:
    values = vector(cell)
    if values is None:
        return np.nan
    if len(values) != width:
        raise Invalid("not_a_row" if is_unsent(values) else "wrong_length")
    return values
