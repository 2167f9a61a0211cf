"""The entries of `reproject`: the places where projections are stored."""

from typing import Annotated, Literal, Protocol

import msgspec

from monitor.config.source import SourceConfig
from monitor.config.values import Duration, Location, Secret, Section, Text

Metric = Literal["l2", "cosine", "inner_product"]
Threads = Annotated[int, msgspec.Meta(ge=1, le=256)]
Scheduler = Annotated[
    str, msgspec.Meta(pattern=r"^((tcp|tls)://)?[^\s/@]+:\d+$", description="an address such as tcp://dask:8786")
]


class _Target(Section, frozen=True, tag_field="kind"):
    name: Text


def _check_id(name: str, *reserved: str) -> None:
    if name in ("projection", "reason", *reserved):
        raise ValueError(f"`id` cannot be {name!r}, since the output has its own column of that name")


class ParquetConfig(_Target, frozen=True, tag="parquet"):
    input: Location
    output: Location
    id: Text = "id"
    vector: Text | None = None
    threads: Threads | None = None
    scheduler: Scheduler | None = None

    def __post_init__(self) -> None:
        _check_id(self.id)


class PgvectorConfig(_Target, frozen=True, tag="pgvector"):
    dsn: Secret
    table: Text
    id: Text = "id"
    vector: Text | None = None
    output: Text | None = None
    index: Literal["hnsw", "none"] = "hnsw"
    metric: Metric = "l2"

    def __post_init__(self) -> None:
        _check_id(self.id, "digest", "model_version")


class TopicConfig(_Target, frozen=True, tag="topic"):
    output: Location


class CommandConfig(_Target, frozen=True, tag="command"):
    command: tuple[str | int, ...]
    timeout: Duration = Duration(3600)
    directory: Location | None = None

    def __post_init__(self) -> None:
        if not (self.command and self.command[0]) or any("\0" in str(word) for word in self.command):
            raise ValueError("`command` must list a program and its arguments, such as [python, reindex.py]")
        if not self.timeout:
            raise ValueError("`timeout` must be above 0")


TargetConfig = ParquetConfig | PgvectorConfig | TopicConfig | CommandConfig


class TargetSettings(Protocol):
    """What opening the targets reads of a config."""

    @property
    def reproject(self) -> tuple[TargetConfig, ...]: ...

    @property
    def source(self) -> SourceConfig: ...

    @property
    def store(self) -> Location: ...
