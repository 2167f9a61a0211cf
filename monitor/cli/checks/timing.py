"""How long detection and a refit would take at the topic's rate, and whether the topic keeps rows that long."""

import time

import numpy as np
from numpy.typing import NDArray

from monitor.cli.checks.finding import Finding
from monitor.config.root import Config
from monitor.config.values import Duration


def check_timing(config: Config, count: int, times: NDArray[np.float64], retention: float | None) -> Finding:
    """`times` are those of a sample, from first to last, of the newest `count` offsets."""
    times = times[~np.isnan(times)]
    if not len(times) or times.min() == times.max():
        return Finding("timing", "skipped", "the newest records' times do not tell a rate")
    rate = (count - 1) / float(times.max() - times.min())
    read = min(rate, config.source.max_rows_per_second or rate)
    detection = config.detect.patience * max(config.window.rows / read, config.window.seconds)
    refit = max(detection, config.refit.min_rows / rate)
    figures = {"rows_per_second": rate, "detection_seconds": detection, "refit_seconds": refit}
    detail = (
        f"at {rate:,.{0 if rate >= 10 else 2}f} rows a second, one replica alerts about {Duration(detection)} into "
        f"a drift, and a refit has its rows after {Duration(refit)}"
    )
    if retention:
        figures["retention_seconds"] = retention
        detail += f"; the topic keeps {Duration(retention)}"
    if config.refit.mode != "manual" and (mend := _no_refit(config, refit, detection, retention)):
        return Finding("timing", "error", f"{detail}. {mend}", figures)
    if (quiet := time.time() - times.max()) > config.detect.stale_after:
        mend = f"The newest record is {Duration(quiet)} old, past `detect.stale_after`: is the producer running?"
        return Finding("timing", "warning", f"{detail}. {mend}", figures)
    return Finding("timing", "ok", detail, figures)


def _no_refit(config: Config, refit: float, detection: float, retention: float | None) -> str | None:
    if retention and refit > retention:
        return "Rows would expire before a refit: raise the topic's `retention.ms`, or lower `refit.min_rows`"
    if refit - detection > config.refit.wait_for_rows:
        return "A refit would give up waiting for rows: raise `refit.wait_for_rows`, or lower `refit.min_rows`"
    return None
