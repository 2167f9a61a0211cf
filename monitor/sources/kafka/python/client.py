"""The adapter for kafka-python."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

from kafka import (
    ConsumerRebalanceListener,
    KafkaAdminClient,
    KafkaConsumer,
    KafkaProducer,
    OffsetAndMetadata,
    TopicPartition,
    errors,
)
from kafka.admin import ConfigResource
from kafka.protocol.consumer import ListOffsetsRequest
from kafka.protocol.metadata import MetadataRequest

from monitor.config.kafka import KafkaConfig
from monitor.errors import Unavailable
from monitor.sources.base import NO_END
from monitor.sources.kafka.client import HEARTBEAT_MS, SESSION_TIMEOUT_MS, Positions, Record
from monitor.sources.kafka.errors import Retriable, no_such_topic
from monitor.sources.kafka.python.internals import Connections, may_retry

_CLOSE_MS = 1000


class _Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    """Called on the library's own thread, where most calls raise. So it only takes note."""

    def __init__(self) -> None:
        self.assigned: list[int] | None = None  # a new list after each rebalance, and None during one

    def on_partitions_revoked(self, revoked: Any) -> None:
        self.assigned = None

    def on_partitions_assigned(self, assigned: Any) -> None:
        self.assigned = sorted(each.partition for each in assigned)


class PythonClient:
    def __init__(self, config: KafkaConfig, member: bool) -> None:
        self._config, self._timeout_ms = config, config.timeout * 1000
        self._isolation = 0 if member else 1  # read_uncommitted, or read_committed
        self.committing = False
        self._membership = _Membership()
        self._taken: list[int] | None = None
        self._before_rebalance: Callable[[], None] = lambda: None
        self._commit_error: BaseException | None = None
        self._producer: Connections | None = None
        self._net = Connections(
            KafkaConsumer,
            config,
            group_id=config.group_id if member else None,
            enable_auto_commit=False,
            session_timeout_ms=SESSION_TIMEOUT_MS,
            heartbeat_interval_ms=HEARTBEAT_MS,
            receive_message_max_bytes=64 << 20,  # the list of a large cluster's topics
        )

    def leaders(self, topic: str | None = None) -> dict[int, int]:
        topic = topic or self._config.topic
        with self._net.explaining(topic):
            (found,) = self._metadata([MetadataRequest.MetadataRequestTopic(name=topic)])
            if errors.for_code(found.error_code) is errors.UnknownTopicOrPartitionError:
                raise no_such_topic(topic, [other.name for other in self._metadata(MetadataRequest.ALL_TOPICS)])
            _raise_code(found.error_code)
            leaders = {partition.partition_index: partition.leader_id for partition in found.partitions}
            if topic == self._config.topic and any(self._net.leader(p) != leader for p, leader in leaders.items()):
                with suppress(errors.RetriableError, errors.KafkaTimeoutError):
                    self._net.refresh(wait=True)  # so that it knows the brokers, and the group sees added partitions
        return leaders

    def offsets(self, leader: int, partitions: Sequence[int], milliseconds: int) -> dict[int, int]:
        partition = ListOffsetsRequest.ListOffsetsTopic.ListOffsetsPartition
        asked = [partition(partition_index=p, current_leader_epoch=-1, timestamp=milliseconds) for p in partitions]
        request = ListOffsetsRequest(
            topics=[(self._config.topic, asked)], isolation_level=self._isolation, min_version=2
        )
        found = {}
        with self._net.explaining():
            for answer in self._net.ask(request, leader).topics[0].partitions:
                with suppress(errors.RetriableError):
                    _raise_code(answer.error_code)
                    found[answer.partition_index] = answer.offset if answer.offset >= 0 else NO_END
        return found

    def retention(self) -> float | None:
        topic = self._config.topic
        with suppress(KeyError), self._admin() as admin:
            found = admin.describe_configs([ConfigResource("topic", topic, ["retention.ms"])], config_filter="all")
            return float(found["topic"][topic]["retention.ms"]["value"])
        return None

    def members(self) -> int:
        with self._admin() as admin:
            return len(admin.describe_groups([self._config.group_id])[self._config.group_id]["members"])
        return 0

    def join(self, before_rebalance: Callable[[], None]) -> None:
        self._before_rebalance = before_rebalance
        self._net.client.subscribe([self._config.topic], listener=self._membership)
        with suppress(Retriable), self._net.explaining():
            self._net.refresh(wait=True)  # or the first update would start a second rebalance

    def poll(self, timeout: float) -> bool:
        with suppress(Retriable), self._net.explaining():
            if rejoining := self._net.must_rejoin:
                self._before_rebalance()
            self._net.poll_group(timeout, rejoining)
            if self._commit_error:
                raise self._commit_error
        return self._settled

    def take_assignment(self) -> list[int] | None:
        assigned = self._membership.assigned
        if assigned is None or assigned is self._taken:
            return None
        self._taken = assigned
        return assigned

    def committed(self, partitions: Sequence[int]) -> dict[int, tuple[int, str]]:
        with self._net.explaining():
            found = self._net.committed([TopicPartition(self._config.topic, p) for p in partitions])
        return {each.partition: (commit.offset, commit.metadata or "") for each, commit in found.items()}

    def commit(self, positions: Positions) -> None:
        if self._settled:
            offsets = {
                TopicPartition(self._config.topic, int(partition)): OffsetAndMetadata(int(offset), note)
                for partition, (offset, note) in positions.items()
            }
            self.committing = True
            try:
                self._net.client.commit_async(offsets, self._on_commit)
            except errors.KafkaError as error:
                self._on_commit(offsets, error)

    def send(self, topic: str, records: Sequence[Record]) -> None:
        settings = {"enable_idempotence": False, "acks": "all", "max_block_ms": self._timeout_ms}
        net = self._producer = self._producer or Connections(KafkaProducer, self._config, **settings)
        try:
            with net.explaining(topic):
                # The library takes no header without a value.
                futures = [
                    net.client.send(topic, value, key, [(name, text or b"") for name, text in headers])
                    for key, value, headers in records
                ]
                for future in futures:
                    future.get(self._config.timeout)
        except Unavailable:
            self._close_producer()  # what it still holds will be given again
            raise

    def close(self) -> None:
        try:
            with suppress(errors.KafkaError):
                self._net.client.close(autocommit=False, timeout_ms=_CLOSE_MS)
        finally:
            self._net.close()
            self._close_producer()

    @property
    def _settled(self) -> bool:
        return self._taken is not None and self._taken is self._membership.assigned

    def _metadata(self, topics: Any) -> Any:
        return self._net.ask(MetadataRequest(topics=topics, allow_auto_topic_creation=False)).topics

    def _on_commit(self, offsets: Any, outcome: Any) -> None:
        self.committing = False
        if isinstance(outcome, BaseException) and not may_retry(outcome):
            self._commit_error = outcome

    def _close_producer(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            producer.client.close(timeout=0)

    @contextmanager
    def _admin(self) -> Iterator[Any]:
        """For what is nice to know: a refusal ends the block."""
        net = Connections(KafkaAdminClient, self._config, request_timeout_ms=self._timeout_ms)
        with closing(net.client), suppress(errors.KafkaError):
            yield net.client


def _raise_code(code: int) -> None:
    if code:
        raise errors.for_code(code)()
