"""Chooses the adapter for the configured Kafka library. Only the library in use is imported."""

import importlib.util

from monitor.config.kafka import KafkaConfig
from monitor.errors import MissingExtra
from monitor.sources.kafka.client import Client, Fetcher


def open_client(config: KafkaConfig, member: bool) -> Client:
    if _uses_confluent(config):
        from monitor.sources.kafka.confluent.client import ConfluentClient

        return ConfluentClient(config, member)
    from monitor.sources.kafka.python.client import PythonClient

    return PythonClient(config, member)


def open_fetcher(config: KafkaConfig, live: bool) -> Fetcher:
    """`live` is for following the topic, as opposed to reading ranges back."""
    if _uses_confluent(config):
        from monitor.sources.kafka.confluent.fetch import ConfluentFetcher

        return ConfluentFetcher(config, live)
    from monitor.sources.kafka.python.fetch import PythonFetcher

    return PythonFetcher(config, live)


def _uses_confluent(config: KafkaConfig) -> bool:
    if config.client == "confluent" and not importlib.util.find_spec("confluent_kafka"):
        raise MissingExtra("`source.kafka.client: confluent`", "confluent")
    return config.client == "confluent"
