"""Builds the targets that the config lists."""

from importlib.util import find_spec

from monitor.config.source import SourceConfig
from monitor.config.targets import (
    CommandConfig,
    FaissConfig,
    ParquetConfig,
    PgvectorConfig,
    PluginConfig,
    TargetConfig,
    TargetSettings,
    TopicConfig,
)
from monitor.errors import MissingExtra
from monitor.targets.base import Target
from monitor.targets.paths import check_paths


def open_targets(config: TargetSettings) -> list[Target]:
    """Connects to nothing, and imports only what the listed kinds need."""
    check_paths(config)
    return [_open(target, config.source) for target in config.reproject]


def _open(target: TargetConfig, source: SourceConfig) -> Target:
    match target:
        case ParquetConfig():
            from monitor.targets.parquet.input import ParquetInput
            from monitor.targets.parquet.target import FileTarget

            if target.scheduler:
                _need(target, "distributed", "dask")
            return FileTarget(
                target.name, ParquetInput(target), target.output, target.threads, target.scheduler, target.metric
            )
        case TopicConfig():
            from monitor.targets.parquet.target import FileTarget
            from monitor.targets.topic import TopicInput

            # Decoding holds the interpreter's lock, so a third thread would add only memory.
            return FileTarget(target.name, TopicInput(source), target.output, threads=2, metric=target.metric)
        case PgvectorConfig():
            _need(target, "psycopg", "pgvector")
            from monitor.targets.pgvector.target import PgvectorTarget

            return PgvectorTarget(target)
        case CommandConfig():
            from monitor.targets.command import CommandTarget

            return CommandTarget(target)
        case FaissConfig():
            _need(target, "faiss", "faiss")
            from monitor.targets.faiss.target import FaissTarget

            return FaissTarget(target)
        case PluginConfig():
            from monitor.targets.plugin import open_plugin

            return open_plugin(target)


def _need(target: TargetConfig, module: str, extra: str) -> None:
    if not find_spec(module):
        raise MissingExtra(f"target {target.name!r}", extra)
