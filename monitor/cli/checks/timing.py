"""How long an alert and a refit would take at the topic's rate, and whether the topic keeps rows that long."""

import time
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from monitor.cli.checks.finding import Finding
from monitor.config.detect import DetectConfig, WindowConfig
from monitor.config.refit import RefitConfig
from monitor.config.values import Duration

ALERT_FOR_SECONDS = 120  # the `for` of DriftmonDrifted
_SLOW_SECONDS = 3600


@dataclass(frozen=True)
class TopicTraffic:
    count: int  # of the newest offsets
    rows_per_message: float
    times: NDArray[np.float64]  # of a sample of them, from first to last
    retention: float | None  # seconds; None where there is no limit, or the broker will not say
    replicas: int  # that hold a partition
    budget: int | None  # `source.max_rows_per_second`


def check_timing(traffic: TopicTraffic, window: WindowConfig, detect: DetectConfig, refit: RefitConfig) -> Finding:
    times, retention, replicas = traffic.times[~np.isnan(traffic.times)], traffic.retention, traffic.replicas
    if not len(times) or times.min() == times.max():
        return Finding("timing", "skipped", "the newest records' times do not tell a rate")
    rate = (traffic.count - 1) * traffic.rows_per_message / float(times.max() - times.min())
    read = min(rate / replicas, traffic.budget or rate)  # by each replica, which fills windows of its own
    detection = detect.patience * max(window.rows / read, window.seconds)
    alert, gathering = detection + ALERT_FOR_SECONDS, max(detection, refit.min_rows / rate)
    figures = {"rows_per_second": rate, "replicas": replicas, "detection_seconds": detection}
    figures |= {"alert_seconds": alert, "refit_seconds": gathering}
    detail = (
        f"at {rate:,.{0 if rate >= 10 else 2 if rate >= 0.1 else 4}f} rows a second on {replicas} "
        f"replica{'s' * (replicas > 1)}, the state changes about {Duration(detection)} into a drift, "
        f"the alert fires at {Duration(alert)}, and a refit has its rows after {Duration(gathering)}"
    )
    if retention:
        figures["retention_seconds"] = retention
        detail += f"; the topic keeps {Duration(retention)}"
    if window.rows / read > window.seconds:
        detail += f". {_sooner(traffic, window, detect, read, rate)}"
    if refit.mode != "manual" and (mend := _no_refit(refit, gathering, detection, retention)):
        return Finding("timing", "error", f"{detail}. {mend}", figures)
    if (quiet := time.time() - times.max()) > detect.stale_after:
        mend = (
            f"The newest record is {Duration(quiet)} old, past `detect.stale_after`: is the producer running? "
            "On a topic that is written in batches, set that above the time between two"
        )
        return Finding("timing", "warning", f"{detail}. {mend}", figures)
    if 1 / read > detect.stale_after:
        mend = f"A replica gets a row every {Duration(1 / read)}, so it would be `stale`: raise `detect.stale_after`"
        return Finding("timing", "warning", f"{detail}. {mend}", figures)
    return Finding("timing", "warning" if alert > _SLOW_SECONDS else "ok", detail, figures)


def _sooner(traffic: TopicTraffic, window: WindowConfig, detect: DetectConfig, read: float, rate: float) -> str:
    def alert(rows: int = window.rows, patience: int = detect.patience, read: float = read) -> Duration:
        return Duration(patience * max(rows / read, window.seconds) + ALERT_FOR_SECONDS)

    ways = []
    if traffic.replicas > 1 and (alone := min(rate, traffic.budget or rate)) > read:
        ways.append(f"one replica ({alert(read=alone)})")
    if (rows := max(window.rows // 5, 1)) < window.rows:
        ways.append(f"`window.rows: {rows}` ({alert(rows=rows)}; it sees only larger changes)")
    if detect.patience > 1:
        ways.append(f"`detect.patience: 1` ({alert(patience=1)}; one odd window then alerts)")
    return f"Sooner with {', or '.join(ways) or 'nothing but more rows'}"


def _no_refit(refit: RefitConfig, gathering: float, detection: float, retention: float | None) -> str | None:
    if retention and gathering > retention:
        return "Rows would expire before a refit: raise the topic's `retention.ms`, or lower `refit.min_rows`"
    if gathering - detection > refit.wait_for_rows:
        return "A refit would give up waiting for rows: raise `refit.wait_for_rows`, or lower `refit.min_rows`"
    return None
