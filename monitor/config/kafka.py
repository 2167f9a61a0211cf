"""The `source.kafka` section."""

from typing import Annotated, Literal

import msgspec

from monitor.config.values import Section, Text


class KafkaConfig(Section, frozen=True):
    bootstrap_servers: Annotated[tuple[Text, ...], msgspec.Meta(min_length=1)]
    topic: Text
    group_id: Text = "driftmon"
    start: Literal["latest", "earliest"] = "latest"
    client: Literal["kafka-python", "confluent"] = "kafka-python"
    dead_letter_topic: Text | None = None
