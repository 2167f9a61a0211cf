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
    passing: int = 0  # where there is no incident: how many windows were unhealthy, too briefly to alert


def last_incident(model: Model, rows: Rows, window_rows: int, detect: DetectConfig) -> Incident:
    """The last stretch that would have alerted, or that is unhealthy at the newest row. Failing that, all the rows."""
    older = max(len(rows) - _MOST_WINDOWS * window_rows, 0)
    found, unhealthy = _last_run(model, rows[older:], window_rows, detect)
    found = found and found._replace(start=older + found.start, stop=older + found.stop)
    if older and (not found or found.start < older + detect.patience * window_rows):
        found = _last_run(model, rows, len(rows) // _MOST_WINDOWS, detect)[0] or found
    return found or Incident(0, len(rows), judge(model, rows, detect), window_rows, unhealthy)


def _last_run(model: Model, rows: Rows, window_rows: int, detect: DetectConfig) -> tuple[Incident | None, int]:
    """Also how many windows were unhealthy."""
    windows = WindowedDetector(model, WindowConfig(window_rows), detect).feed(Batch.of(rows)).verdicts
    runs: list[list[Verdict]] = []
    for window in windows:
        if window.finding != "healthy":
            if not runs or window.start - _end(runs[-1][-1]) >= detect.patience * window_rows:
                runs.append([])
            runs[-1].append(window)
    lasting = [run for run in runs if len(run) >= detect.patience or run[-1] is windows[-1]]
    if not lasting:
        return None, sum(map(len, runs))
    run = lasting[-1]
    over = windows[-1].start - run[-1].start >= detect.patience * window_rows
    start, stop = run[0].start, _end(run[-1]) if over else len(rows)
    # The first and the last window may hold normal rows too, which would blur the figures.
    inner = run[1 : -1 if over else None] or run
    verdict = judge(model, rows[inner[0].start : _end(inner[-1])], detect)
    typical = run[len(run) // 2]
    # A long window is sampled, which hides most repeats.
    if verdict.finding == "healthy" or any(fault.kind == "duplicates" for fault in typical.faults):
        verdict = typical
    return Incident(start, stop, verdict, window_rows), sum(map(len, runs))


def _end(window: Verdict) -> int:
    return window.start + window.rows
