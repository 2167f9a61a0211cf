"""The adapter for confluent-kafka."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from monitor.config.kafka import KafkaConfig
from monitor.sources.kafka.client import HEARTBEAT_MS, SESSION_TIMEOUT_MS, Positions, Record
from monitor.sources.kafka.confluent.admin import ConfluentAdmin
from monitor.sources.kafka.confluent.handle import consuming, raise_error, retriable

# Heartbeats can go unanswered until the cluster has missed a dead broker, which takes 9 s and more. This library then
# gives up its partitions by its own clock, so its session must outlast that.
_SESSION_TIMEOUT_MS = 2 * SESSION_TIMEOUT_MS
_UNASSIGNED_SECONDS = 0.1  # a rebalance does not end the wait


class ConfluentClient(ConfluentAdmin):
    def __init__(self, config: KafkaConfig, member: bool) -> None:
        super().__init__(config, member)
        self._commit_error: KafkaError | None = None
        self._assigned: list[int] | None = None
        self._settled = self.committing = False
        self._consumer: Any = None
        self._producer: Any = None

    def join(self, before_rebalance: Callable[[], None]) -> None:
        def on_revoke(*_: Any) -> None:
            before_rebalance()
            self._settled, self._assigned = False, None

        def on_assign(_: Any, assigned: list[TopicPartition]) -> None:
            self._consumer.assign([])  # the fetcher reads them
            self._settled, self._assigned = False, sorted(each.partition for each in assigned)

        timeouts = {"session.timeout.ms": _SESSION_TIMEOUT_MS, "heartbeat.interval.ms": HEARTBEAT_MS}
        self._consumer = self._handles.build(
            Consumer, consuming(self._config) | timeouts, {"on_commit": self._on_commit}
        )
        self._consumer.subscribe([self._config.topic], on_assign=on_assign, on_revoke=on_revoke)

    def poll(self, timeout: float) -> bool:
        with self._handles.explaining():
            event = self._consumer.poll(0 if self._settled else min(timeout, _UNASSIGNED_SECONDS))
            if event is not None and (error := event.error()) and not retriable(error):
                raise_error(error)
            raise_error(self._commit_error)
        return self._settled

    def take_assignment(self) -> list[int] | None:
        assigned, self._assigned = self._assigned, None
        self._settled |= assigned is not None
        return assigned

    def commit(self, positions: Positions) -> None:
        if self._settled:
            offsets = [TopicPartition(self._config.topic, p, int(at), note) for p, (at, note) in positions.items()]
            self.committing = True
            try:
                # Later requests, and closing, wait their turn behind this one.
                self._consumer.commit(offsets=offsets, asynchronous=True)
            except KafkaException as exception:
                self._on_commit(exception.args[0], [])

    def send(self, topic: str, records: Sequence[Record]) -> None:
        outcomes: list[KafkaError | None] = []
        if self._producer is None:
            self._producer = self._handles.build(Producer, {"acks": "all"})
        with self._handles.explaining(topic, self._producer):
            for key, value, headers in records:
                self._producer.produce(topic, value, key, headers=headers, on_delivery=lambda e, _: outcomes.append(e))
            if self._producer.flush(self._config.timeout):
                self._producer.purge()  # they will be given again
                raise_error(KafkaError(KafkaError._TIMED_OUT))
            raise_error(next(filter(None, outcomes), None))

    def close(self) -> None:
        self._settled = False
        if self._consumer is not None:
            with suppress(KafkaException):
                self._consumer.close()
        super().close()

    def _on_commit(self, error: KafkaError | None, offsets: list[TopicPartition]) -> None:
        self.committing = False
        error = error or next((each.error for each in offsets if each.error), None)
        if error and not retriable(error):
            self._commit_error = error
