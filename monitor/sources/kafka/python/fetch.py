"""Fetches by offset over kafka-python's connections.

The library's own fetcher is not used. It reads ahead for paused partitions, so its memory grows with their number;
after one corrupt batch it spins for ever; and its record parser would be most of the watcher's CPU.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any
from weakref import WeakSet

from kafka import KafkaConsumer, errors
from kafka.protocol.consumer import FetchRequest

from monitor.config.kafka import KafkaConfig
from monitor.sources.kafka.client import FETCH_BYTES, NO_LEADER, Chunk
from monitor.sources.kafka.python.internals import Connections, may_retry
from monitor.sources.kafka.python.record_batches import Aborted, Batches, first_batch, read_batches
from monitor.sources.kafka.python.records import read_records

WAITING_BYTES = 14 << 20
_SIZES = {
    # The library spends about a millisecond on a request, whatever its size.
    "fetch_max_bytes": 2 * FETCH_BYTES,
    "max_partition_fetch_bytes": FETCH_BYTES // 2,
    # Live rows come when this much has gathered or the wait is over: a fetch has a cost for each partition in it.
    "fetch_min_bytes": FETCH_BYTES // 2,
}
_LEAST_BYTES = 32 << 10
_ENOUGH_RECORDS = 16_384  # to share the cost of a request; more small ones would only take memory
# The watchers of one process divide a fetch's size, down to this, since after an outage they all fetch at once.
_LEAST_SHARE = FETCH_BYTES // 4
_watching = WeakSet["PythonFetcher"]()
_GRACE_SECONDS = 0.5
_BACKOFF_SECONDS = 0.1
_READ_COMMITTED = 1
_LAST_VERSION_WITH_NAMES = 12


class PythonFetcher:
    waiting_bytes = WAITING_BYTES

    def __init__(self, config: KafkaConfig, live: bool) -> None:
        self.originals = live and bool(config.dead_letter_topic)
        self.throttled_until = 0.0
        self._net = Connections(KafkaConsumer, config, **_SIZES)
        self._net.refresh()
        self._topic, self._sizes = config.topic, self._net.client.config
        self._muted_until: dict[int, float] = {}  # for each broker that has throttled this client
        self._in_flight: dict[int, tuple[Any, dict[int, range]]] = {}
        self._answered = threading.Event()
        self._offset_bytes = 1024.0  # fetched for each offset, as last seen
        self._batch_bytes = 0  # of the largest batch that the last answer began a partition with
        self._partitions = 1  # the most that were wanted at once
        if live:
            _watching.add(self)

    def fetch(self, wanted: Mapping[int, range], timeout: float, behind: bool) -> list[Chunk]:
        """Waits for the brokers asked in this call. One that is slow answers a later call, and holds up no other."""
        with self._net.explaining():
            return self._fetch(wanted, timeout, behind)

    def restart(self) -> None:
        """Every answer tells the ends."""

    def close(self) -> None:
        _watching.discard(self)
        self._net.close()

    def _fetch(self, wanted: Mapping[int, range], timeout: float, behind: bool) -> list[Chunk]:
        asked = self._ask(wanted, 0 if behind else timeout)
        awaited = asked or [future for future, _ in self._in_flight.values()]
        deadline = time.monotonic() + timeout + (_GRACE_SECONDS if asked else 0)
        while not all(future.is_done for future in awaited) and self._answered.wait(deadline - time.monotonic()):
            self._answered.clear()
        done = {
            node: self._in_flight.pop(node) for node, (future, _) in list(self._in_flight.items()) if future.is_done
        }
        fetched = [batches for node, (future, spans) in done.items() for batches in self._batches(node, future, spans)]
        chunks = read_records(fetched, self.originals)
        if some := next((chunk.messages.values for chunk in chunks if len(chunk.messages)), None):
            self._offset_bytes = len(some[0]) + 64
        if not awaited:
            time.sleep(min(timeout, _BACKOFF_SECONDS) if wanted else timeout)
        elif done and not any(chunk.span for chunk in chunks):
            at_end = sum(chunk.end <= chunk.span.start for chunk in chunks)
            if at_end < len(wanted):  # a partition is failing, which brokers answer at once
                time.sleep(min(timeout, _BACKOFF_SECONDS))
        return [chunk for chunk in chunks if chunk.span.start == wanted.get(chunk.partition, range(-1, 0)).start]

    def _ask(self, wanted: Mapping[int, range], wait: float) -> list[Any]:
        self._partitions = max(self._partitions, len(wanted))
        by_leader, now = defaultdict[int, dict[int, range]](dict), time.monotonic()
        for partition, span in wanted.items():
            if (leader := self._net.leader(partition)) == NO_LEADER:
                self._net.refresh()
            elif leader not in self._in_flight and now >= self._muted_until.get(leader, 0):
                by_leader[leader][partition] = span
        size = min(self._sizes["fetch_max_bytes"], max(FETCH_BYTES, int(_ENOUGH_RECORDS * self._offset_bytes)))
        size = min(size, max(size // max(len(_watching), 1), _LEAST_SHARE))
        for leader, spans in by_leader.items():
            request = self._request(spans, wait, size // len(by_leader))
            future = self._net.send(request, leader)
            future.add_both(lambda _: self._answered.set())
            self._in_flight[leader] = future, spans
        return [self._in_flight[leader][0] for leader in by_leader]

    def _request(self, spans: Mapping[int, range], wait: float, size: int) -> Any:
        """The broker always gives the first partition a whole batch, and any other nothing unless a batch fits.

        What is over a partition's share of the reader's memory would be dropped, and fetched again.
        """
        share = max(WAITING_BYTES / 2 / self._partitions, 1.1 * self._batch_bytes)
        most = min(share, self._sizes["max_partition_fetch_bytes"])
        partitions = [
            FetchRequest.FetchTopic.FetchPartition(
                partition=partition,
                fetch_offset=span.start,
                partition_max_bytes=max(_LEAST_BYTES, int(min(most, 1.2 * len(span) * self._offset_bytes))),
            )
            for partition, span in spans.items()
        ]
        return FetchRequest(
            topics=[FetchRequest.FetchTopic(topic=self._topic, partitions=partitions)],
            max_wait_ms=int(wait * 1000),
            min_bytes=self._sizes["fetch_min_bytes"],
            max_bytes=size,
            isolation_level=_READ_COMMITTED,
            min_version=FetchRequest.min_version_for_isolation_level(_READ_COMMITTED),
            max_version=_LAST_VERSION_WITH_NAMES,
        )

    def _batches(self, node: int, future: Any, spans: Mapping[int, range]) -> Iterator[Batches]:
        if future.failed():
            self._retry_after(future.exception)
            return
        if throttle := future.value.throttle_time_ms:
            self._muted_until[node] = time.monotonic() + throttle / 1000
            self.throttled_until = max(self._muted_until.values())
        answers = [answer for topic in future.value.responses for answer in topic.partitions]
        fetched = sum(len(answer.records or b"") for answer in answers)
        if fetched:
            self._batch_bytes = max(first_batch(answer.records)[1] for answer in answers if answer.records)
        for answer in answers:
            partition, error = answer.partition_index, errors.for_code(answer.error_code)
            span, data = spans[partition], answer.records or b""
            if error is errors.OffsetOutOfRangeError:
                yield Batches(Chunk(partition, span[:0], span.start, out_of_range=True))
            elif error is not errors.NoError:
                self._retry_after(error())
            elif not data:
                yield Batches(Chunk(partition, span[:0], answer.last_stable_offset))
            else:
                aborted = [Aborted(one.first_offset, one.producer_id) for one in answer.aborted_transactions or ()]
                size = 1 + 4 * FETCH_BYTES * len(data) // fetched  # what compression may expand it to
                span = self._with_room(span, data)
                yield read_batches(partition, span, answer.last_stable_offset, data, aborted, size)

    def _with_room(self, span: range, data: bytes) -> range:
        """Where whole batches are far more than the reader can hold, only the part of one that it would keep."""
        if self._partitions * self._batch_bytes <= 2 * WAITING_BYTES:
            return span
        rows = 1 + int(WAITING_BYTES / self._partitions / self._offset_bytes)
        return range(span.start, min(span.stop, max(span.start, first_batch(data)[0]) + rows))

    def _retry_after(self, error: Exception) -> None:
        if not may_retry(error):
            raise error
        self._net.refresh()
