"""The `source` section: where messages come from, and how they are encoded."""

from typing import Literal

from monitor.config.kafka import KafkaConfig
from monitor.config.values import Count, Location, Section


class SourceConfig(Section, frozen=True):
    kafka: KafkaConfig | None = None
    file: Location | None = None
    format: Literal["json", "avro", "protobuf", "float32"] = "json"
    max_rows_per_second: Count | None = None

    def __post_init__(self) -> None:
        if self.kafka and self.file:
            raise ValueError("give either `kafka` or `file`, not both")
