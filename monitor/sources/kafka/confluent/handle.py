"""Builds confluent-kafka's clients, and tells their errors apart."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from monitor.config.kafka import KafkaConfig
from monitor.errors import InputError
from monitor.sources.kafka.client import METADATA_MS
from monitor.sources.kafka.errors import explained
from monitor.sources.kafka.security import Tokens, tls_context

_VAGUE = {KafkaError._TIMED_OUT, KafkaError._TRANSPORT, KafkaError._ALL_BROKERS_DOWN, KafkaError._WAIT_COORD}
# `KafkaError.retriable` answers only for transactions, so this follows the protocol's table of error codes.
_RETRIABLE = _VAGUE | {
    getattr(KafkaError, name)
    for name in (
        *("_TIMED_OUT_QUEUE", "_RESOLVE", "_DESTROY", "_UNKNOWN_PARTITION", "_MAX_POLL_EXCEEDED", "_ASSIGNMENT_LOST"),
        *("LEADER_NOT_AVAILABLE", "NOT_LEADER_FOR_PARTITION", "FENCED_LEADER_EPOCH", "UNKNOWN_LEADER_EPOCH"),
        *("OFFSET_NOT_AVAILABLE", "REPLICA_NOT_AVAILABLE", "BROKER_NOT_AVAILABLE", "KAFKA_STORAGE_ERROR"),
        *("REQUEST_TIMED_OUT", "NETWORK_EXCEPTION", "UNKNOWN_TOPIC_OR_PART", "UNKNOWN_TOPIC_ID"),
        *("NOT_COORDINATOR", "COORDINATOR_NOT_AVAILABLE", "COORDINATOR_LOAD_IN_PROGRESS", "UNSTABLE_OFFSET_COMMIT"),
        *("REBALANCE_IN_PROGRESS", "ILLEGAL_GENERATION", "UNKNOWN_MEMBER_ID"),
    )
}


def retriable(error: KafkaError) -> bool:
    return error.code() in _RETRIABLE


def raise_error(error: KafkaError | None) -> None:
    if error:
        raise KafkaException(error)


class Handles:
    """Keeps the reason for the last failed connection, since a call itself only times out."""

    def __init__(self, config: KafkaConfig) -> None:
        self.failure: str | None = None
        self._config = config

    def build(self, kind: Any, settings: Mapping[str, Any], fixed: Mapping[str, Any] | None = None) -> Any:
        """The user's options go over `settings`, and `fixed` over those."""
        options = {key if "." in key else key.replace("_", "."): v.reveal() for key, v in self._config.options.items()}
        reporting = {"error_cb": self._on_error, "log_level": 0}
        try:
            return kind({**_connection(self._config), **settings, **options, **(fixed or {}), **reporting})
        except KafkaException as error:
            raise InputError(f"confluent-kafka refuses `source.kafka.options`: {error.args[0].str()}") from None

    @contextmanager
    def explaining(self, topic: str | None = None, idle: Any = None) -> Iterator[None]:
        """Causes are delivered by polling. `idle` is a client whose polls deliver nothing else."""
        try:
            yield
        except KafkaException as exception:
            error = exception.args[0]
            if (vague := error.code() in _VAGUE) and idle is not None:
                idle.poll(0)
            cause = (vague and self.failure) or f"{error.name()}: {error.str()}"
            raise explained(self._config, cause, topic, retriable(error)) from None

    def _on_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self.failure = error.str()


def consuming(config: KafkaConfig) -> dict[str, Any]:
    return {
        # The library insists on a group, but never joins it or commits to it unless asked.
        "group.id": config.group_id or "driftmon",
        "enable.auto.commit": False,
        "enable.auto.offset.store": False,
        "auto.offset.reset": "error",
        "isolation.level": "read_committed",
        "topic.metadata.refresh.interval.ms": METADATA_MS,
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
            settings["oauth_cb"] = lambda _: (*tokens.current(), "driftmon", sasl.extensions)
        else:
            settings |= {"sasl.username": sasl.username, "sasl.password": sasl.password and sasl.password.reveal()}
    return {key: value for key, value in settings.items() if value is not None}
