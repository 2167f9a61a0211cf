"""Reads several partitions as one stream in time order, in bounded memory."""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Mapping
from itertools import chain

from monitor.schema.messages import NO_MESSAGES, Messages
from monitor.sources.base import NO_END, Polled
from monitor.sources.kafka.client import EARLIEST, LATEST, Chunk, Fetcher, Original
from monitor.sources.merge import Merge
from monitor.sources.rate_limit import Budget

log = logging.getLogger(__name__)

# How long all the others wait for a partition that has unread offsets and gives no message.
STALL_SECONDS = 5.0
_ORIGINAL_OVERHEAD = 500  # the objects that hold a key and headers


class PastTheEnd(Exception):
    """A partition no longer reaches the offset that was being read."""

    def __init__(self, partition: int) -> None:
        self.partition = partition


class Reader:
    """Each partition has an equal share of the fetcher's `waiting_bytes`.

    Once half of those are taken, a partition that has half its share waiting is not fetched from until that is nearly
    used. Batches come whole and can overshoot, so when all are taken the excess is dropped and fetched again.
    """

    def __init__(
        self,
        fetcher: Fetcher,
        offsets: Callable[[Collection[int], int], dict[int, int]],
        starts: Mapping[int, int],
        budget: Budget | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`offsets` leaves out the partitions that do not answer."""
        self._fetcher, self._offsets, self._budget, self._clock = fetcher, offsets, budget, clock
        self._merge = Merge(starts)
        self._share = fetcher.waiting_bytes // max(len(starts), 1)
        self._unread = {p: range(start, start if budget else NO_END) for p, start in starts.items()}
        self._ends = dict.fromkeys(starts, NO_END)
        self._ready = deque[Messages]()
        self._stalled: set[int] = set()
        self._full: set[int] = set()
        self._waited = 0.0
        self._skipped = 0

    def poll(self, timeout: float) -> Polled:
        """One batch, after at most one fetch. It may be empty before the timeout, while partitions catch up."""
        if not self._ready:
            if self._budget and self._unread:
                self._spend(self._budget)
                timeout = min(timeout, self._budget.wait)
            self._fetch(timeout)
            self._ready.extend(self._merge.release(self._behind() - self._stalled))
        skipped, self._skipped = self._skipped, 0
        return Polled(self._ready.popleft() if self._ready else NO_MESSAGES, skipped)

    def lags(self, ends: Mapping[int, int]) -> dict[int, int]:
        """Each partition's offsets that have not been polled, by these ends or by later ones that fetches told."""
        ready = Counter(chain.from_iterable(messages.partitions.tolist() for messages in self._ready))
        told = {p: max(ends.get(p, 0), 0 if end == NO_END else end) for p, end in self._ends.items()}
        return {p: len(span) + len(self._merge.lanes[p].keys) + ready[p] for p, span in self._backlog(told).items()}

    def position(self, partition: int) -> int | None:
        return self._unread[partition].start if partition in self._unread else None

    def holds(self, partition: int) -> bool:
        """Whether it has messages that wait for their turn."""
        return bool(self._merge.lanes[partition].size)

    def _backlog(self, ends: Mapping[int, int]) -> dict[int, range]:
        return {p: range(span.start, ends[p]) for p, span in self._unread.items() if p in ends}

    def _behind(self) -> set[int]:
        return {p for p, span in self._unread.items() if span and span.start < self._ends[p]}

    def _spend(self, budget: Budget) -> None:
        if not budget.wait:
            ends = self._offsets(self._unread, LATEST)
            self._ends |= ends
            for partition, span in budget.grant(self._backlog(ends)).items():
                self._skipped += span.start - self._unread[partition].start
                self._unread[partition] = span

    def _fetch(self, timeout: float) -> None:
        lanes, behind = self._merge.lanes, self._behind() - self._stalled
        crowded = sum(lane.size for lane in lanes.values()) > self._fetcher.waiting_bytes // 2
        suspects = lanes if crowded else self._full
        self._full = {p for p in suspects if lanes[p].size > self._share // (8 if p in self._full else 2)}
        room = [p for p, span in self._unread.items() if span and p not in self._full]
        wanted = {p: self._unread[p] for p in sorted(room, key=lambda p: lanes[p].last_key)}
        awaited = {p for p in behind if not lanes[p].size}
        began = self._clock()
        chunks = self._fetcher.fetch(wanted, timeout, behind=bool(behind.intersection(wanted)))
        for chunk in chunks:
            self._add(chunk)
        self._shed()
        served = {chunk.partition for chunk in chunks if len(chunk.messages)}
        self._stalled -= served
        # Under a quota a partition is slow, not stalled, and going on without it would spoil the order.
        silent = awaited and not awaited & served and began >= self._fetcher.throttled_until
        self._waited = self._waited + self._clock() - began if silent else 0
        if self._waited >= STALL_SECONDS:
            log.warning("partitions %s give no messages: going on without them for now", sorted(awaited))
            self._stalled |= awaited
            self._waited = 0

    def _add(self, chunk: Chunk) -> None:
        partition = chunk.partition
        unread = self._unread[partition]
        if chunk.out_of_range:
            position = self._first_retained(partition, unread.start)
        else:
            self._ends[partition], position = chunk.end, chunk.span.stop
            self._skipped += chunk.unreadable
            self._merge.lanes[partition].add(chunk.messages, self._attached_bytes(chunk.messages))
        self._unread[partition] = range(position, unread.stop)

    def _attached_bytes(self, messages: Messages) -> int:
        values = messages.values if self._fetcher.originals else ()
        return sum([value.attached_bytes + _ORIGINAL_OVERHEAD for value in values if type(value) is Original])

    def _shed(self) -> None:
        lanes = self._merge.lanes
        if sum(lane.size for lane in lanes.values()) > self._fetcher.waiting_bytes:
            for partition, lane in lanes.items():
                if (dropped := lane.trim(self._share)) is not None:
                    self._unread[partition] = range(dropped, self._unread[partition].stop)

    def _first_retained(self, partition: int, position: int) -> int:
        if (first := self._offsets([partition], EARLIEST).get(partition, position)) <= position:
            # Starting over is drastic, and confluent-kafka can report an offset that it went on to by itself.
            if self._offsets([partition], LATEST).get(partition, position) < position:
                raise PastTheEnd(partition)
            return position
        log.warning("partition %d: retention removed offsets %d to %d unread", partition, position, first - 1)
        self._skipped += first - position
        return first
