"""What the watcher would have said and done about a history of rows."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from monitor.config.root import Config
from monitor.detection.verdict import Verdict
from monitor.model.detector import WindowedDetector
from monitor.model.model import Model
from monitor.schema.batch import Batch

Action = Literal["alert", "request a refit", "refit", "resolve"]


class Judged(NamedTuple):
    verdict: Verdict
    actions: tuple[Action, ...]


class Backtest:
    """The model stays the same throughout: `refit` marks where a job would have had its rows, and gone to the gates."""

    def __init__(self, model: Model, config: Config) -> None:
        self._watch = WindowedDetector(model, config.window, config.detect)
        self._refit = config.refit
        self._state = "healthy"
        self._onset = 0
        self._stage: Action | None = None

    @property
    def leftover(self) -> int:
        """Rows at the end that do not fill a window."""
        return self._watch.pending

    def run(self, batches: Iterable[Batch]) -> Iterator[Judged]:
        for batch in batches:
            yield from map(self._respond, self._watch.feed(batch).verdicts)
        if last := self._watch.flush():
            yield self._respond(last)

    def _respond(self, verdict: Verdict) -> Judged:
        actions: list[Action] = []
        if verdict.state != self._state:
            actions.append("resolve" if verdict.state == "healthy" else "alert")
        self._state, end = verdict.state, verdict.start + verdict.rows
        if verdict.state not in self._refit.triggers or self._refit.mode == "manual":
            self._stage = None
            if verdict.finding not in self._refit.triggers:
                self._onset = end
            return Judged(verdict, tuple(actions))
        if self._stage is None:
            self._stage = "request a refit"
            actions.append(self._stage)
        if self._stage != "refit" and end - self._onset >= self._refit.min_rows:
            self._stage = "refit"
            actions.append(self._stage)
        return Judged(verdict, tuple(actions))
