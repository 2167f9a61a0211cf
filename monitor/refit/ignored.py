"""A source as it reads with the spans of `driftmon ignore` cut out."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from monitor.schema.messages import Messages
from monitor.sources.base import Replay
from monitor.store.records import Span


class WithoutIgnored:
    """A `Replay` whose offsets close up over the ignored spans, so that counting and sampling need not know of them.

    The messages that it reads keep their true offsets. `ignored` is in time order, and its spans do not overlap.
    """

    def __init__(self, replay: Replay, ignored: Sequence[Span]) -> None:
        self._replay, self._ignored = replay, ignored
        self._holes: dict[int, list[range]] = {}
        for span in ignored:
            for partition, hole in replay.extent(span.since, span.until).items():
                if hole:
                    self._holes.setdefault(partition, []).append(hole)

    def closed_up(self, ranges: Mapping[int, range]) -> dict[int, range]:
        """True offsets as this replay counts them."""
        return {p: range(self._closed_up(p, span.start), self._closed_up(p, span.stop)) for p, span in ranges.items()}

    def true_ranges(self, ranges: Mapping[int, range]) -> dict[int, range]:
        """The true offsets from the first to the last of each range."""
        pieces = {p: [piece for piece in self._true(p, span) if piece] or [span] for p, span in ranges.items()}
        return {p: range(found[0].start, found[-1].stop) for p, found in pieces.items()}

    def extent(self, since: float | None = None, until: float | None = None) -> dict[int, range]:
        return self.closed_up(self._replay.extent(since, until))

    def read(self, partition: int, spans: Sequence[range]) -> Iterator[Messages]:
        pieces = [piece for span in spans for piece in self._true(partition, span) if piece]
        for messages in self._replay.read(partition, pieces):
            yield from self._outside(messages) if self._ignored else [messages]

    def close(self) -> None:
        self._replay.close()

    def _closed_up(self, partition: int, offset: int) -> int:
        return offset - sum(len(range(hole.start, min(hole.stop, offset))) for hole in self._holes.get(partition, ()))

    def _true(self, partition: int, span: range) -> Iterator[range]:
        for hole in self._holes.get(partition, ()):
            yield range(span.start, min(span.stop, hole.start))
            span = range(max(span.start, hole.start) + len(hole), span.stop + len(hole))
        yield span

    def _outside(self, messages: Messages) -> Iterator[Messages]:
        """A record that arrived late lies beyond its span's offsets, so times are checked as well."""
        inside = np.any([(span.since <= messages.times) & (messages.times < span.until) for span in self._ignored], 0)
        edges = np.flatnonzero(np.diff(inside, prepend=True, append=True))
        return (messages[start:stop] for start, stop in edges.reshape(-1, 2))
