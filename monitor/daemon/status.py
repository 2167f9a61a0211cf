"""The immutable pictures that the watcher's threads hand to one another, and that HTTP serves."""

import msgspec

from monitor.daemon.counters import CounterValues
from monitor.detection.verdict import Reading, State, Verdict
from monitor.store.status import StoreStatus


class SourceStatus(msgspec.Struct, frozen=True):
    up: bool | None = None  # None until it has been tried
    error: str | None = None
    lag: int | None = None
    partitions: tuple[int, ...] = ()
    offline: tuple[int, ...] = ()  # those of `partitions` that cannot be read


class Point(msgspec.Struct, frozen=True):
    """A judged window, as the charts need it."""

    time: float
    version: str
    state: State
    readings: dict[str, Reading]


class WatcherStatus(msgspec.Struct, frozen=True, kw_only=True):
    """The body of `/status`. The consumer loop fills the first part, and the daemon adds the rest on each read."""

    state: State
    since: float
    version: str | None
    k: int | None
    top_features: tuple[str, ...]
    window: Verdict | None
    judged_at: float | None
    pending_rows: int
    last_row_at: float | None
    anchor_reading: Reading | None
    counts: CounterValues
    source: SourceStatus
    recent: tuple[Point, ...]
    patience: int = 1
    last_unhealthy: Verdict | None = None  # the last window under this model whose finding was not healthy

    store: StoreStatus | None = None
    refit: str | None = None  # what came of the last request for a refit
    store_error: str | None = None
    model_error: str | None = None
    config_error: str | None = None
    command_options: str = ""  # that make a command act on this monitor
    task_failures: dict[str, int] = {}
