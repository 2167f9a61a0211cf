"""Opens the source that the config names. Nothing here connects: the first call on the result does."""

import time
from pathlib import Path

from monitor.config.source import SourceConfig
from monitor.errors import InputError
from monitor.sources.base import Replay, Source
from monitor.sources.file import FileReplay, FileSource
from monitor.sources.kafka.consumer import KafkaSource
from monitor.sources.kafka.replay import KafkaReplay
from monitor.sources.rate_limit import Budget


def open_source(source: SourceConfig, checkpoint: Path) -> Source:
    """`checkpoint` is the file in which a file source keeps its commit."""
    budget = Budget(source.max_rows_per_second, time.monotonic) if source.max_rows_per_second else None
    return KafkaSource(source.kafka, budget) if source.kafka else FileSource(_path(source), checkpoint, budget)


def open_replay(source: SourceConfig) -> Replay:
    return KafkaReplay(source.kafka) if source.kafka else FileReplay(_path(source))


def _path(source: SourceConfig) -> Path:
    if not source.file:
        raise InputError("there is no source of rows: set `source.kafka` or `source.file` in the config")
    if "://" in source.file:
        raise InputError(f"`source.file` is {source.file}; expected the path of a local JSON Lines file")
    return Path(source.file)
