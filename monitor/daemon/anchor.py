"""Goes on measuring traffic against the last model that a person chose, after a refit has replaced it."""

from monitor.config.detect import DetectConfig, WindowConfig
from monitor.config.values import Duration
from monitor.drift.verdict import Reading
from monitor.model.features import Rows
from monitor.model.model import Model
from monitor.model.watch import Watch

ROWS_PER_SECOND = 500


class AnchorWatch:
    def __init__(self, model: Model, window: WindowConfig, detect: DetectConfig, now: float) -> None:
        self.reading: Reading | None = None
        self._watch = Watch(model, WindowConfig(window.rows, Duration(0)), detect)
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
        for verdict in self._watch.feed(sample, None).verdicts:
            self.reading = verdict.readings.get("error", self.reading)
