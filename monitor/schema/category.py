"""The one spelling of a category's value, whichever format it came in."""

import re

MAX_CATEGORY_LENGTH = 256
# NA and None are not among these: each may be a real value.
NO_TEXT = frozenset({"", "n/a", "#n/a", "<na>", "nan", "null", "\\n"})

_WHOLE = re.compile(r"(-?)0*(\d+?)(?:\.0+)?")


def category(cell: object) -> str | None:
    """The same text for true, "True" and "TRUE", and for 3, 3.0, "3" and "03". None where missing."""
    if cell is None:
        return None
    text = cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
    text = text.strip()[:MAX_CATEGORY_LENGTH]
    lower = text.lower()
    if lower in NO_TEXT:
        return None
    if lower in ("true", "false"):
        return lower
    whole = _WHOLE.fullmatch(text)
    # JSON can spell half of a surrogate pair, which nothing downstream could write out.
    return whole[1] + whole[2] if whole else text.encode(errors="replace").decode()
