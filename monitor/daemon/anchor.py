"""Goes on measuring traffic against the last model that a person chose, after a refit has replaced it."""

from monitor.config.detect import DetectConfig, WindowConfig
from monitor.config.values import Duration
from monitor.detection.verdict import Reading
from monitor.model.detector import WindowedDetector
from monitor.model.model import Model
from monitor.schema.batch import Batch
from monitor.schema.rows import Rows

ROWS_PER_SECOND = 500


class AnchorDetector:
    def __init__(self, model: Model, window: WindowConfig, detect: DetectConfig, now: float) -> None:
        self.reading: Reading | None = None
        self._detector = WindowedDetector(model, WindowConfig(window.rows, Duration(0)), detect)
        self._most = max(window.rows, ROWS_PER_SECOND)
        self._allowance = float(self._most)
        self._fed_at = now

    def feed(self, rows: Rows, now: float) -> None:
        """Take every row of a slow topic, and a bounded sample of a fast one."""
        self._allowance = min(self._most, self._allowance + (now - self._fed_at) * ROWS_PER_SECOND)
        self._fed_at = now
        if self._allowance < min(len(rows), ROWS_PER_SECOND):
            return
        sample = rows[: int(self._allowance)]
        self._allowance -= len(sample)
        for verdict in self._detector.feed(Batch.of(sample)).verdicts:
            self.reading = verdict.readings.get("error", self.reading)
