"""The adapter for confluent-kafka."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from monitor.config.kafka import KafkaConfig
from monitor.errors import InputError
from monitor.sources.kafka.client import FETCH_BYTES, HEARTBEAT_MS, SESSION_TIMEOUT_MS, Chunk, DeadLetter, Positions
from monitor.sources.kafka.confluent.fetch import ConfluentFetcher
from monitor.sources.kafka.errors import explained, no_such_topic
from monitor.sources.kafka.security import Tokens, tls_context

_LOST_TO_REBALANCE = {
    *(KafkaError.REBALANCE_IN_PROGRESS, KafkaError.ILLEGAL_GENERATION, KafkaError.UNKNOWN_MEMBER_ID),
    KafkaError._ASSIGNMENT_LOST,
}
_PARTITION_BYTES = FETCH_BYTES // 4
_VAGUE = {KafkaError._TIMED_OUT, KafkaError._TRANSPORT, KafkaError._ALL_BROKERS_DOWN, KafkaError._WAIT_COORD}


class ConfluentClient:
    # Holding a partition back throws away what the library read ahead of it, so there is room to do that seldom.
    waiting_bytes = 32 << 20

    def __init__(self, config: KafkaConfig, member: bool) -> None:
        self._config = config
        self._failure: str | None = None  # why the last connection failed
        self._commit_error: KafkaError | None = None
        self._assigned: list[int] | None = None
        self._settled = False
        self._producer: Any = None
        self._consumer = self._build(Consumer, _consuming(config, member) | {"on_commit": self._on_commit})
        self._fetcher = ConfluentFetcher(self._consumer, config.topic, member)

    def partitions(self, topic: str | None = None) -> dict[int, bool]:
        topic = topic or self._config.topic
        with self._explaining(topic):
            found = self._consumer.list_topics(topic, self._config.timeout).topics[topic]
            self._failure = None
            if found.error and found.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise no_such_topic(topic, self._consumer.list_topics(timeout=self._config.timeout).topics)
            _raise(found.error)
        return {partition.id: partition.leader >= 0 for partition in found.partitions.values()}

    def offsets(self, partitions: Sequence[int], milliseconds: int) -> dict[int, int]:
        places = [TopicPartition(self._config.topic, partition, milliseconds) for partition in partitions]
        return {place.partition: place.offset for place in self._ask(self._consumer.offsets_for_times, places)}

    def retention(self) -> float | None:
        from confluent_kafka.admin import AdminClient, ConfigResource  # type: ignore[attr-defined]

        admin, topic = self._build(AdminClient, {}), ConfigResource(ConfigResource.Type.TOPIC, self._config.topic)
        admin.poll(0)  # an OAuth token is asked for in a callback
        try:
            settings = admin.describe_configs([topic], request_timeout=self._config.timeout)[topic].result()
        except KafkaException:
            return None
        return float(settings["retention.ms"].value) if "retention.ms" in settings else None

    def fetch(self, wanted: Mapping[int, range], timeout: float, behind: bool) -> list[Chunk]:
        with self._explaining():
            chunks = self._fetcher.fetch(wanted, timeout, behind)
            _raise(self._commit_error)
        return chunks

    def join(self, before_rebalance: Callable[[], None]) -> None:
        def on_revoke(*_: Any) -> None:
            before_rebalance()
            self._settled, self._assigned = False, None
            self._fetcher.suspend()

        def on_assign(_: Any, places: list[TopicPartition]) -> None:
            self._consumer.assign([])  # the fetcher takes them up, once it is told their offsets
            self._assigned = sorted(place.partition for place in places)

        self._consumer.subscribe([self._config.topic], on_assign=on_assign, on_revoke=on_revoke)

    def take_assignment(self) -> list[int] | None:
        assigned, self._assigned = self._assigned, None
        if assigned is not None:
            self._settled, self._fetcher.suspended = True, False
        return assigned

    def committed(self, partitions: Sequence[int]) -> dict[int, tuple[int, str]]:
        found = self._ask(self._consumer.committed, [TopicPartition(self._config.topic, p) for p in partitions])
        return {place.partition: (place.offset, place.metadata or "") for place in found}

    def commit(self, positions: Positions) -> None:
        if self._settled:
            places = [TopicPartition(self._config.topic, p, int(at), note) for p, (at, note) in positions.items()]
            with self._explaining():
                # A synchronous commit has no timeout. Later requests, and closing, wait their turn behind this one.
                self._consumer.commit(offsets=places, asynchronous=True)

    def send(self, topic: str, letters: Sequence[DeadLetter]) -> None:
        outcomes: list[KafkaError | None] = []
        self._producer = self._producer or self._build(Producer, {"acks": "all"})
        with self._explaining(topic):
            for value, headers in letters:
                self._producer.produce(topic, value, headers=headers, on_delivery=lambda e, _: outcomes.append(e))
            if self._producer.flush(self._config.timeout):
                _raise(KafkaError(KafkaError._TIMED_OUT))
            _raise(next(filter(None, outcomes), None))

    def close(self) -> None:
        self._settled = False
        if self._producer is not None:
            self._producer.purge()
        with suppress(KafkaException):
            self._consumer.close()

    def _ask(self, call: Any, places: list[TopicPartition]) -> list[TopicPartition]:
        with self._explaining():
            answers = call(places, timeout=self._config.timeout) if places else []
            _raise(next((answer.error for answer in answers if answer.error), None))
        return [answer for answer in answers if answer.offset >= 0]

    def _build(self, kind: Any, settings: dict[str, Any]) -> Any:
        options = {key if "." in key else key.replace("_", "."): v.reveal() for key, v in self._config.options.items()}
        try:
            return kind(_connection(self._config) | settings | options | {"error_cb": self._on_error, "log_level": 0})
        except KafkaException as error:
            raise InputError(f"confluent-kafka refuses `source.kafka.options`: {error.args[0].str()}") from None

    def _on_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._failure = error.str()

    def _on_commit(self, error: KafkaError | None, places: list[TopicPartition]) -> None:
        error = error or next((place.error for place in places if place.error), None)
        if error and error.code() not in _LOST_TO_REBALANCE:
            self._commit_error = error

    @contextmanager
    def _explaining(self, topic: str | None = None) -> Iterator[None]:
        try:
            yield
        except KafkaException as exception:
            error = exception.args[0]
            if vague := error.code() in _VAGUE:
                self._consumer.poll(0)  # which delivers the cause
            cause = self._failure if vague else None
            raise explained(self._config, cause or f"{error.name()}: {error.str()}", topic) from None


def _raise(error: KafkaError | None) -> None:
    if error:
        raise KafkaException(error)


def _consuming(config: KafkaConfig, member: bool) -> dict[str, Any]:
    # With a longer wait, a budget would move on before each fetch came. With less for a partition, each fetch of its
    # backlog would wait in vain. So live rows gather only under driftmon's own settings for fetches.
    gathering = member and not any("fetch" in key for key in config.options)
    return {
        # The library insists on a group, but never joins it or commits to it unless asked.
        "group.id": config.group_id,
        "enable.auto.commit": False,
        "enable.auto.offset.store": False,
        "auto.offset.reset": "error",
        "enable.partition.eof": True,
        "isolation.level": "read_committed",
        "check.crcs": True,
        "session.timeout.ms": SESSION_TIMEOUT_MS,
        "heartbeat.interval.ms": HEARTBEAT_MS,
        "topic.metadata.refresh.interval.ms": 10_000,  # which is how the group learns of added partitions
        "fetch.min.bytes": _PARTITION_BYTES if gathering else 1,
        "fetch.max.bytes": FETCH_BYTES,
        "max.partition.fetch.bytes": _PARTITION_BYTES,
        "queued.max.messages.kbytes": 2 * FETCH_BYTES // 1024,
        "queued.min.messages": 20_000,
        "fetch.queue.backoff.ms": 5,
        # A fetch that is waiting at the broker holds up the next, so a reader that jumps about keeps them short.
        "fetch.wait.max.ms": 100 if member else 5,
    }


def _connection(config: KafkaConfig) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "bootstrap.servers": ",".join(config.servers),
        "client.id": "driftmon",
        "allow.auto.create.topics": False,
        "enable.metrics.push": False,
        "reconnect.backoff.max.ms": 1000,
        "security.protocol": config.protocol,
    }
    if tls := config.tls_settings:
        tls_context(tls)  # for its account of what is wrong with the files
        settings |= {
            "ssl.ca.location": tls.ca_file,
            "ssl.certificate.location": tls.cert_file,
            "ssl.key.location": tls.key_file or tls.cert_file,
            "ssl.key.password": tls.key_password and tls.key_password.reveal(),
            "ssl.endpoint.identification.algorithm": "https" if tls.verify_hostname else "none",
        }
    if sasl := config.sasl:
        settings["sasl.mechanism"] = sasl.mechanism
        if sasl.mechanism == "OAUTHBEARER":
            tokens = Tokens(sasl, config.timeout)
            tokens.current()  # before the library asks, so that a failure can be told as it is
            settings["oauth_cb"] = lambda _: tokens.current()
        else:
            settings |= {"sasl.username": sasl.username, "sasl.password": sasl.password and sasl.password.reveal()}
    return {key: value for key, value in settings.items() if value is not None}
