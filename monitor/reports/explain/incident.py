"""Which of the rows are the incident."""

from typing import NamedTuple

from monitor.config.detect import DetectConfig, WindowConfig
from monitor.detection.verdict import Verdict
from monitor.model.detector import WindowedDetector, judge
from monitor.model.model import Model
from monitor.schema.batch import Batch
from monitor.schema.rows import Rows

# A verdict takes milliseconds, so only this many of the newest windows have the configured size.
_MOST_WINDOWS = 200


class Incident(NamedTuple):
    start: int  # to within a window
    stop: int
    verdict: Verdict
    window_rows: int


def last_incident(model: Model, rows: Rows, window_rows: int, detect: DetectConfig) -> Incident:
    """The last stretch that would have alerted, or that is unhealthy at the newest row. Failing that, all the rows."""
    older = max(len(rows) - _MOST_WINDOWS * window_rows, 0)
    found = _last_run(model, rows[older:], window_rows, detect)
    found = found and found._replace(start=older + found.start, stop=older + found.stop)
    if older and (not found or found.start < older + detect.patience * window_rows):
        found = _last_run(model, rows, len(rows) // _MOST_WINDOWS, detect) or found
    return found or Incident(0, len(rows), judge(model, rows, detect), window_rows)


def _last_run(model: Model, rows: Rows, window_rows: int, detect: DetectConfig) -> Incident | None:
    windows = WindowedDetector(model, WindowConfig(window_rows), detect).feed(Batch.of(rows)).verdicts
    runs: list[list[Verdict]] = []
    for window in windows:
        if window.finding != "healthy":
            if not runs or window.start - _end(runs[-1][-1]) >= detect.patience * window_rows:
                runs.append([])
            runs[-1].append(window)
    lasting = [run for run in runs if len(run) >= detect.patience or run[-1] is windows[-1]]
    if not lasting:
        return None
    run = lasting[-1]
    over = windows[-1].start - run[-1].start >= detect.patience * window_rows
    start, stop = run[0].start, _end(run[-1]) if over else len(rows)
    # The first and the last window may hold normal rows too, which would blur the figures.
    inner = run[1 : -1 if over else None] or run
    verdict = judge(model, rows[inner[0].start : _end(inner[-1])], detect)
    return Incident(start, stop, run[len(run) // 2] if verdict.finding == "healthy" else verdict, window_rows)


def _end(window: Verdict) -> int:
    return window.start + window.rows
