"""JSON text as dicts, lists and scalars."""

import json
from typing import Any

import msgspec

from monitor.formats.framing import unframed
from monitor.schema.cells import Invalid
from monitor.schema.limits import MAX_CONTAINERS, MAX_MESSAGE_BYTES


def parse_json(value: bytes) -> Any:
    if is_too_large(value):
        raise Invalid("too_large")
    value = unframed(value)
    try:
        try:
            return msgspec.json.decode(value)
        except (msgspec.DecodeError, UnicodeError):
            # Python's own encoder writes bare NaN and Infinity, which only its own parser takes.
            return json.loads(value.decode("utf-8-sig", errors="replace"))
    except ValueError:
        raise Invalid("malformed") from None
    except RecursionError:
        raise Invalid("too_large") from None


def is_too_large(value: bytes) -> bool:
    """Known before parsing, which would take some 70 bytes of memory for each `[]`."""
    if len(value) <= MAX_CONTAINERS:
        return False
    return len(value) > MAX_MESSAGE_BYTES or value.count(b"[") + value.count(b"{") > MAX_CONTAINERS
