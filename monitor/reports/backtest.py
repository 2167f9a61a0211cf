"""What the watcher would have said and done about a history of rows, with one model throughout."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from monitor.detection.verdict import Streak, Verdict
from monitor.jobs.state_machine import spend
from monitor.jobs.triggers import Alert
from monitor.model.detector import WindowedDetector
from monitor.model.model import Model
from monitor.refit.onset import Onset, next_onset
from monitor.refit.policy import obstacle
from monitor.refit.settings import LoopSettings
from monitor.schema.batch import Batch
from monitor.store.records import Event, LedgerState


class Judged(NamedTuple):
    verdict: Verdict
    actions: tuple[str, ...]
    version: str | None = None  # that judged it
    began: float | None = None  # the record times of its first and last rows
    ended: float | None = None
    events: tuple[Event, ...] = ()  # what the whole loop wrote to its ledger after this window


class WindowPlayer:
    """One model's windows, from row `first` of the history on."""

    def __init__(self, model: Model, settings: LoopSettings, first: int = 0, alerting: str = "healthy") -> None:
        self.version = str(model.version)
        self.alerting = alerting
        self.alert: Alert | None = None
        self._detector = WindowedDetector(model, settings.window, settings.detect)
        self._first = self._fed = first
        self._streak = Streak()
        self._onset: Onset | None = None
        self._began = math.nan

    @property
    def pending(self) -> int:
        return self._detector.pending

    def windows(self, batches: Iterable[Batch]) -> Iterator[Judged]:
        """`alert` is each window's own while that window is in hand."""
        last = math.nan
        for batch in filter(len, batches):
            times = batch.times
            if not self.pending:
                self._began = times[0]
            for verdict in self._detector.feed(batch).verdicts:
                end = self._first + verdict.start + verdict.rows - self._fed
                yield self._judged(verdict, times[end - 1])
                self._began = times[min(end, len(times) - 1)]
            self._fed, last = self._fed + len(batch), times[-1]
        if closed := self._detector.flush():
            yield self._judged(closed, last)

    def _judged(self, verdict: Verdict, ended: float) -> Judged:
        verdict = replace(verdict, start=self._first + verdict.start)
        start = Onset(_known(self._began), {0: verdict.start})
        self._onset, self._streak = next_onset(self._onset, self._streak, verdict, start), verdict.streak
        self.alert = Alert.of(self.version, verdict, self._onset)
        actions = () if verdict.state == self.alerting else ("resolve" if verdict.state == "healthy" else "alert",)
        self.alerting = verdict.state
        return Judged(verdict, actions, self.version, start.time, _known(ended))


class Backtest:
    """`refit` marks where a job would have had its rows, and gone to the gates."""

    def __init__(self, model: Model, settings: LoopSettings) -> None:
        self._player = WindowPlayer(model, settings)
        self._config = settings.refit
        self._state = LedgerState(pin=self._player.version)
        self._stage: str | None = None

    @property
    def leftover(self) -> int:
        """Rows at the end that do not fill a window."""
        return self._player.pending

    def run(self, batches: Iterable[Batch]) -> Iterator[Judged]:
        for window in self._player.windows(batches):
            yield window._replace(actions=(*window.actions, *self._respond(window)))

    def _respond(self, window: Judged) -> Iterator[str]:
        """One refit for each alert. The cooldown and the budget apply where the rows have times."""
        verdict, alert, now = window.verdict, self._player.alert, window.ended
        if verdict.state not in self._config.triggers:
            self._stage = None
        elif alert:
            if self._stage is None and not obstacle(self._state, self._config, now or 0):
                self._stage = "request a refit"
                yield self._stage
            since_onset = verdict.start + verdict.rows - alert.onset.offsets[0]
            if self._stage == "request a refit" and since_onset >= self._config.min_rows:
                self._stage, self._state = "refit", self._state if now is None else spend(self._state, now)
                yield self._stage


def _known(time: float) -> float | None:
    return float(time) if math.isfinite(time) else None
