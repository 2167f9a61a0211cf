"""Shares out a limited number of rows among partitions."""

import math
from collections.abc import Callable, Mapping
from itertools import accumulate, pairwise

# A backlog of up to this many seconds' worth is read late rather than skipped, so that a burst loses nothing.
SLACK_SECONDS = 5
# As where each request has its response. Fewer is taken for a passing run of messages without rows.
FEWEST_ROWS_A_MESSAGE = 0.5


def apportion(total: int, sizes: Mapping[int, int]) -> dict[int, int]:
    """Whole shares in proportion to `sizes`, none above its size, that add up to `total` where there is enough."""
    whole = sum(sizes.values())
    edges = [size * min(total, whole) // (whole or 1) for size in accumulate(sizes.values(), initial=0)]
    return {key: high - low for key, (low, high) in zip(sizes, pairwise(edges), strict=True)}


class Budget:
    """Grants offsets once a second: as many as hold `rate` rows, going by the messages that were lately read."""

    def __init__(self, rate: int, clock: Callable[[], float]) -> None:
        self._rate, self._clock = rate, clock
        self._due_at = clock()
        self._messages = self._rows = 0.0  # each grant halves both
        self._assumed = 1.0  # rows a message, in the last grant
        self._fraction = 0.0  # of an offset, left from the last grant

    @property
    def wait(self) -> float:
        """Seconds until the next grant."""
        return max(0.0, self._due_at - self._clock())

    def observe(self, messages: int, rows: int) -> None:
        """Notes what the messages held. A grant that proves much too large ends at once."""
        self._messages += messages
        self._rows += rows
        if self._rows > 2 * self._assumed * self._messages:
            self._due_at = min(self._due_at, self._clock())

    def grant(self, backlog: Mapping[int, range]) -> dict[int, range]:
        """What to read of each backlog. The offsets before that are to be skipped, the same share of each."""
        now = self._clock()
        self._due_at = self._due_at + 1 if now < self._due_at + 1 else now + 1
        if self._messages >= 1:
            self._assumed = max(self._rows / self._messages, FEWEST_ROWS_A_MESSAGE)
            self._messages, self._rows = self._messages / 2, self._rows / 2
        rate = self._rate / self._assumed
        offsets, self._fraction = divmod(rate + self._fraction, 1)
        kept = apportion(math.ceil(rate * SLACK_SECONDS), {partition: len(span) for partition, span in backlog.items()})
        granted = apportion(int(offsets), kept)
        starts = {partition: span.start + len(span) - kept[partition] for partition, span in backlog.items()}
        return {partition: range(start, start + granted[partition]) for partition, start in starts.items()}
