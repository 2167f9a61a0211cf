"""The entries of `reproject`: the places where projections are stored."""

import json
from typing import Annotated, Any, Literal, Protocol, get_args

import msgspec

from monitor.config.refit import RefitConfig
from monitor.config.source import SourceConfig
from monitor.config.values import Duration, Location, Secret, Section, Text

Metric = Literal["l2", "cosine", "inner_product"]
Threads = Annotated[int, msgspec.Meta(ge=1, le=256)]
Scheduler = Annotated[
    str, msgspec.Meta(pattern=r"^((tcp|tls)://)?[^\s/@]+:\d+$", description="an address such as tcp://dask:8786")
]


class _Target(Section, frozen=True, tag_field="kind"):
    name: Text


def _check_columns(id_column: str, carried: tuple[str, ...] = (), *reserved: str) -> None:
    for key, name in ("id", id_column), *(("columns", name) for name in carried):
        if name in ("projection", "reason", *reserved):
            raise ValueError(f"`{key}` cannot be {name!r}, since the output has its own column of that name")
    if len({id_column, *carried}) <= len(carried):
        raise ValueError("`columns` names a column twice, or names the `id`, which is always carried")


def _check_refresh(every: Duration | None) -> None:
    if every is not None and every < 1:
        raise ValueError(f"`refresh_every` is {every}; expected 1s or more")


class ParquetConfig(_Target, frozen=True, tag="parquet"):
    input: Location
    output: Location
    id: Text = "id"
    vector: Text | None = None
    threads: Threads | None = None
    scheduler: Scheduler | None = None
    columns: tuple[Text, ...] = ()
    metric: Metric = "l2"
    refresh_every: Duration = Duration(20)

    def __post_init__(self) -> None:
        _check_columns(self.id, self.columns)
        _check_refresh(self.refresh_every)


class FaissConfig(_Target, frozen=True, tag="faiss"):
    input: Location
    output: Location
    id: Text = "id"
    vector: Text | None = None
    factory: Text = "Flat"
    metric: Metric = "l2"
    refresh_every: Duration = Duration(20)

    def __post_init__(self) -> None:
        _check_columns(self.id)
        _check_refresh(self.refresh_every)


class PgvectorConfig(_Target, frozen=True, tag="pgvector"):
    dsn: Secret
    table: Text
    id: Text = "id"
    vector: Text | None = None
    output: Text | None = None
    index: Literal["hnsw", "none"] = "hnsw"
    metric: Metric = "l2"
    columns: tuple[Text, ...] = ()
    refresh_every: Duration = Duration(5)

    def __post_init__(self) -> None:
        _check_columns(self.id, self.columns, "digest", "model_version")
        _check_refresh(self.refresh_every)


class TopicConfig(_Target, frozen=True, tag="topic"):
    output: Location
    metric: Metric = "l2"


class CommandConfig(_Target, frozen=True, tag="command"):
    command: tuple[str | int, ...]
    timeout: Duration = Duration(3600)
    directory: Location | None = None
    sample: Location | None = None
    metric: Metric = "l2"
    catch_up: bool = True

    def __post_init__(self) -> None:
        if not (self.command and self.command[0]) or any("\0" in str(word) for word in self.command):
            raise ValueError("`command` must list a program and its arguments, such as [python, reindex.py]")
        if not self.timeout:
            raise ValueError("`timeout` must be above 0")


class PluginConfig(_Target, frozen=True, tag="plugin"):
    """What `with_plugins` makes of an entry whose kind another package provides."""

    plugin: Text
    options: Secret  # a JSON object, which may hold credentials
    metric: Metric = "l2"
    refresh_every: Duration | None = None

    def __post_init__(self) -> None:
        _check_refresh(self.refresh_every)


TargetConfig = ParquetConfig | PgvectorConfig | FaissConfig | TopicConfig | CommandConfig | PluginConfig

PLUGIN_GROUP = "driftmon.targets"


def refresh_interval(target: TargetConfig) -> float | None:
    """Seconds between looks for changes, for the kinds that have a cheap one."""
    return None if isinstance(target, TopicConfig | CommandConfig) else target.refresh_every


def with_plugins(raw: dict[str, Any]) -> dict[str, Any]:
    """A config before validation, with each target of an installed plug-in's kind in the form of a PluginConfig."""
    targets = raw.get("reproject")
    return raw | {"reproject": list(map(_as_plugin, targets))} if isinstance(targets, list) else raw


def _as_plugin(entry: Any) -> Any:
    built_in = [kind.__struct_config__.tag for kind in get_args(TargetConfig)]
    if not isinstance(entry, dict) or entry.get("kind") in built_in:
        return entry
    from importlib.metadata import entry_points  # which is slow to load

    if not isinstance(kind := entry.get("kind"), str) or not entry_points(group=PLUGIN_GROUP, name=kind):
        return entry
    ours = {key: entry[key] for key in ("name", "metric", "refresh_every") if key in entry}
    options = {str(key): value for key, value in entry.items() if key != "kind" and key not in ours}
    return ours | {"kind": "plugin", "plugin": kind, "options": json.dumps(options, default=str)}


class TargetSettings(Protocol):
    """What opening the targets reads of a config."""

    @property
    def reproject(self) -> tuple[TargetConfig, ...]: ...

    @property
    def source(self) -> SourceConfig: ...

    @property
    def store(self) -> Location: ...


class MaintenanceSettings(TargetSettings, Protocol):
    """What keeping the targets current reads of a config."""

    @property
    def refit(self) -> RefitConfig: ...
