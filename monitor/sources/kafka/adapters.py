"""Chooses the adapter for the configured Kafka library."""

import importlib.util

from monitor.config.kafka import KafkaConfig
from monitor.errors import MissingExtra
from monitor.sources.kafka.client import Client


def open_client(config: KafkaConfig, member: bool) -> Client:
    """Only the library in use is imported."""
    if config.client == "kafka-python":
        from monitor.sources.kafka.python.client import PythonClient

        return PythonClient(config, member)
    if not importlib.util.find_spec("confluent_kafka"):
        raise MissingExtra("`source.kafka.client: confluent`", "confluent")
    from monitor.sources.kafka.confluent.client import ConfluentClient

    return ConfluentClient(config, member)
