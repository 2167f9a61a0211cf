"""Every metric that the watcher exports, and how each is read from its status."""

from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from typing import Literal, NamedTuple, get_args

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from monitor.daemon.counters import ERROR_BOUNDS
from monitor.daemon.status import WatcherStatus
from monitor.detection.verdict import State
from monitor.store.status import StoreStatus


class Declared(NamedTuple):
    kind: Literal["counter", "gauge", "histogram"]
    help: str
    labels: tuple[str, ...] = ()


def _counter(help: str, *labels: str) -> Declared:
    return Declared("counter", help, labels)


def _gauge(help: str, *labels: str) -> Declared:
    return Declared("gauge", help, labels)


PREFIX = "driftmon_"
METRICS = {
    PREFIX + name: declared
    for name, declared in {
        "rows_total": _counter("Rows read, by outcome: scored, invalid or skipped.", "outcome"),
        "invalid_rows_total": _counter("Invalid rows, by reason.", "reason"),
        "missing_values_total": _counter(
            "Missing values in scored rows, for the first 50 columns with any.", "feature"
        ),
        "reconstruction_error": Declared("histogram", "Reconstruction error of each scored row."),
        "last_row_timestamp_seconds": _gauge("When the last row was read."),
        "state": _gauge("1 for the state that this replica is in, 0 for the others.", "state"),
        "state_since_timestamp_seconds": _gauge("When the present state began."),
        "windows_total": _counter("Windows judged."),
        "window_value": _gauge("A signal's mean over the last window.", "signal"),
        "window_baseline": _gauge("A signal's level on held-out training rows.", "signal"),
        "window_limit": _gauge("The most that is normal for a signal, in a window of this size.", "signal"),
        "window_rows": _gauge("Scored rows in the last window, for pooling replicas."),
        "window_timestamp_seconds": _gauge("When the last window was judged."),
        "feature_contribution_ratio": _gauge("A feature's share of the change, for the ten most to blame.", "feature"),
        "feature_shift": _gauge("A blamed feature's change of mean, in training standard deviations.", "feature"),
        "feature_spread_ratio": _gauge("A blamed feature's standard deviation over that in training.", "feature"),
        "feature_missing_ratio": _gauge("The share of the last window that lacks a blamed feature.", "feature"),
        "feature_fault": _gauge(
            "Up to 20 faults in the last window: the share that is invalid or missing, the value that a feature is "
            "stuck at, or the factor of its scale.",
            "feature",
            "fault",
        ),
        "model_info": _gauge("The version that this replica scores with. Absent until it has one.", "version"),
        "model_components": _gauge("Components that the model keeps."),
        "model_reload_success": _gauge("0 while the pinned version cannot be loaded."),
        "config_reload_success": _gauge("0 while the config file is rejected and the old settings are in force."),
        "pin_info": _gauge("The version that the store pins.", "version"),
        "pin_timestamp_seconds": _gauge("When the pin last moved."),
        "candidate_info": _gauge("The version that is ready and waits for `driftmon promote`.", "version"),
        "anchor_info": _gauge("The last version that a person fitted, forced or accepted.", "version"),
        "anchor_error": _gauge("Mean error of a sample against the anchor. Absent while the anchor is in use."),
        "anchor_limit": _gauge("The anchor's limit for that sample."),
        "paused": _gauge("1 while automatic refits are paused."),
        "job_info": _gauge("The job in hand. Absent when there is none.", "kind", "phase"),
        "job_requested_timestamp_seconds": _gauge("When the job in hand was requested."),
        "job_heartbeat_timestamp_seconds": _gauge("When the job's runner last renewed its lease."),
        "job_progress_ratio": _gauge("Progress of the job's present step, from 0 to 1."),
        "last_job_info": _gauge("How the last job ended.", "kind", "outcome"),
        "last_job_timestamp_seconds": _gauge("When the last job ended."),
        "projection_rows": _gauge("Rows in a target's pinned generation.", "target"),
        "projection_rejected_rows": _gauge("Stored rows that could not be projected.", "target"),
        "projection_behind": _gauge("1 while a target is known to lag behind its raw vectors.", "target"),
        "projection_checked_timestamp_seconds": _gauge("When a target was last checked or synced.", "target"),
        "source_up": _gauge("1 while the broker or file answers. Absent until there is a model to read for."),
        "source_lag_rows": _gauge("Offsets that wait in this replica's partitions."),
        "source_partitions": _gauge("Partitions assigned to this replica."),
        "store_up": _gauge("1 while the store can be read and written."),
        "task_failures_total": _counter("Periodic tasks that ended in an unexpected error.", "task"),
    }.items()
}

