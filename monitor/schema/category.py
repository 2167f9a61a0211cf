"""The one spelling of a category's value, whichever format it came in."""

import re
import unicodedata
from collections.abc import Collection

MAX_CATEGORY_LENGTH = 256
# NA and None are not among these: each may be a real value.
NO_TEXT = frozenset({"", "n/a", "#n/a", "<na>", "nan", "null", "\\n"})
# What Debezium sends for a large value that an update left alone.
UNSENT = "__debezium_unavailable_value"
# As databases, spreadsheets and languages write them. Only a column that holds nothing else is read by these.
_BOOLEANS = (("true", "false"), ("t", "f"), ("yes", "no"), ("y", "n"), ("on", "off"), ("1", "0"))
_TRUTH = {word: word == pair[0] for pair in _BOOLEANS for word in pair}

_WHOLE = re.compile(r"(-?)0*(\d+?)(?:\.0+)?")


def category(cell: object) -> str | None:
    """The same text for true, "True" and "TRUE", and for 3, 3.0, "3" and "03". None where missing."""
    if cell is None:
        return None
    text = cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
    text = unicodedata.normalize("NFC", text.strip()[:MAX_CATEGORY_LENGTH])
    lower = text.lower()
    if lower in NO_TEXT or text == UNSENT:
        return None
    if lower in ("true", "false"):
        return lower
    whole = _WHOLE.fullmatch(text)
    # JSON can spell half of a surrogate pair, which nothing downstream could write out.
    return whole[1] + whole[2] if whole else text.encode(errors="replace").decode()


def truth(cell: object) -> bool | None:
    """None for a cell that is no spelling of true or false."""
    return _TRUTH.get((category(cell) or "").lower())


def boolean_category(spelling: tuple[str, str], cell: object) -> str | None:
    value = truth(cell)
    return category(cell) if value is None else spelling[not value]


def boolean_spelling(texts: Collection[str]) -> tuple[str, str] | None:
    """How a column with these values spells true and false, if it holds nothing else.

    T, F and N may be three grades, so two spellings count as one only where the other is true or false itself.
    """
    for pair in _BOOLEANS:
        if texts and all(text.lower() in (*pair, "true", "false") for text in texts):
            written = {text.lower(): text for text in sorted(texts)}
            return written.get(pair[0], pair[0]), written.get(pair[1], pair[1])
    return None
