"""Fetches by offset with confluent-kafka, by steering the reading that it does in the background."""

import logging
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from itertools import compress, groupby
from operator import itemgetter
from typing import Any

import numpy as np
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from monitor.config.kafka import KafkaConfig
from monitor.schema.messages import Messages
from monitor.sources.base import NO_END
from monitor.sources.kafka.client import FETCH_BYTES, SCHEMA_HEADER, Chunk, Integers, in_background, original, stamped
from monitor.sources.kafka.confluent.fetch_size import STATISTICS_MS, FetchSize
from monitor.sources.kafka.confluent.handle import Handles, consuming, retriable
from monitor.sources.merge import BATCH_ROWS

log = logging.getLogger(__name__)

_BEHIND_SECONDS = 0.02
_GATHER_SECONDS = 0.25
_QUEUE_BYTES = 2 * FETCH_BYTES
# The library asks after the group even for a reader that never joins it, and need not be allowed to.
_PASSING = {KafkaError._PARTITION_EOF, KafkaError.GROUP_AUTHORIZATION_FAILED}
_UNREADABLE = {KafkaError._BAD_MSG, KafkaError._BAD_COMPRESSION, KafkaError._NOT_IMPLEMENTED}
_OUT_OF_RANGE = {KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE, KafkaError._LOG_TRUNCATION}


