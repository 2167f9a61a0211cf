"""Phrases that messages in every package use."""

import difflib
import re
from collections.abc import Callable, Iterable, Sequence

_LISTED = 8


def listed(names: Sequence[str]) -> str:
    """The first few, and how many more there are."""
    rest = len(names) - _LISTED
    return ", ".join(names[:_LISTED]) + (f" and {rest:,} more" if rest > 0 else "")


def did_you_mean(given: str, known: Iterable[str], quote: Callable[[str], str] = repr, likeness: float = 0.6) -> str:
    """A sentence with a space before it, or nothing if no known name is as alike as `likeness`, from 0 to 1."""
    return "".join(f" Did you mean {quote(near)}?" for near in difflib.get_close_matches(given, known, 1, likeness))


def percent(share: float) -> str:
    """With a decimal only where it tells something: 30%, 2.5%, 0%."""
    return f"{share:.0%}" if 0.0995 <= share < 0.995 else f"{share:.1%}".replace(".0%", "%")


def with_options(text: str, options: str) -> str:
    """Add options to each `driftmon` command that begins the text, a line, a code span or a shell function."""
    return re.sub(r"(?m)(?:^|`|\{ )driftmon [a-z]+", lambda found: f"{found[0]} {options}".rstrip(), text)
