"""Goes on measuring traffic against the last model that a person chose, after a refit has replaced it."""

from dataclasses import replace

from msgspec import structs

from monitor.config.detect import DetectConfig, WindowConfig
from monitor.config.values import Duration
from monitor.detection.detector import signal_tolerance
from monitor.detection.verdict import Reading
from monitor.model.detector import WindowedDetector
from monitor.model.model import Model
from monitor.schema.batch import Batch
from monitor.schema.rows import Rows

ROWS_PER_SECOND = 500


def as_anchor(model: Model) -> Model:
    """Good for its `error` alone. A wide model sheds most of its axes, so that a watcher has room for the next pin."""
    return model if (pca := model.pca.for_errors()) is model.pca else replace(model, pca=pca)


class AnchorDetector:
    def __init__(self, model: Model, window: WindowConfig, detect: DetectConfig, now: float) -> None:
        self.reading: Reading | None = None
        # Only the error is read, at the limit that it has among all the signals.
        detect = structs.replace(detect, false_alarm_rate=signal_tolerance(model.baseline, detect).rate)
        signals = tuple(signal for signal in model.baseline.signals if signal.name == "error")
        model = replace(model, baseline=structs.replace(model.baseline, signals=signals))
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
