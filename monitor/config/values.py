"""The kinds of value that settings take."""

import re
from typing import Annotated, Self

import msgspec

Count = Annotated[int, msgspec.Meta(ge=1)]
Text = Annotated[str, msgspec.Meta(min_length=1)]

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_PART = r"(\d+(?:\.\d+)?) ?(ms|[smhdw]) ?"
_LONGEST = 3650 * 86400


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A mapping in the config. `__post_init__` may raise ValueError for a rule that spans keys."""


class Duration(float):
    """Seconds."""

    allowed = "a duration of up to ten years, such as 30s, 10m, 1h30m or 7d"

    @classmethod
    def parse(cls, value: object) -> Self:
        text = str(value).strip()
        if re.fullmatch(f"(?:{_PART})+", text):
            seconds = sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text))
        else:
            seconds = float(text) if re.fullmatch(r"\d+(\.\d+)?", text) else -1
        if not 0 <= seconds <= _LONGEST:
            raise ValueError(f"expected {cls.allowed}")
        return cls(seconds)

    def __str__(self) -> str:
        if self < 10:
            return f"{self:.2g}s"
        rest, parts = round(self), []
        for unit in "dhms":
            count, rest = divmod(rest, int(_UNITS[unit]))
            parts.append(f"{count}{unit}" if count else "")
        largest = next(i for i, part in enumerate(parts) if part)
        return "".join(parts[largest : largest + 2])


def ago(then: float, now: float) -> str:
    """To the second. A time that is ahead of this clock was 0s ago."""
    return f"{Duration(max(round(now - then), 0))} ago"


class Location(str):
    """A URL such as s3://bucket/prefix, or a path, which the loader makes absolute."""

    __slots__ = ()
    allowed = "a path or a URL"

    @property
    def is_local(self) -> bool:
        return "://" not in self


class Secret:
    """Text that no repr, log line or encoder can show by accident."""

    allowed = "text"

    def __init__(self, text: str) -> None:
        self._text = text

    def reveal(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return "***"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and other._text == self._text

    def __hash__(self) -> int:
        return hash(self._text)