# A name without its prefix, a value (None leaves the sample out), then the label values.
Sample = tuple[str, float | None, *tuple[str, ...]]


def _stream_samples(status: WatcherStatus) -> Iterator[Sample]:
    counts = status.counts
    yield "rows_total", counts.scored, "scored"
    yield "rows_total", sum(counts.invalid.values()), "invalid"
    yield "rows_total", counts.skipped, "skipped"
    yield from (("invalid_rows_total", count, reason) for reason, count in counts.invalid.items())
    yield from (("missing_values_total", count, feature) for feature, count in counts.missing.items())
    yield "windows_total", counts.windows
    yield "last_row_timestamp_seconds", status.last_row_at
    yield from (("state", state == status.state, state) for state in get_args(State))
    yield "state_since_timestamp_seconds", status.since
    yield "source_up", status.source.up
    yield "source_lag_rows", status.source.lag
    yield "source_partitions", len(status.source.partitions)
    yield "store_up", status.store_error is None
    yield "config_reload_success", status.config_error is None
    yield "model_reload_success", status.model_error is None
    yield from (("task_failures_total", count, task) for task, count in status.task_failures.items())
    if status.version:
        yield "model_info", 1, status.version
        yield "model_components", status.k
    if status.anchor_reading:
        yield "anchor_error", status.anchor_reading.value
        yield "anchor_limit", status.anchor_reading.limit


def _window_samples(status: WatcherStatus) -> Iterator[Sample]:
    if not (window := status.window):
        return
    yield "window_rows", window.scored
    yield "window_timestamp_seconds", status.judged_at
    for signal, reading in window.readings.items():
        yield "window_value", reading.value, signal
        yield "window_baseline", reading.baseline, signal
        yield "window_limit", reading.limit, signal
    for blame in window.blame:
        yield "feature_contribution_ratio", blame.contribution, blame.feature
        yield "feature_shift", blame.shift, blame.feature
        yield "feature_spread_ratio", blame.spread, blame.feature
        yield "feature_missing_ratio", blame.missing, blame.feature
    yield from (("feature_fault", fault.value, fault.feature or "", fault.kind) for fault in window.faults[:20])


def _store_samples(store: StoreStatus | None) -> Iterator[Sample]:
    if not store:
        return
    yield "paused", bool(store.paused)
    if store.version:
        yield "pin_info", 1, store.version
        yield "pin_timestamp_seconds", store.pinned_at
    if store.anchor:
        yield "anchor_info", 1, store.anchor
    if store.candidate:
        yield "candidate_info", 1, store.candidate
    if job := store.job:
        yield "job_info", 1, job.kind, job.phase
        yield "job_requested_timestamp_seconds", job.requested_at
        yield "job_heartbeat_timestamp_seconds", job.heartbeat_at
        yield "job_progress_ratio", job.progress
    if last := store.last_job:
        yield "last_job_info", 1, last.kind, last.outcome
        yield "last_job_timestamp_seconds", last.time
    for name, target in store.targets.items():
        yield "projection_rows", target.rows, name
        yield "projection_rejected_rows", target.rejected, name
        yield "projection_behind", target.behind, name
        yield "projection_checked_timestamp_seconds", target.checked_at, name


def _error_histogram(status: WatcherStatus) -> Metric:
    name = PREFIX + "reconstruction_error"
    bounds = [*map(floatToGoString, ERROR_BOUNDS), "+Inf"]
    buckets = list(zip(bounds, accumulate(status.counts.error_buckets), strict=True))
    return HistogramMetricFamily(name, METRICS[name].help, buckets=buckets, sum_value=status.counts.error_sum)


class _StatusCollector(Collector):
    def __init__(self, read: Callable[[], WatcherStatus]) -> None:
        self._read = read

    def collect(self) -> Iterable[Metric]:
        status = self._read()
        families: dict[str, CounterMetricFamily | GaugeMetricFamily] = {}
        for name, value, *labels in [*_stream_samples(status), *_window_samples(status), *_store_samples(status.store)]:
            if value is None:
                continue
            if name not in families:
                kind, help, label_names = METRICS[PREFIX + name]
                family = CounterMetricFamily if kind == "counter" else GaugeMetricFamily
                families[name] = family(PREFIX + name, help, labels=label_names)
            families[name].add_metric(labels, float(value))
        return [*families.values(), _error_histogram(status)]


def registry(read: Callable[[], WatcherStatus]) -> CollectorRegistry:
    """A registry that takes one status for each scrape, so that its figures agree with one another."""
    metrics = CollectorRegistry()
    metrics.register(_StatusCollector(read))
    ProcessCollector(registry=metrics)
    return metrics
