"""The `source` section: where messages come from, and how they are encoded."""

from typing import Literal
from urllib.parse import urlsplit

from monitor.config.kafka import KafkaConfig
from monitor.config.values import Count, Location, Secret, Section, Text


class RegistryConfig(Section, frozen=True):
    """A Confluent Schema Registry."""

    url: Text
    username: Text | None = None
    password: Secret | None = None
    token: Secret | None = None
    ca_file: Location | None = None

    def __post_init__(self) -> None:
        if not self.url.startswith(("http://", "https://")) or not (parts := urlsplit(self.url)).hostname:
            raise ValueError("`url` must be an http:// or https:// address")
        if "@" in parts.netloc:
            raise ValueError("give the credentials as `username` and `password`, not in `url`, which is shown in logs")
        if (self.username is None) != (self.password is None):
            raise ValueError("`username` and `password` go together")
        if self.username and self.token:
            raise ValueError("give either `username` and `password` or `token`, not both")


class ProtobufConfig(Section, frozen=True):
    descriptor_set: Location
    message: Text


class SourceConfig(Section, frozen=True):
    kafka: KafkaConfig | None = None
    file: Location | None = None
    format: Literal["json", "avro", "protobuf", "float32"] = "json"
    root: Text | None = None  # the dotted path to the row, inside an envelope of the producer's own
    schema_registry: RegistryConfig | None = None
    protobuf: ProtobufConfig | None = None
    max_rows_per_second: Count | None = None

    def __post_init__(self) -> None:
        if self.kafka and self.file:
            raise ValueError("give either `kafka` or `file`, not both")
        if self.file and self.format != "json":
            raise ValueError(f"a `file` source holds JSON Lines, so `format` cannot be {self.format}")
        if self.format == "avro" and not self.schema_registry:
            raise ValueError("`format: avro` needs `schema_registry`, with its `url`")
        if self.format == "protobuf" and not self.protobuf:
            raise ValueError("`format: protobuf` needs `protobuf`, with `descriptor_set` and `message`")
        if self.protobuf and self.format != "protobuf":
            raise ValueError("`protobuf` is used only with `format: protobuf`")
