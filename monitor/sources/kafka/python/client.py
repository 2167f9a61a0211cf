"""The adapter for kafka-python."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition, errors
from kafka.protocol.admin import DescribeConfigsRequest
from kafka.protocol.metadata import MetadataRequest

from monitor.config.kafka import KafkaConfig
from monitor.sources.kafka.client import (
    EARLIEST,
    HEARTBEAT_MS,
    LATEST,
    SESSION_TIMEOUT_MS,
    Chunk,
    DeadLetter,
    Positions,
)
from monitor.sources.kafka.errors import explained, no_such_topic
from monitor.sources.kafka.python.fetch import SIZES, WAITING_BYTES, PythonFetcher
from monitor.sources.kafka.python.net import Net, describe

_CLOSE_MS = 1000
_TOPIC_RESOURCE = 2


class _Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    """Called on the library's own thread, where most calls raise. So it only takes note."""

    def __init__(self) -> None:
        self.assigned: list[int] | None = None  # a new list after each rebalance, and None during one

    def on_partitions_revoked(self, revoked: Any) -> None:
        self.assigned = None

    def on_partitions_assigned(self, assigned: Any) -> None:
        self.assigned = sorted(place.partition for place in assigned)


class PythonClient:
    waiting_bytes = WAITING_BYTES

    def __init__(self, config: KafkaConfig, member: bool) -> None:
        self._config, self._timeout_ms = config, config.timeout * 1000
        self._net, self._membership = Net(), _Membership()
        self._taken: list[int] | None = None
        self._before_rebalance: Callable[[], None] | None = None
        self._producer: Any = None
        with self._explaining():
            self._consumer = self._net.build(
                KafkaConsumer,
                config,
                group_id=config.group_id if member else None,
                enable_auto_commit=False,
                isolation_level="read_committed",
                session_timeout_ms=SESSION_TIMEOUT_MS,
                heartbeat_interval_ms=HEARTBEAT_MS,
                **SIZES,
            )
        self._manager: Any = self._net.manager
        self._fetcher = PythonFetcher(self._manager, config.topic, self._consumer.config)

    def partitions(self, topic: str | None = None) -> dict[int, bool]:
        topic = topic or self._config.topic
        with self._explaining(topic):
            (found,) = self._metadata([MetadataRequest.MetadataRequestTopic(name=topic)])
            self._manager.failure = None
            error = errors.for_code(found.error_code)
            if error is errors.UnknownTopicOrPartitionError:
                raise no_such_topic(topic, [other.name for other in self._metadata(MetadataRequest.ALL_TOPICS)])
            if error is not errors.NoError:
                raise error()
            cluster = self._manager.cluster
            if topic == self._config.topic and len(found.partitions) != len(cluster.partitions_for_topic(topic) or ()):
                # The fetcher finds leaders there, and the group sees that it must rebalance.
                cluster.set_topics([topic])
                self._wait(cluster.request_update())
        return {partition.partition_index: partition.leader_id >= 0 for partition in found.partitions}

    def offsets(self, partitions: Sequence[int], milliseconds: int) -> dict[int, int]:
        places = self._places(partitions)
        with self._explaining():
            if milliseconds in (EARLIEST, LATEST):
                ask = self._consumer.end_offsets if milliseconds == LATEST else self._consumer.beginning_offsets
                return {place.partition: offset for place, offset in ask(places, self._timeout_ms).items()}
            found = self._consumer.offsets_for_times(dict.fromkeys(places, milliseconds), self._timeout_ms)
        return {place.partition: answer.offset for place, answer in found.items() if answer}

    def retention(self) -> float | None:
        request = DescribeConfigsRequest(resources=[(_TOPIC_RESOURCE, self._config.topic, ["retention.ms"])])
        with self._explaining():
            (found,) = self._wait(self._manager.call_soon(self._ask_any_broker, request)).results
        return next((float(setting.value) for setting in found.configs), None)

    def fetch(self, wanted: Mapping[int, range], timeout: float, behind: bool) -> list[Chunk]:
        with self._explaining():
            if self._before_rebalance:
                group = self._consumer._coordinator
                if group.rejoining:
                    # A leader's reason to rejoin, such as a new partition, is gone once it has shared the partitions
                    # out. If a poll's time ran out just then, the library would never finish joining.
                    group.request_rejoin()
                if group.need_rejoin():
                    self._before_rebalance()
                if not (group.poll(timeout_ms=timeout * 1000) and self._settled):
                    return []
            return self._fetcher.fetch(wanted, timeout, behind)

    def join(self, before_rebalance: Callable[[], None]) -> None:
        self._before_rebalance = before_rebalance
        self._consumer.subscribe([self._config.topic], listener=self._membership)
        with self._explaining():
            self._wait(self._manager.cluster.request_update())  # or the first update would start a second rebalance

    def take_assignment(self) -> list[int] | None:
        assigned = self._membership.assigned
        if assigned is None or assigned is self._taken:
            return None
        self._taken = assigned
        return assigned

    def committed(self, partitions: Sequence[int]) -> dict[int, tuple[int, str]]:
        with self._explaining():
            found = self._consumer._coordinator.fetch_committed_offsets(self._places(partitions), self._timeout_ms)
        return {place.partition: (commit.offset, commit.metadata or "") for place, commit in found.items()}

    def commit(self, positions: Positions) -> None:
        if self._settled:
            commits = (OffsetAndMetadata(int(offset), note) for offset, note in positions.values())
            with self._explaining(), suppress(errors.CommitFailedError, errors.RebalanceInProgressError):
                self._consumer.commit(dict(zip(self._places(list(positions)), commits, strict=True)), self._timeout_ms)

    def send(self, topic: str, letters: Sequence[DeadLetter]) -> None:
        with self._explaining(topic):
            if self._producer is None:
                settings = {"enable_idempotence": False, "acks": "all", "max_block_ms": self._timeout_ms}
                self._producer = Net().build(KafkaProducer, self._config, **settings)
            for sent in [self._producer.send(topic, value, headers=headers) for value, headers in letters]:
                sent.get(self._config.timeout)

    def close(self) -> None:
        try:
            with suppress(errors.KafkaError):
                self._consumer.close(autocommit=False, timeout_ms=_CLOSE_MS)
        finally:
            self._net.close()
            if self._producer:
                self._producer.close(timeout=0)

    @property
    def _settled(self) -> bool:
        return self._taken is not None and self._taken is self._membership.assigned

    def _places(self, partitions: Sequence[int]) -> list[Any]:
        return [TopicPartition(self._config.topic, int(partition)) for partition in partitions]

    def _metadata(self, topics: Any) -> Any:
        request = MetadataRequest(topics=topics, allow_auto_topic_creation=False)
        return self._wait(self._manager.call_soon(self._ask_any_broker, request)).topics

    async def _ask_any_broker(self, request: Any) -> Any:
        """Tries each broker, since one that is down is no outage."""
        first = self._manager.least_loaded_node()
        *nodes, last = sorted((broker.node_id for broker in self._manager.cluster.brokers()), key=lambda n: n != first)
        for node in nodes:
            with suppress(errors.RetriableError):
                return await self._manager.wait_for(self._manager.send(request, node), self._timeout_ms / 3)
        return await self._manager.send(request, last)

    def _wait(self, future: Any) -> Any:
        return self._manager.run(self._manager.wait_for, future, self._timeout_ms)

    @contextmanager
    def _explaining(self, topic: str | None = None) -> Iterator[None]:
        try:
            yield
        except errors.KafkaError as error:
            vague = isinstance(error, errors.KafkaTimeoutError | errors.NodeNotReadyError | errors.KafkaConnectionError)
            cause = self._net.manager.failure if vague and self._net.manager else None
            raise explained(self._config, cause or describe(error), topic) from None
