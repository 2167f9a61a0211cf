"""What goes with each committed offset, so that the next owner of a partition goes on where the last left off."""

from collections.abc import Mapping
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from monitor.detection.verdict import Streak, Verdict

_MOST_FEATURES = 3  # as many as an alert names
_WORST_FIRST = ("blame", "faults", "tests", "segments")
_MOST_WINDOW_BYTES = 3000  # brokers refuse metadata of over 4,096
_NO_WINDOW = msgspec.Raw(b"null")


class JudgedWindow(msgspec.Struct, frozen=True):
    verdict: Verdict
    judged_at: float
    since: float  # when its state began
    repeats: int = 0  # how many more times it counts towards patience if no rows follow it


class CommitMetadata(msgspec.Struct, omit_defaults=True):
    version: str
    streak: Streak
    written: float
    onset_time: float | None = None
    onset_offset: int | None = None
    read_to: int = 0
    last_row_at: float | None = None
    quiet_since: float | None = None
    window: msgspec.Raw = _NO_WINDOW  # decoded apart, so that one in another release's form costs nothing else

    def last_window(self) -> JudgedWindow | None:
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(self.window, type=JudgedWindow)
        return None


def decode_metadata(texts: Mapping[int, str]) -> dict[int, CommitMetadata]:
    found = {}
    for partition, text in texts.items():
        # A group's offsets may have been committed by another program, with other metadata.
        with suppress(msgspec.DecodeError):
            found[partition] = msgspec.json.decode(text, type=CommitMetadata)
    return found


def encode_window(window: JudgedWindow | None) -> msgspec.Raw:
    """With as many of its worst features as fit."""
    if window:
        whole = replace(window.verdict, features=(), categories=())
        for count in range(_MOST_FEATURES, -1, -1):
            verdict = replace(whole, **{name: getattr(whole, name)[:count] for name in _WORST_FIRST})
            if len(encoded := msgspec.json.encode(replace(window, verdict=verdict))) <= _MOST_WINDOW_BYTES:
                return msgspec.Raw(encoded)
    return _NO_WINDOW
