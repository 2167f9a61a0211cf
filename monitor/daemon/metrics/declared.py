"""Every metric that the watcher exports. Rules, the dashboard and the manual may name only these."""

from typing import Literal, NamedTuple


class MetricSpec(NamedTuple):
    kind: Literal["counter", "gauge", "histogram"]
    help: str
    labels: tuple[str, ...] = ()


def _counter(help: str, *labels: str) -> MetricSpec:
    return MetricSpec("counter", help, labels)


def _gauge(help: str, *labels: str) -> MetricSpec:
    return MetricSpec("gauge", help, labels)


_TEST = ("signal", "feature", "test")

PREFIX = "driftmon_"
METRICS = {
    PREFIX + name: declared
    for name, declared in {
        "rows_total": _counter("Rows read, by outcome: scored, invalid or skipped.", "outcome"),
        "invalid_rows_total": _counter("Invalid rows, by reason.", "reason"),
        "missing_values_total": _counter(
            "Missing values in scored rows, for the first 50 columns with any.", "feature"
        ),
        "reconstruction_error": MetricSpec("histogram", "Reconstruction error of each scored row."),
        "last_row_timestamp_seconds": _gauge("When the last row was read."),
        "state": _gauge("1 for the state that this replica is in, 0 for the others.", "state"),
        "state_since_timestamp_seconds": _gauge("When the present state began."),
        "windows_total": _counter("Windows closed."),
        "window_value": _gauge("A signal's statistic in the last window: a mean over rows, or a z-score.", "signal"),
        "window_baseline": _gauge("A signal's level on held-out training rows.", "signal"),
        "window_limit": _gauge("The most that is normal for a signal, in a window of this size.", "signal"),
        "window_rows": _gauge("Scored rows in the last window, for pooling replicas."),
        "window_timestamp_seconds": _gauge("When the last window closed."),
        "feature_contribution_ratio": _gauge("A feature's share of the change, for up to ten that moved.", "feature"),
        "feature_shift": _gauge("A feature's change of mean, in training standard deviations.", "feature"),
        "feature_spread_ratio": _gauge("A feature's standard deviation over that in training.", "feature"),
        "feature_missing_ratio": _gauge("The share of the last window that lacks a feature.", "feature"),
        "feature_fault": _gauge(
            "Up to 20 faults in the last window: the value that is stuck or spikes, the factor of a scale, or else the "
            "share of rows affected.",
            "feature",
            "fault",
        ),
        "category_share_ratio": _gauge(
            "The share of the last window that has one of a category's commonest values.", "feature", "value"
        ),
        "category_baseline_ratio": _gauge("That value's share in training.", "feature", "value"),
        "test_share_ratio": _gauge("A share of the last window's rows that is outside its control limits.", *_TEST),
        "test_baseline_ratio": _gauge("That share in training.", *_TEST),
        "test_limit_ratio": _gauge("The control limit that it crossed.", *_TEST),
        "window_partial": _gauge(
            "1 if the last window passed only because this replica reads just some of the model's segments."
        ),
        "segment_score": _gauge(
            "The z-score of each of up to 20 segments that are over their limit, with the features that moved in it.",
            "column",
            "value",
            "features",
        ),
        "segments_left_out": _gauge("Segments that are over their limit, beyond those 20."),
        "segment_untracked_rows": _gauge("Rows of the last window in new segments, past the most that are tracked."),
        "model_info": _gauge("The version that this replica scores with. Absent until it has one.", "version"),
        "model_components": _gauge("Components that the model keeps."),
        "model_reload_success": _gauge("0 while the pinned version cannot be loaded."),
        "config_reload_success": _gauge("0 while the config file is rejected and the old settings are in force."),
        "pin_info": _gauge("The version that the store pins.", "version"),
        "pin_timestamp_seconds": _gauge("When the pin last moved."),
        "pin_unaccepted": _gauge("1 while the pin is an automatic refit's, and no person has accepted it."),
        "candidate_info": _gauge("The version that is ready and waits for `driftmon promote`.", "version"),
        "anchor_info": _gauge("The last version that a person fitted, forced or accepted.", "version"),
        "anchor_error": _gauge("Mean error of a sample against the anchor. Absent while the anchor is in use."),
        "anchor_limit": _gauge("The anchor's limit for that sample."),
        "paused": _gauge("1 while automatic refits are paused."),
        "job_info": _gauge("The current job. Absent when there is none.", "kind", "phase"),
        "job_requested_timestamp_seconds": _gauge("When the current job was requested."),
        "job_heartbeat_timestamp_seconds": _gauge("When the job's runner last renewed its lease."),
        "job_promote_timestamp_seconds": _gauge("When the current job will pin its candidate, unless someone acts."),
        "job_candidate_info": _gauge("The version that the current job has fitted.", "version"),
        "job_progress_ratio": _gauge("Progress of the job's present step, from 0 to 1."),
        "last_job_info": _gauge("How the last job ended.", "kind", "outcome"),
        "last_job_timestamp_seconds": _gauge("When the last job ended."),
        "projection_rows": _gauge("Rows in a target's pinned generation.", "target"),
        "projection_rejected_rows": _gauge("Stored rows that could not be projected.", "target"),
        "projection_behind": _gauge("1 while a target is known to lag behind its raw vectors.", "target"),
        "projection_checked_timestamp_seconds": _gauge("When a target was last checked or synced.", "target"),
        "projection_current_timestamp_seconds": _gauge(
            "Every change to a target's raw vectors before this time is in its projections.", "target"
        ),
        "projection_interval_seconds": _gauge("Time from one look for changes in a target to the next.", "target"),
        "projection_recall_ratio": _gauge(
            "Recall@10 of the projections against the raw vectors, on recent queries or documents.", "target", "sample"
        ),
        "projection_recall_baseline_ratio": _gauge(
            "That recall when first measured under the anchor.", "target", "sample"
        ),
        "projection_recall_timestamp_seconds": _gauge("When that recall was measured.", "target", "sample"),
        "source_up": _gauge("1 while the broker or file answers. Absent until there is a model to read for."),
        "source_lag_rows": _gauge("Offsets that wait in this replica's partitions, open transactions included."),
        "source_partitions": _gauge("Partitions assigned to this replica."),
        "source_partitions_offline": _gauge("Assigned partitions that cannot be read."),
        "store_up": _gauge("1 while the store can be read and written."),
        "task_failures_total": _counter("Periodic tasks that ended in an unexpected error.", "task"),
    }.items()
}