class ConfluentFetcher:
    # Holding a partition back throws away what the library read ahead of it, so there is room to do that seldom.
    waiting_bytes = 32 << 20

    def __init__(self, config: KafkaConfig, live: bool) -> None:
        self.originals = live and bool(config.dead_letter_topic)
        self.throttled_until = 0.0
        self._config, self._topic, self._live, self._handles = config, config.topic, live, Handles(config)
        self._damaged: dict[int, int] = {}  # offsets passed over so far, where a partition is in a corrupt batch
        self._next: dict[int, int] = {}  # the offset that the library will deliver next, in each partition that it has
        self._count = 1
        self._connect(FetchSize())

    def fetch(self, wanted: Mapping[int, range], timeout: float, behind: bool) -> list[Chunk]:
        if self._size.wanted != self._size.size:
            old = self._consumer
            self._connect(FetchSize(self._size.wanted))
            in_background(old.close, 0)
        with self._handles.explaining():
            self._steer(wanted)
            count = min(self._count, sum(len(span) for span in wanted.values()) or 1)
            return self._chunks(wanted, self._consume(count, timeout, behind))

    def restart(self) -> None:
        """The library tells of an end once for each assignment."""
        self._next = {}

    def close(self) -> None:
        with suppress(KafkaException):
            self._consumer.close()

    def _connect(self, size: FetchSize) -> None:
        settings = consuming(self._config) | _fetching(self._config, self._live, size.size)
        # Fetches may be no smaller than the library's limit for a message, which is of no use to a consumer.
        fixed = {"message.max.bytes": 1000, "statistics.interval.ms": STATISTICS_MS}
        fixed_callbacks = {"stats_cb": size.observe, "throttle_cb": self._on_throttle}
        self._consumer, self._size = self._handles.build(Consumer, settings, fixed | fixed_callbacks), size
        self.restart()
        self._paused: set[int] = set()

    def _on_throttle(self, event: Any) -> None:
        self.throttled_until = max(self.throttled_until, time.monotonic() + event.throttle_time)

    def _consume(self, count: int, timeout: float, behind: bool) -> list[Any]:
        """Only what is queued. While a call waits for `count`, the queue is refilled, whatever the messages' size."""
        received: list[Any] = self._consumer.consume(1, min(timeout, _BEHIND_SECONDS) if behind else timeout)
        if received and count > 1:
            if not behind:
                time.sleep(min(timeout, _GATHER_SECONDS))
            received += self._consumer.consume(count - 1, 0)
        return received

    def _chunks(self, wanted: Mapping[int, range], received: list[Any]) -> list[Chunk]:
        groups = defaultdict[int | None, list[Any]](list)
        for partition, run in groupby(received, Message.partition):
            groups[partition] += run
        chunks = []
        for partition, group in groups.items():
            if partition is None:
                self._raise_if_lasting(group[0].error())
                continue
            if partition in wanted and partition in self._next:
                chunks.append(self._chunk(partition, wanted[partition], group))
                continue
            self._next.pop(partition, None)  # what is dropped here must be asked for again
            if error := next(filter(None, map(Message.error, group)), None):
                self._raise_if_lasting(error)
        return chunks

    def _steer(self, wanted: Mapping[int, range]) -> None:
        if resumed := self._paused & wanted.keys():
            self._consumer.resume([TopicPartition(self._topic, partition) for partition in resumed])
        moved = {p: span.start for p, span in wanted.items() if p in resumed or self._next.get(p) != span.start}
        known, self._next = moved.keys() <= self._next.keys(), self._next | moved
        if not (known and self._seek(moved)):
            # This throws away what was read ahead in every partition.
            self._consumer.assign([TopicPartition(self._topic, *place) for place in self._next.items()])
        if paused := self._next.keys() - wanted.keys() - self._paused:
            self._consumer.pause([TopicPartition(self._topic, partition) for partition in paused])
        self._paused = self._paused - resumed | paused

    def _seek(self, offsets: Mapping[int, int]) -> bool:
        try:
            for place in offsets.items():
                self._consumer.seek(TopicPartition(self._topic, *place))
        except KafkaException:  # the library has not begun on that partition yet
            return False
        return True

    def _chunk(self, partition: int, span: range, received: list[Any]) -> Chunk:
        """The library reports the end of a partition, and its troubles, as messages among the others."""
        events = list(compress(range(len(received)), map(Message.error, received)))
        trouble = next((i for i in events if received[i].error().code() != KafkaError._PARTITION_EOF), None)
        if trouble is not None:
            del self._next[partition]  # what follows cannot be trusted, so the next fetch starts over
            if trouble == 0:
                return self._troubled(partition, span, received[0].error())
            return self._delivered(partition, span, received[:trouble], [i for i in events if i < trouble])
        self._next[partition] = _after(received[-1])
        return self._delivered(partition, span, received, events)

    def _delivered(self, partition: int, span: range, received: list[Any], ends: list[int]) -> Chunk:
        self._damaged.pop(partition, None)
        position = max(span.start, _after(received[-1]))
        end = position if received[-1].error() else self._end(partition, position)
        for i in reversed(ends):
            del received[i]
        span = range(span.start, min(position, span.stop))
        return Chunk(partition, span, end, self._messages(partition, received).within(span))

    def _troubled(self, partition: int, span: range, error: Any) -> Chunk:
        if error.code() in _OUT_OF_RANGE:
            return Chunk(partition, span[:0], span.start, out_of_range=True)
        if error.code() not in _UNREADABLE:
            self._raise_if_lasting(error)
            return Chunk(partition, span[:0], NO_END)
        # The library does not tell where a corrupt batch ends. Steps that grow slowly get past it by 6% at most.
        if not (passed := self._damaged.get(partition, 0)):
            log.warning("skipping the batch at partition %d, offset %d: %s", partition, span.start, error.str())
        end = self._end(partition, span.start + 1)
        span = span[: min(1 + passed // 16, end - span.start)]
        self._damaged[partition] = passed + len(span)
        return Chunk(partition, span, end, unreadable=len(span))

    def _raise_if_lasting(self, error: Any) -> None:
        if not (error.code() in _PASSING or retriable(error)):
            raise KafkaException(error)

    def _end(self, partition: int, least: int) -> int:
        _, high = self._consumer.get_watermark_offsets(TopicPartition(self._topic, partition), cached=True)
        return int(high) if high >= least else NO_END

    def _messages(self, partition: int, run: list[Any]) -> Messages:
        values: list[Any] = list(map(Message.value, run))
        if not all(values):
            run = [message for message, value in zip(run, values, strict=True) if value is not None]
            values = list(map(Message.value, run))
        if any(map(Message.headers, run)):
            for i, message in enumerate(run):
                if schema_id := dict(message.headers() or ()).get(SCHEMA_HEADER):
                    values[i] = schema_id + values[i]
        if self.originals:
            values = list(map(_with_record, values, run))
        if values:
            self._count = min(BATCH_ROWS, FETCH_BYTES // (len(values[0]) + len(values[-1]) + 1) * 2 + 1)
        stamps = np.fromiter(map(itemgetter(1), map(Message.timestamp, run)), np.int64, len(run))
        return stamped(partition, values, _offsets(run), stamps)


def _fetching(config: KafkaConfig, live: bool, size: int) -> dict[str, Any]:
    # With a longer wait, a budget would move on before each fetch came. With less for a partition, each fetch of its
    # backlog would wait in vain. So live rows gather only under driftmon's own settings for fetches.
    gathering = live and not any("fetch" in key for key in config.options)
    return {
        "enable.partition.eof": True,
        "check.crcs": True,
        "fetch.min.bytes": size // 4 if gathering else 1,
        "fetch.max.bytes": size,
        "max.partition.fetch.bytes": size // 4,
        "queued.max.messages.kbytes": _QUEUE_BYTES // 1024,
        "queued.min.messages": 20_000,
        "fetch.queue.backoff.ms": 5,
        # A fetch that is waiting at the broker holds up the next, so a reader that jumps about keeps them short.
        "fetch.wait.max.ms": 100 if live else 5,
    }


def _with_record(value: bytes, message: Any) -> bytes:
    if not (headers := message.headers()):
        return value if (key := message.key()) is None else original(value, key, list, 0)
    return original(value, message.key(), partial(list, headers), sum([len(text or b"") for _, text in headers]))


def _offsets(run: list[Any]) -> Integers:
    """They rise, and seldom have a gap."""
    if run and run[-1].offset() - run[0].offset() == len(run) - 1:
        return np.arange(len(run)) + int(run[0].offset())
    return np.fromiter(map(Message.offset, run), np.int64, len(run))


def _after(message: Any) -> int:
    """An end-of-partition event already has the next offset."""
    return int(message.offset()) + (message.error() is None)
