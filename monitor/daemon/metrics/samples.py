"""How each counter and gauge is read from the watcher's status."""

from collections.abc import Iterator
from typing import get_args

from monitor.daemon.status import WatcherStatus
from monitor.detection.verdict import Blame, FeatureSummary, State, Verdict
from monitor.store.status import StoreStatus
from monitor.store.target_status import TargetStatus

# A name without its prefix, a value (None leaves the sample out), then the label values.
Sample = tuple[str, float | None, *tuple[str, ...]]


def samples(status: WatcherStatus) -> Iterator[Sample]:
    yield from _stream_samples(status)
    yield from _window_samples(status)
    yield from _store_samples(status.store)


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
    yield "source_partitions_offline", len(status.source.offline)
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
    for test in window.tests:
        yield "test_share_ratio", test.share, test.signal, test.feature, test.test
        yield "test_baseline_ratio", test.baseline, test.signal, test.feature, test.test
        yield "test_limit_ratio", test.limit, test.signal, test.feature, test.test
    yield from _feature_samples(window)
    yield from _segment_samples(window)


def _segment_samples(window: Verdict) -> Iterator[Sample]:
    yield "window_partial", window.finding == "healthy" and bool(window.tests)
    for segment in window.segments:
        yield "segment_score", segment.score, segment.column, segment.value, ", ".join(sorted(segment.features[:3]))
    yield "segments_left_out", window.segments_left_out
    yield "segment_untracked_rows", window.untracked_rows


def _feature_samples(window: Verdict) -> Iterator[Sample]:
    yield from (("feature_contribution_ratio", blame.contribution, blame.feature) for blame in window.blame)
    summaries: list[Blame | FeatureSummary] = [*window.blame, *window.features]
    for feature, summary in {each.feature: each for each in summaries}.items():
        yield "feature_shift", summary.shift, feature
        yield "feature_spread_ratio", summary.spread, feature
        yield "feature_missing_ratio", summary.missing, feature
    for category in window.categories:
        yield "category_share_ratio", category.share, category.feature, category.value
        yield "category_baseline_ratio", category.baseline, category.feature, category.value
    yield from (("feature_fault", fault.value, fault.feature or "", fault.kind) for fault in window.faults[:20])


def _store_samples(store: StoreStatus | None) -> Iterator[Sample]:
    if not store:
        return
    yield "paused", bool(store.paused)
    if store.version:
        yield "pin_info", 1, store.version
        yield "pin_timestamp_seconds", store.pinned_at
        yield "pin_unaccepted", store.unaccepted
    if store.anchor:
        yield "anchor_info", 1, store.anchor
    if store.candidate:
        yield "candidate_info", 1, store.candidate
    if job := store.job:
        yield "job_info", 1, job.kind, job.phase
        yield "job_requested_timestamp_seconds", job.requested_at
        yield "job_heartbeat_timestamp_seconds", job.heartbeat_at
        yield "job_progress_ratio", job.progress
        yield "job_promote_timestamp_seconds", job.promote_at
        if job.candidate:
            yield "job_candidate_info", 1, job.candidate
    if last := store.last_job:
        yield "last_job_info", 1, last.kind, last.outcome
        yield "last_job_timestamp_seconds", last.time
    for name, target in store.targets.items():
        yield from _target_samples(name, target)


def _target_samples(name: str, target: TargetStatus) -> Iterator[Sample]:
    yield "projection_rows", target.rows, name
    yield "projection_rejected_rows", target.rejected, name
    yield "projection_behind", target.behind, name
    yield "projection_checked_timestamp_seconds", target.checked_at, name
    yield "projection_current_timestamp_seconds", target.current_at, name
    yield "projection_interval_seconds", target.interval, name
    for sample, recall in target.recall.items():
        yield "projection_recall_ratio", recall.value, name, sample
        yield "projection_recall_baseline_ratio", recall.baseline, name, sample
        yield "projection_recall_timestamp_seconds", recall.time, name, sample
