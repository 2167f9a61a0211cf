"""The `source.kafka` section."""

import re
from typing import Annotated, Any, Literal, Self

import msgspec

from monitor.config.values import Duration, Location, Secret, Section, Text

Topic = Annotated[
    str,
    msgspec.Meta(pattern=r"^[A-Za-z0-9._-]{1,249}\Z", description="a topic's name: letters, digits, `.`, `_` and `-`"),
]

# Client options that the delivery promises rest on, and that `options` may therefore not change.
_MANAGED = re.compile(
    r"bootstrap.servers|metadata.broker.list|group.id|group.protocol|partition.assignment.strategy|auto.offset.reset"
    r"|enable.auto.(commit|offset.store)|enable.partition.eof|allow.auto.create.topics|isolation.level"
)


class TlsConfig(Section, frozen=True):
    ca_file: Location | None = None
    cert_file: Location | None = None
    key_file: Location | None = None
    key_password: Secret | None = None
    verify_hostname: bool = True

    def __post_init__(self) -> None:
        if self.key_file and not self.cert_file:
            raise ValueError("`key_file` needs `cert_file`")


class SaslConfig(Section, frozen=True):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"]
    username: Text | None = None
    password: Secret | None = None
    token_file: Location | None = None
    token_url: Annotated[str, msgspec.Meta(pattern=r"^https?://[^@]+\Z", description="an https:// URL")] | None = None
    scope: Text | None = None
    extensions: dict[str, str] = msgspec.field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.mechanism != "OAUTHBEARER" and (self.token_file or self.token_url or self.extensions):
            raise ValueError("`token_file`, `token_url` and `extensions` are for the mechanism OAUTHBEARER")
        for name, value in self.extensions.items():  # as RFC 7628 allows, and Kafka checks
            if name == "auth" or not (re.fullmatch("[A-Za-z]+", name) and re.fullmatch("[ -~]+", value)):
                raise ValueError(f"the extension `{name}` needs a name of letters, not `auth`, and a value in ASCII")
        if self.mechanism == "OAUTHBEARER" and bool(self.token_file) == bool(self.token_url):
            raise ValueError("OAUTHBEARER needs either `token_file` or `token_url`")
        if not (self.token_file or (self.username and self.password)):
            raise ValueError(f"{'`token_url`' if self.token_url else self.mechanism} needs `username` and `password`")


class KafkaConfig(Section, frozen=True):
    bootstrap_servers: Annotated[tuple[Text, ...], msgspec.Meta(min_length=1)] | Text
    topic: Topic
    group_id: Text | None = None  # see `for_store`
    start: Literal["latest", "earliest"] = "latest"
    client: Literal["kafka-python", "confluent"] = "kafka-python"
    dead_letter_topic: Topic | None = None
    timeout: Duration = Duration(5)
    tls: TlsConfig | bool | None = None
    sasl: SaslConfig | None = None
    options: dict[str, Any] = msgspec.field(default_factory=dict)  # each value becomes a Secret, since any may be one

    def __post_init__(self) -> None:
        if not all(re.fullmatch(r"([\w.-]+|\[[\w:.%]+\])(:\d{1,5})?", server) for server in self.servers):
            raise ValueError("each of `bootstrap_servers` must be HOST:PORT, such as kafka:9092, with no scheme")
        if self.dead_letter_topic == self.topic:
            raise ValueError("`dead_letter_topic` is the topic being watched, which would feed on its own rejects")
        if not self.timeout:
            raise ValueError("`timeout` must be above 0")
        if self.sasl and self.tls is not False:
            self._refuse_clear_text(self.sasl)
        for key, value in self.options.items():
            if _MANAGED.fullmatch(key):
                raise ValueError(f"driftmon sets the client option `{key}` itself; remove it from `options`")
            if not isinstance(value, str | int | float | Secret):
                raise ValueError(f"the client option `{key}` must be text, a number, true or false")
            self.options[key] = value if isinstance(value, Secret) else Secret(str(value))

    def _refuse_clear_text(self, sasl: SaslConfig) -> None:
        if self.tls is None and sasl.mechanism in ("PLAIN", "OAUTHBEARER"):
            raise ValueError(
                f"without TLS, {sasl.mechanism} sends its {'password' if sasl.mechanism == 'PLAIN' else 'token'} in "
                "the clear: set `tls: true` or `tls: {ca_file: ...}`, or `tls: false` if that is what you want"
            )
        if sasl.token_url and not re.match(
            r"https://|http://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(/|\Z)", sasl.token_url
        ):
            raise ValueError("an http:// `token_url` sends the client secret in the clear: use https://")

    def for_store(self, store_id: str) -> Self:
        """Replicas of one monitor share a store and two monitors do not, so the store names the default group."""
        return self if self.group_id else msgspec.structs.replace(self, group_id=f"driftmon-{store_id[:12]}")

    @property
    def servers(self) -> list[str]:
        given = [self.bootstrap_servers] if isinstance(self.bootstrap_servers, str) else self.bootstrap_servers
        return [server.strip() for entry in given for server in entry.split(",")]

    @property
    def tls_settings(self) -> TlsConfig | None:
        return TlsConfig() if self.tls is True else self.tls or None

    @property
    def protocol(self) -> str:
        transport = "SSL" if self.tls_settings else "PLAINTEXT"
        return f"SASL_{transport}" if self.sasl else transport
