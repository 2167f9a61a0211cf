"""Builds kafka-python's consumers and producers, with guards for its defects."""

import gc
import logging
from typing import Any

import msgspec
from kafka import KafkaConsumer, KafkaProducer
from kafka.errors import (
    KafkaConfigurationError,
    KafkaTimeoutError,
    RequestTimedOutError,
    SaslAuthenticationFailedError,
)
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.sasl.oauth import AbstractTokenProvider
from kafka.net.selector import NetworkSelector

from monitor.config.kafka import KafkaConfig
from monitor.errors import InputError, Unavailable
from monitor.sources.kafka.python.frames import receive_in_frames
from monitor.sources.kafka.security import Tokens, tls_context
from monitor.wording import did_you_mean

# The library logs every retry as an error, and whole requests, passwords included, when debugging.
logging.getLogger("kafka").setLevel(logging.CRITICAL)

# These take objects, or steer the library's fetcher, which driftmon does not use.
_NOT_OPTIONS = {
    *("key_deserializer", "value_deserializer", "key_serializer", "value_serializer", "kafka_client", "ssl_context"),
    *("client_rack", "check_crcs", "max_poll_records", "fetch_max_wait_ms", "enable_incremental_fetch_sessions"),
}


class _Manager(KafkaConnectionManager):  # type: ignore[misc]
    """Keeps the reason for the last failed connection, which the library only logs before it times out."""

    failure: str | None = None

    async def _connect(self, node: Any, conn: Any, **options: Any) -> None:
        conn.close_future.add_errback(self._note, node)
        receive_in_frames(conn)
        await super()._connect(node, conn, **options)

    def _note(self, node: Any, error: BaseException) -> None:
        # The attempt that a deadline cuts short tells less than those before it.
        timed_out = isinstance(error, KafkaTimeoutError | RequestTimedOutError)
        if not (self.closed or (self.failure and timed_out)):
            self.failure = f"{node.host}:{node.port}: {describe(error)}"


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens

    def token(self) -> str:
        try:
            return self._tokens.current()[0]
        except Unavailable as error:
            raise SaslAuthenticationFailedError(str(error)) from None


class Net:
    """The connections of one consumer or producer."""

    manager: _Manager | None = None

    def build(self, kind: Any, config: KafkaConfig, **settings: Any) -> Any:
        settings |= _connection(config) | _options(config, kind)
        try:
            return kind(kafka_client=self._client, **settings)
        except BaseException as error:
            self.close()  # a constructor that fails leaves its thread and sockets behind
            if isinstance(error, KafkaConfigurationError | ValueError):
                raise InputError(f"kafka-python refuses `source.kafka.options`: {error}") from None
            raise

    def close(self) -> None:
        if self.manager:
            self._built.close()
            gc.collect()  # the sockets of refused connections are never closed, and sit in reference cycles

    def _client(self, **settings: Any) -> Any:
        selector = NetworkSelector(**settings)
        self.manager = _Manager(selector, **settings)
        self.manager.cluster.config["allow_auto_create_topics"] = False  # the option of this name is ignored
        self._built = KafkaNetClient(selector, self.manager)
        return self._built


def describe(error: BaseException) -> str:
    return str(error) if type(error).__name__ in str(error) else f"{type(error).__name__}: {error}"


def _connection(config: KafkaConfig) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "bootstrap_servers": config.servers,
        "bootstrap_timeout_ms": config.timeout * 1000,
        "client_id": "driftmon",
        "metrics_enabled": False,
        "reconnect_backoff_max_ms": 1000,
        "security_protocol": config.protocol,
    }
    if tls := config.tls_settings:
        # The library mishandles these two unless they are already in a context.
        context = settings["ssl_context"] = tls_context(tls, *map(config.options.get, ("ssl_ciphers", "ssl_crlfile")))
        settings["ssl_check_hostname"] = context.check_hostname
    if sasl := config.sasl:
        settings |= {"sasl_mechanism": sasl.mechanism, "sasl_plain_username": sasl.username}
        settings["sasl_plain_password"] = sasl.password and sasl.password.reveal()
        if sasl.mechanism == "OAUTHBEARER":
            tokens = Tokens(sasl, config.timeout)
            tokens.current()  # on this thread, where a failure can be told as it is
            settings["sasl_oauth_token_provider"] = _TokenProvider(tokens)
    return settings


def _options(config: KafkaConfig, kind: Any) -> dict[str, Any]:
    """Those of the user's options that `kind` takes, each as the type of its default."""
    known = (KafkaConsumer.DEFAULT_CONFIG.keys() | KafkaProducer.DEFAULT_CONFIG.keys()) - _NOT_OPTIONS
    options = {}
    for given, value in config.options.items():
        if (key := given.replace(".", "_")) not in known:
            hint = did_you_mean(key, known, "`{}`".format, likeness=0.85)
            raise InputError(f"`source.kafka.options` has `{given}`, which driftmon cannot pass to kafka-python.{hint}")
        if key in ("ssl_ciphers", "ssl_crlfile") and not config.tls_settings:
            raise InputError(f"`source.kafka.options.{given}` needs `source.kafka.tls`")
        if key in kind.DEFAULT_CONFIG:
            default = 0 if key.endswith(("_ms", "_bytes")) else kind.DEFAULT_CONFIG[key]
            expected = type(default) if isinstance(default, int | float) else str
            try:
                options[key] = msgspec.convert(value.reveal(), expected, strict=False)
            except msgspec.ValidationError as error:
                raise InputError(f"`source.kafka.options.{given}` is not valid: {error}") from None
    return options
