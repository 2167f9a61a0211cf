"""Which of the rows are the incident."""

from typing import NamedTuple

from monitor.config.detect import DetectConfig, WindowConfig
from monitor.detection.verdict import Verdict
from monitor.model.detector import WindowedDetector, judge
from monitor.model.model import Model
from monitor.schema.batch import Batch
from monitor.schema.rows import Rows


class Incident(NamedTuple):
    start: int  # to within a window
    stop: int
    verdict: Verdict


def last_incident(model: Model, rows: Rows, window_rows: int, detect: DetectConfig) -> Incident:
    """The last stretch that would have alerted, or that is unhealthy at the newest row. Failing that, all the rows."""
    windows = WindowedDetector(model, WindowConfig(window_rows), detect).feed(Batch.of(rows)).verdicts
    runs: list[list[Verdict]] = []
    for window in windows:
        if window.finding != "healthy":
            if not runs or window.start - _end(runs[-1][-1]) >= detect.patience * window_rows:
                runs.append([])
            runs[-1].append(window)
    lasting = [run for run in runs if len(run) >= detect.patience or run[-1] is windows[-1]]
    if not lasting:
        return Incident(0, len(rows), judge(model, rows, detect))
    run = lasting[-1]
    over = windows[-1].start - run[-1].start >= detect.patience * window_rows
    start, stop = run[0].start, _end(run[-1]) if over else len(rows)
    # The first and the last window may hold normal rows too, which would blur the figures.
    inner = run[1 : -1 if over else None] or run
    verdict = judge(model, rows[inner[0].start : _end(inner[-1])], detect)
    return Incident(start, stop, run[len(run) // 2] if verdict.finding == "healthy" else verdict)


def _end(window: Verdict) -> int:
    return window.start + window.rows
