"""Fetches by offset with confluent-kafka, by steering the reading that it does in the background."""

import logging
from collections.abc import Mapping
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from monitor.rows.kafka.client import FETCH_BYTES, SCHEMA_HEADER, Chunk, stamped
from monitor.rows.source import Messages

log = logging.getLogger(__name__)

_MAX_MESSAGES = 10_000
_BEHIND_SECONDS = 0.02
_UNREADABLE = {KafkaError._BAD_MSG, KafkaError._BAD_COMPRESSION, KafkaError._NOT_IMPLEMENTED}
_OUT_OF_RANGE = {KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE, KafkaError._LOG_TRUNCATION}


class Fetcher:
    def __init__(self, consumer: Any, topic: str) -> None:
        self._consumer, self._topic = consumer, topic
        self.suspended = False
        self._next: dict[int, int] = {}  # the offset that the library will deliver next, in each partition that it has
        self._paused: set[int] = set()
        self._damaged: set[int] = set()  # partitions in which the library has just passed over a corrupt batch
        self._count = 500

    def suspend(self) -> None:
        """The library has let go of its partitions, in a rebalance."""
        self.suspended, self._next = True, {}

    def fetch(self, wanted: Mapping[int, range], timeout: float, behind: bool) -> list[Chunk]:
        if not self.suspended:
            self._steer(wanted)
        count = min(self._count, sum(len(span) for span in wanted.values()) or 1)
        received = self._consumer.consume(count, min(timeout, _BEHIND_SECONDS) if behind or not wanted else timeout)
        received.sort(key=_partition)
        chunks = []
        for partition, group in groupby(received, _partition):
            if partition in wanted and partition in self._next:
                chunks.append(self._chunk(partition, wanted[partition], list(group)))
            elif error := next(filter(None, map(Message.error, group)), None):
                _raise_if_lasting(error)
        return chunks

    def _steer(self, wanted: Mapping[int, range]) -> None:
        if any(self._next.get(partition) != span.start for partition, span in wanted.items()):
            self._next = {partition: span.start for partition, span in wanted.items()}
            self._consumer.assign([TopicPartition(self._topic, *place) for place in self._next.items()])
            self._damaged.clear()
        if resumed := self._paused & wanted.keys():
            self._consumer.resume([TopicPartition(self._topic, partition) for partition in resumed])
        if paused := self._next.keys() - wanted.keys() - self._paused:
            self._consumer.pause([TopicPartition(self._topic, partition) for partition in paused])
        self._paused = self._paused - resumed | paused

    def _chunk(self, partition: int, span: range, received: list[Any]) -> Chunk:
        position, unreadable, at_end, parts = span.start, 0, False, []
        errors = list(map(Message.error, received))
        events = [i for i, error in enumerate(errors) if error is not None] if any(errors) else []
        for start, stop in zip([-1, *events], [*events, len(received)], strict=True):
            if start >= 0:
                code, offset = errors[start].code(), received[start].offset()  # type: ignore[union-attr]
                if code in _OUT_OF_RANGE:
                    del self._next[partition]
                    return Chunk(partition, span[:0], span.start, out_of_range=True)
                if at_end := code == KafkaError._PARTITION_EOF:
                    unreadable += self._passed_over(partition, range(position, min(offset, span.stop)))
                    position = max(position, offset)
                elif code in _UNREADABLE:
                    log.warning("skipping a batch in partition %d: %s", partition, errors[start].str())  # type: ignore[union-attr]
                    self._damaged.add(partition)
                else:
                    _raise_if_lasting(errors[start])
            if run := received[start + 1 : stop]:
                unreadable += self._passed_over(partition, range(position, min(run[0].offset(), span.stop)))
                position, at_end = run[-1].offset() + 1, False
                parts.append(self._messages(partition, run))
        self._next[partition] = position
        end = position if at_end else self._high_watermark(partition)
        span = range(span.start, min(position, span.stop))
        return Chunk(partition, span, end, Messages.concat(parts).within(span), unreadable)

    def _passed_over(self, partition: int, gap: range) -> int:
        if partition not in self._damaged:
            return 0
        self._damaged.remove(partition)
        return len(gap)

    def _high_watermark(self, partition: int) -> int:
        return int(self._consumer.get_watermark_offsets(TopicPartition(self._topic, partition), cached=True)[1])

    def _messages(self, partition: int, run: list[Any]) -> Messages:
        values: list[Any] = list(map(Message.value, run))
        if not all(values):
            run = [message for message, value in zip(run, values, strict=True) if value is not None]
            values = list(map(Message.value, run))
        if any(map(Message.headers, run)):
            for i, message in enumerate(run):
                if schema_id := dict(message.headers() or ()).get(SCHEMA_HEADER):
                    values[i] = schema_id + values[i]
        if values:
            self._count = min(_MAX_MESSAGES, FETCH_BYTES // (len(values[0]) + len(values[-1]) + 1) * 2 + 1)
        offsets = np.fromiter(map(Message.offset, run), np.int64, len(run))
        stamps = np.fromiter(map(itemgetter(1), map(Message.timestamp, run)), np.int64, len(run))
        return stamped(partition, values, offsets, stamps)


def _partition(message: Any) -> int:
    partition = message.partition()
    return -1 if partition is None else int(partition)


def _raise_if_lasting(error: Any) -> None:
    if error.code() not in (KafkaError._PARTITION_EOF, KafkaError._MAX_POLL_EXCEEDED, KafkaError._TRANSPORT):
        raise KafkaException(error)
