"""Undecoded messages, with their places in the source."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Messages:
    """Payloads with their origins. Each partition's offsets rise. Tombstones and aborted records are left out."""

    values: list[bytes]  # empty where the rows came from a table
    partitions: NDArray[np.int32]
    offsets: NDArray[np.int64]
    times: NDArray[np.float64]  # record time in epoch seconds; NaN where absent or not believable

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, part: slice) -> "Messages":
        return Messages(self.values[part], self.partitions[part], self.offsets[part], self.times[part])

    def within(self, span: range) -> "Messages":
        """Of one partition's messages, those whose offsets are in `span`."""
        return self[slice(*self.offsets.searchsorted([span.start, span.stop]))]

    @staticmethod
    def concat(parts: Sequence["Messages"]) -> "Messages":
        if len(parts) <= 1:
            return parts[0] if parts else NO_MESSAGES
        values: list[bytes] = []
        for part in parts:
            values += part.values
        return Messages(
            values,
            np.concatenate([part.partitions for part in parts]),
            np.concatenate([part.offsets for part in parts]),
            np.concatenate([part.times for part in parts]),
        )


NO_MESSAGES = Messages([], np.empty(0, np.int32), np.empty(0, np.int64), np.empty(0))
