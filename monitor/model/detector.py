"""Rows to verdicts: the one path that the daemon, a backtest and the gates all take."""

from dataclasses import dataclass
from dataclasses import replace as replace_field

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from monitor.arrays import blocks
from monitor.config.detect import DetectConfig, WindowConfig
from monitor.config.values import Duration
from monitor.detection.detector import Detector
from monitor.detection.hysteresis import advance
from monitor.detection.statistics import RowStatistics
from monitor.detection.verdict import Streak, Verdict
from monitor.detection.window import Window
from monitor.errors import InputError
from monitor.model.model import Model
from monitor.schema.batch import Batch
from monitor.schema.features import Matrix
from monitor.schema.rows import Rows

_WARMING = Streak()


@dataclass(frozen=True)
class Fed:
    errors: Matrix  # of the scored rows, uncapped
    missing: NDArray[np.int64]  # (width,)
    verdicts: list[Verdict]


class WindowedDetector:
    """Every row, valid or not, counts towards a window. Memory does not grow with the window."""

    def __init__(self, model: Model, window: WindowConfig, detect: DetectConfig, streak: Streak = _WARMING) -> None:
        self._size, self._span, self._streak = window.rows, window.seconds, streak
        self._model, self._patience = model, detect.patience
        statistics = RowStatistics(model.pca, not model.features.numbers, model.baseline.whitening)
        self._detector = Detector(model.baseline, model.features, detect)
        self._window = Window(0, model.features, statistics, model.baseline.profile)
        self.partial = False  # these rows are of only some of the source's partitions
        self._opened_at = np.nan

    @property
    def pending(self) -> int:
        """The rows in the open window."""
        return self._window.rows

    def feed(self, batch: Batch) -> Fed:
        """Windows end with a message, so that a commit never divides one."""
        rows, times = batch.rows, batch.times
        errors: list[Matrix] = [np.empty(0)]
        verdicts, missing = [], np.zeros(self._model.features.width, dtype=np.int64)
        invalid = np.array(sorted(rows.problems), dtype=np.intp)
        done = 0
        while done < len(rows):
            end = self._window_end(done, len(rows), times)
            stop = len(rows) if end is None else batch.message_end(end)
            for block in blocks(stop - done, self._model.features.width):
                errors.append(self._add(_part(rows, invalid, done + block.start, done + block.stop), missing))
            if end is not None:
                verdicts.append(self._close())
            done = stop
        return Fed(np.concatenate(errors), missing, verdicts)

    def flush(self, short: bool = False) -> Verdict | None:
        """Close the open window if it has its count, whatever its span. With `short`, if it has any row."""
        return self._close() if self.pending >= (1 if short else self._size) else None

    def repeat(self, verdict: Verdict) -> Verdict:
        """Count a closed window towards patience once more. The open window is left as it is."""
        self._streak = advance(self._streak, verdict.finding, verdict.exceeded, self._patience)
        return replace(verdict, streak=self._streak)

    def _window_end(self, start: int, count: int, times: Matrix) -> int | None:
        """Where the open window ends, if it does so in this batch.

        Once it has its count, it ends with the first row that is a span away from its first row, in either direction,
        or that has no time. So a wrong stamp can close a window early, and can never hold one open.
        """
        if not self.pending:
            self._opened_at = times[start]
        first = start + max(self._size - self.pending, 1) - 1
        if not self._span:
            return first + 1 if first < count else None
        step = max(self._size, 256)
        for at in range(first, count, step):
            with np.errstate(invalid="ignore"):
                near = np.abs(times[at : at + step] - self._opened_at) < self._span
            if not near.all():
                return at + int(near.argmin()) + 1
        return None

    def _add(self, rows: Rows, missing: NDArray[np.int64]) -> Matrix:
        """Add rows to the open window and their gaps to `missing`. Returns their errors."""
        window = self._window
        window.rows += len(rows)
        window.problems.update(rows.problems.values())
        if not len(rows := rows.valid()):
            return np.empty(0)
        missing -= window.missing
        statistics = window.add(rows)
        missing += window.missing
        for signal in self._model.baseline.signals:
            signal.keep(window, rows, statistics)
        errors: Matrix = statistics[0]
        return errors

    def _close(self) -> Verdict:
        verdict = self._detector.verdict(self._window, self._streak, self.partial)
        self._streak = verdict.streak
        self._window = self._window.following()
        return verdict


def _part(rows: Rows, invalid: NDArray[np.intp], start: int, stop: int) -> Rows:
    """As a slice, without a pass over all the problems for each of many small windows."""
    if not len(invalid):
        return rows[start:stop]
    own = invalid[slice(*invalid.searchsorted([start, stop]))].tolist()
    return replace_field(
        replace_field(rows, problems={})[start:stop], problems={i - start: rows.problems[i] for i in own}
    )


def judge(model: Model, rows: Rows, detect: DetectConfig) -> Verdict:
    """The verdict on these rows as one window, held to the limits for their number. Read its `finding`."""
    if not len(rows):
        raise InputError("there are no rows to judge")
    return WindowedDetector(model, WindowConfig(len(rows), Duration(0)), detect).feed(Batch.of(rows)).verdicts[0]
