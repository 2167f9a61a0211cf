"""The outcome of one check."""

from collections.abc import Generator
from typing import Literal, TypeVar

import msgspec

from monitor.errors import DriftmonError

_T = TypeVar("_T")


class Finding(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    status: Literal["ok", "warning", "error", "skipped"]
    detail: str
    figures: dict[str, float] = {}


# A check yields its findings, and returns what later checks need.
Check = Generator[Finding, None, _T]


def attempt(name: str, check: Check[_T]) -> Check[_T | None]:
    """An error that ends the check becomes its last finding."""
    try:
        return (yield from check)
    except DriftmonError as error:
        yield Finding(name, "error", str(error))
        return None
