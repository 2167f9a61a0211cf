"""Questions about the topic and the group, for confluent-kafka.

They do not go through the group's consumer, which serves one call at a time: a probe would hold up its polls.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

from confluent_kafka import OFFSET_INVALID, Consumer, IsolationLevel, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, OffsetSpec  # type: ignore[attr-defined]

from monitor.config.kafka import KafkaConfig
from monitor.sources.base import NO_END
from monitor.sources.kafka.client import EARLIEST, LATEST
from monitor.sources.kafka.confluent.handle import Handles, consuming, raise_error, retriable
from monitor.sources.kafka.errors import no_such_topic

_SHORT_WAITS = 20


class ConfluentAdmin:
    def __init__(self, config: KafkaConfig, member: bool) -> None:
        self._config, self._handles = config, Handles(config)
        self._isolation = IsolationLevel.READ_UNCOMMITTED if member else IsolationLevel.READ_COMMITTED
        self._failures = Counter[int]()  # in a row, for each leader
        self._admin: Any = self._handles.build(AdminClient, {})
        # A consumer that never joins. The admin client's call for commits crashes librdkafka if the coordinator moves.
        self._onlooker: Any = self._handles.build(Consumer, consuming(config)) if member else None

    def leaders(self, topic: str | None = None) -> dict[int, int]:
        topic = topic or self._config.topic
        with self._explaining(topic):
            found = self._admin.list_topics(topic, self._config.timeout).topics[topic]
            self._handles.failure = None
            if found.error and found.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise no_such_topic(topic, self._admin.list_topics(timeout=self._config.timeout).topics)
            raise_error(found.error)
        return {partition.id: partition.leader for partition in found.partitions.values()}

    def offsets(self, leader: int, partitions: Sequence[int], milliseconds: int) -> dict[int, int]:
        fixed = {LATEST: OffsetSpec.latest, EARLIEST: OffsetSpec.earliest}.get(milliseconds)
        spec = fixed() if fixed else OffsetSpec.for_timestamp(milliseconds)  # type: ignore[no-untyped-call]
        asked = {TopicPartition(self._config.topic, partition): spec for partition in partitions}
        # The library spins while requests wait for brokers that are down. So a leader that failed gets a short wait,
        # in which it can answer once it is connected again, and now and then a whole one, in case it is only slow.
        timeout = self._config.timeout / (20 if self._failures[leader] % _SHORT_WAITS else 1)
        with self._explaining():
            answers = self._admin.list_offsets(asked, isolation_level=self._isolation, request_timeout=timeout)
            found = {}
            for each, answer in answers.items():
                if (failure := answer.exception()) and retriable(failure.args[0]):
                    continue
                # A leader that does not answer gives no error, only this offset.
                if (offset := answer.result().offset) != OFFSET_INVALID:
                    found[each.partition] = offset if offset >= 0 else NO_END
        self._failures[leader] = 0 if found else self._failures[leader] + 1
        return found

    def committed(self, partitions: Sequence[int]) -> dict[int, tuple[int, str]]:
        asked = [TopicPartition(self._config.topic, partition) for partition in partitions]
        with self._handles.explaining(idle=self._onlooker):
            while self._onlooker.poll(0) is not None:  # for callbacks; its errors come from the call too
                pass
            found = self._onlooker.committed(asked, timeout=self._config.timeout) if asked else []
            raise_error(next((each.error for each in found if each.error), None))
        return {each.partition: (each.offset, each.metadata or "") for each in found if each.offset >= 0}

    def retention(self) -> float | None:
        topic = ConfigResource(ConfigResource.Type.TOPIC, self._config.topic)
        with suppress(KafkaException, KeyError):
            settings = self._admin.describe_configs([topic], request_timeout=self._config.timeout)[topic].result()
            return float(settings["retention.ms"].value)
        return None

    def members(self) -> int:
        group = self._config.group_id
        with suppress(KafkaException):
            described = self._admin.describe_consumer_groups([group], request_timeout=self._config.timeout)[group]
            return len(described.result().members)
        return 0

    def close(self) -> None:
        self._admin = None  # it has no other way to close
        if self._onlooker is not None:
            with suppress(KafkaException):
                self._onlooker.close()

    def _explaining(self, topic: str | None = None) -> AbstractContextManager[None]:
        self._admin.poll(0)  # an OAuth token is asked for in a callback
        return self._handles.explaining(topic, self._admin)
