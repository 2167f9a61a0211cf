"""How far the judged windows reach in each partition, and the state that is committed with those offsets."""

import statistics
from collections.abc import Collection, Mapping
from typing import Self, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.daemon.activity import Activity
from monitor.daemon.commit_metadata import CommitMetadata, JudgedWindow, encode_window
from monitor.detection.verdict import State, Streak, Verdict
from monitor.refit.onset import Onset, next_onset, rising
from monitor.schema.messages import Messages


class Checkpoint:
    """Holds a few numbers for each partition, however long a window is."""

    def __init__(self, version: str, offsets: Mapping[int, int]) -> None:
        self.version = version
        self.streak = Streak()
        self.onset: Onset | None = None
        self.last: JudgedWindow | None = None
        self.offsets = dict(offsets)  # no row before these is still to be judged
        self._next: dict[int, int] = {}
        self._window_start: dict[int, int] = {}
        self._window_time: float | None = None

    @classmethod
    def restore(
        cls, version: str, offsets: Mapping[int, int], metadata: Mapping[int, CommitMetadata], stale_after: float
    ) -> Self:
        """Go on from the commits that were made under this version."""
        checkpoint = cls(version, offsets)
        if own := {partition: each for partition, each in metadata.items() if each.version == version}:
            chosen = _worst_recent(own.values(), stale_after)
            onsets = {
                partition: each.onset_offset
                for partition, each in own.items()
                if each.onset_offset is not None and each.onset_time == chosen.onset_time
            }
            checkpoint.streak, checkpoint.last = chosen.streak, chosen.last_window()
            checkpoint.onset = Onset(chosen.onset_time, onsets) if rising(chosen.streak) else None
        return checkpoint

    def rewound(self, version: str, same_model: bool) -> "Checkpoint":
        """With the open window empty again. Another model's state is of no use."""
        checkpoint = Checkpoint(version, self.offsets)
        if same_model:
            checkpoint.streak, checkpoint.onset, checkpoint.last = self.streak, self.onset, self.last
        return checkpoint

    def advance(self, messages: Messages, part: slice) -> None:
        """These messages went into the open window."""
        partitions, offsets = messages.partitions[part], messages.offsets[part]
        ends = next_offsets(partitions, offsets)
        for partition in ends.keys() - self._window_start.keys():
            self._window_start[partition] = int(offsets[partitions == partition][0])
        self._next |= ends
        if self._window_time is None and (known := np.isfinite(times := messages.times[part])).any():
            # A median, so that one stamp from long ago cannot drag the onset back.
            self._window_time = statistics.median(times[known][:9].tolist())

    def close_window(self, verdict: Verdict, now: float, repeats: int) -> None:
        """The open window was judged."""
        self.onset = next_onset(self.onset, self.streak, verdict, Onset(self._window_time, self._window_start))
        self.record(verdict, now, repeats)
        self.pass_messages()

    def record(self, verdict: Verdict, now: float, repeats: int) -> None:
        since = self.last.since if self.last and self.last.verdict.state == verdict.state else now
        self.streak, self.last = verdict.streak, JudgedWindow(verdict, now, since, repeats)
        if not rising(self.streak):
            self.onset = None

    def pass_messages(self) -> None:
        """No row of the messages so far waits to be judged."""
        self.offsets |= self._next
        self._window_start, self._window_time = dict(self._next), None

    def positions(self, activity: Activity, now: float) -> dict[int, tuple[int, str]]:
        """What to commit."""
        onset, window = self.onset or Onset(None, {}), encode_window(self.last)
        waiting = None if activity.last_row_at else activity.quiet_since
        shared = CommitMetadata(self.version, self.streak, now, onset.time, window=window)
        shared.last_row_at, shared.quiet_since = activity.last_row_at, waiting
        positions = {}
        for partition, offset in self.offsets.items():
            shared.onset_offset, shared.read_to = onset.offsets.get(partition), activity.read_to.get(partition, 0)
            positions[partition] = offset, msgspec.json.encode(shared).decode()
        return positions


def _worst_recent(commits: Collection[CommitMetadata], stale_after: float) -> CommitMetadata:
    """Where the partitions had several owners, one's health must not end another's alert, unless that was stale."""
    latest = max(each.last_row_at or 0 for each in commits)
    recent = [each for each in commits if (each.last_row_at or 0) >= latest - stale_after]
    return max(recent, key=lambda each: (get_args(State).index(each.streak.state), each.written))


def next_offsets(partitions: NDArray[np.int32], offsets: NDArray[np.int64]) -> dict[int, int]:
    """For each partition that is there, the offset after its last."""
    newest = np.full(partitions.max(initial=0) + 1, -1)
    np.maximum.at(newest, partitions, offsets)
    present = np.flatnonzero(newest >= 0)
    return dict(zip(present.tolist(), (newest[present] + 1).tolist(), strict=True))
