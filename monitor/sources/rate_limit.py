"""Shares out a limited number of rows among partitions."""

from collections.abc import Callable, Mapping
from itertools import accumulate, pairwise

# A backlog of up to this many seconds' worth is read late rather than skipped, so that a burst loses nothing.
SLACK_SECONDS = 5


def apportion(total: int, sizes: Mapping[int, int]) -> dict[int, int]:
    """Whole shares in proportion to `sizes`, none above its size, that add up to `total` where there is enough."""
    whole = sum(sizes.values())
    edges = [size * min(total, whole) // (whole or 1) for size in accumulate(sizes.values(), initial=0)]
    return {key: high - low for key, (low, high) in zip(sizes, pairwise(edges), strict=True)}


class Budget:
    """Grants `rate` offsets once a second."""

    def __init__(self, rate: int, clock: Callable[[], float]) -> None:
        self._rate, self._clock = rate, clock
        self._due_at = clock()

    @property
    def wait(self) -> float:
        """Seconds until the next grant."""
        return max(0.0, self._due_at - self._clock())

    def grant(self, backlog: Mapping[int, range]) -> dict[int, range]:
        """What to read of each backlog. The offsets before that are to be skipped, the same share of each."""
        now = self._clock()
        self._due_at = self._due_at + 1 if now < self._due_at + 1 else now + 1
        kept = apportion(self._rate * SLACK_SECONDS, {partition: len(span) for partition, span in backlog.items()})
        granted = apportion(self._rate, kept)
        starts = {partition: span.start + len(span) - kept[partition] for partition, span in backlog.items()}
        return {partition: range(start, start + granted[partition]) for partition, start in starts.items()}
