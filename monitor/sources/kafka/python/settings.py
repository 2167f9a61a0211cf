"""The config, as kafka-python's keyword arguments."""

from typing import Any

import msgspec
from kafka import KafkaConsumer, KafkaProducer
from kafka.errors import SaslAuthenticationFailedError
from kafka.net.sasl.oauth import AbstractTokenProvider

from monitor.config.kafka import KafkaConfig
from monitor.errors import InputError, Unavailable
from monitor.sources.kafka.client import METADATA_MS
from monitor.sources.kafka.security import Tokens, tls_context
from monitor.wording import did_you_mean

# These take objects, or steer the library's fetcher, which driftmon does not use.
_NOT_OPTIONS = {
    *("key_deserializer", "value_deserializer", "key_serializer", "value_serializer", "kafka_client", "ssl_context"),
    *("client_rack", "check_crcs", "max_poll_records", "fetch_max_wait_ms", "enable_incremental_fetch_sessions"),
}


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, tokens: Tokens, extensions: dict[str, str]) -> None:
        self._tokens, self._extensions = tokens, extensions

    def token(self) -> str:
        try:
            return self._tokens.current()[0]
        except Unavailable as error:
            raise SaslAuthenticationFailedError(str(error)) from None

    def extensions(self) -> dict[str, str]:
        return self._extensions


def client_settings(config: KafkaConfig, kind: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """For a consumer, a producer or an admin client. The user's options go over `settings`."""
    settings = _connection(config) | settings | _options(config, kind)
    if not settings.get("group_id"):
        settings.pop("group_instance_id", None)
    return {key: value for key, value in settings.items() if key in kind.DEFAULT_CONFIG}


def _connection(config: KafkaConfig) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "bootstrap_servers": config.servers,
        "bootstrap_timeout_ms": config.timeout * 1000,
        "client_id": "driftmon",
        "metadata_max_age_ms": METADATA_MS,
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
            settings["sasl_oauth_token_provider"] = _TokenProvider(tokens, sasl.extensions)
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
