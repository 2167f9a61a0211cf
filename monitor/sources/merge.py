"""Merges partitions by record time, in an order that does not depend on how their messages arrived.

Each message gets a key: its time, or one more than the key before it in its partition if that is larger. Keys rise
strictly, so absent, equal and out-of-order times take turns evenly, and the order is that of (key, partition).
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from monitor.schema.messages import NO_MESSAGES, Messages

BATCH_ROWS = 8192
BATCH_BYTES = 6 << 20
_ROW_OVERHEAD = 80  # a bytes object's header, its place in a list, and its origin
_KEYS_PER_MILLISECOND = 1_000_000
_NO_BOUND = np.iinfo(np.int64).max


class Lane:
    """One partition's messages that are waiting for their turn."""

    def __init__(self) -> None:
        self.messages = NO_MESSAGES
        self.keys: NDArray[np.int64] = np.empty(0, np.int64)
        self.last_key = -1
        self.size = 0  # bytes held, roughly

    def add(self, messages: Messages, attached_bytes: int = 0) -> None:
        if not len(messages):
            return
        stamps = np.rint(np.fmax(messages.times, 0) * 1000).astype(np.int64) * _KEYS_PER_MILLISECOND
        steps = np.arange(1, len(messages) + 1)
        keys = np.maximum.accumulate(np.maximum(stamps - steps, self.last_key)) + steps
        self.messages = Messages.concat([self.messages, messages]) if len(self.keys) else messages
        self.keys, self.last_key = np.concatenate([self.keys, keys]), int(keys[-1])
        self.size += sum(map(len, messages.values)) + _ROW_OVERHEAD * len(messages) + attached_bytes

    def trim(self, size: int) -> int | None:
        """Drop the newest messages until about `size` bytes are left. Gives the first offset dropped, if any."""
        count = max(1, len(self.keys) * size // max(self.size, 1))
        if count >= len(self.keys):
            return None
        dropped = int(self.messages.offsets[count])
        self._keep(slice(count))
        self.last_key = int(self.keys[-1])
        return dropped

    def take(self, bound: int) -> tuple[Messages, NDArray[np.int64]]:
        count = int(self.keys.searchsorted(bound, "right"))
        taken = self.messages[:count], self.keys[:count]
        self._keep(slice(count, None))
        return taken

    def _keep(self, part: slice) -> None:
        before = len(self.keys)
        self.messages, self.keys = self.messages[part], self.keys[part]
        self.size = self.size * len(self.keys) // before


class Merge:
    def __init__(self, partitions: Iterable[int]) -> None:
        self.lanes = {partition: Lane() for partition in sorted(partitions)}

    def release(self, unfinished: Iterable[int]) -> list[Messages]:
        """In batches, every message that nothing still to come from the `unfinished` partitions could precede."""
        bound = min((self.lanes[partition].last_key for partition in unfinished), default=_NO_BOUND)
        lanes = [lane for lane in self.lanes.values() if len(lane.keys) and lane.keys[0] <= bound]
        if not lanes:
            return []
        size = sum(lane.size for lane in lanes)
        parts, keys = zip(*(lane.take(bound) for lane in lanes), strict=True)
        size -= sum(lane.size for lane in lanes)
        merged = Messages.concat(parts)
        if len(parts) > 1:
            merged = _ordered(merged, np.concatenate(keys).argsort(kind="stable"))
        count = max(-(-len(merged) // BATCH_ROWS), round(size / BATCH_BYTES))
        step = -(-len(merged) // count)
        return [merged[start : start + step] for start in range(0, len(merged), step)]


def _ordered(messages: Messages, order: NDArray[np.intp]) -> Messages:
    values = np.fromiter(messages.values, object, len(messages))[order].tolist()
    return Messages(values, messages.partitions[order], messages.offsets[order], messages.times[order])
