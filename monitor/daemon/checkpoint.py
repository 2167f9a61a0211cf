"""How far the judged windows reach in each partition, and the notes that carry a streak across restarts."""

import contextlib
import statistics
from collections.abc import Mapping
from typing import Self

import msgspec
import numpy as np

from monitor.detection.verdict import Streak, Verdict
from monitor.refit.policy import Onset
from monitor.schema.messages import Messages


class _Note(msgspec.Struct, omit_defaults=True):
    """The metadata of one partition's commit."""

    version: str
    streak: Streak
    written: float
    onset_time: float | None = None
    onset_offset: int | None = None


class Checkpoint:
    """Holds a few numbers for each partition, however long a window is."""

    def __init__(self, version: str, streak: Streak, onset: Onset | None = None) -> None:
        self.version = version
        self.streak = streak
        self.onset = onset
        self._next: dict[int, int] = {}
        self._window_start: dict[int, int] = {}
        self._window_time: float | None = None

    @classmethod
    def restore(cls, version: str, texts: Mapping[int, str]) -> Self:
        """Go on from the newest note that was written under this version."""
        notes = {}
        for partition, text in texts.items():
            # A group's offsets may have been committed by another program, with other metadata.
            with contextlib.suppress(msgspec.DecodeError):
                if (note := msgspec.json.decode(text, type=_Note)).version == version:
                    notes[partition] = note
        if not notes:
            return cls(version, Streak())
        newest = max(notes.values(), key=lambda note: note.written)
        offsets = {
            partition: note.onset_offset
            for partition, note in notes.items()
            if note.onset_offset is not None and note.onset_time == newest.onset_time
        }
        return cls(version, newest.streak, Onset(newest.onset_time, offsets) if _rising(newest.streak) else None)

    def advance(self, messages: Messages, part: slice) -> None:
        """These messages went into the open window."""
        partitions, offsets = messages.partitions[part], messages.offsets[part]
        newest = np.full(partitions.max(initial=0) + 1, -1)
        np.maximum.at(newest, partitions, offsets)
        present = np.flatnonzero(newest >= 0).tolist()
        for partition in set(present) - self._window_start.keys():
            self._window_start[partition] = int(offsets[partitions == partition][0])
        self._next.update(zip(present, (newest[present] + 1).tolist(), strict=True))
        if self._window_time is None and (known := np.isfinite(times := messages.times[part])).any():
            # A median, so that one stamp from long ago cannot drag the onset back.
            self._window_time = statistics.median(times[known][:9].tolist())

    def close_window(self, verdict: Verdict, now: float) -> dict[int, tuple[int, str]]:
        """The open window was judged. Returns what to commit."""
        streak = verdict.streak
        if verdict.finding == "broken" or not _rising(streak):
            self.onset = None
        elif self.onset is None or _rising(streak) == "drifted" != _rising(self.streak):
            self.onset = Onset(self._window_time, self._window_start)
        self.streak, self._window_start, self._window_time = streak, dict(self._next), None
        return {partition: (offset, self._note(partition, now)) for partition, offset in self._next.items()}

    def _note(self, partition: int, now: float) -> str:
        onset = self.onset or Onset(None, {})
        return msgspec.json.encode(
            _Note(self.version, self.streak, now, onset.time, onset.offsets.get(partition))
        ).decode()


def _rising(streak: Streak) -> str | None:
    """The worst change that the streak shows, or is on its way to showing."""
    return next((state for state in ("drifted", "shifted") if streak.state == state or streak.runs.get(state)), None)
