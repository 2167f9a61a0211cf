"""Messages to verdicts and commits, under one model and one set of settings."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from monitor.config.root import Config
from monitor.daemon.anchor import AnchorWatch
from monitor.daemon.logs import Throttle
from monitor.daemon.progress import Progress
from monitor.daemon.tally import Tally
from monitor.drift.verdict import Verdict
from monitor.model.features import Rows
from monitor.model.model import Model
from monitor.model.watch import Watch
from monitor.rows.decode.open import open_decoder
from monitor.rows.source import Messages, Source

log = logging.getLogger(__name__)

IDLE_SECONDS = 1.0


@dataclass(frozen=True)
class Clocks:
    monotonic: Callable[[], float]
    wall: Callable[[], float]


class Judge:
    """Owns the open window. To change the model or the settings, or after a rebalance, make a new one."""

    def __init__(self, model: Model, config: Config, progress: Progress, tally: Tally, clocks: Clocks) -> None:
        self.model = model
        self.progress = progress
        self.anchor: AnchorWatch | None = None
        # Rows still to come that were counted before the source went back to its commit.
        self.repeats = 0
        self._span = config.window.seconds
        self._tally, self._clocks = tally, clocks
        self._decoder = open_decoder(config.source, model.features)
        self._watch = Watch(model, config.window, config.detect, progress.streak)
        self._fed = 0
        self._opened_at = self._fed_at = clocks.monotonic()
        self._commit: dict[int, tuple[int, str]] = {}
        self._may_log_invalid = Throttle(10)

    @property
    def pending(self) -> int:
        return self._watch.pending

    def take(self, messages: Messages, source: Source) -> list[Verdict]:
        """If this raises, nothing was counted, and the same messages can be given again."""
        messages, rows = self._rows_only(messages, self._decoder.decode(messages.values), source)
        if not self.pending:
            self._opened_at = self._clocks.monotonic()
        self._fed_at = self._clocks.monotonic()
        if self.anchor:
            self.anchor.feed(rows, self._fed_at)
        verdicts, done = [], 0
        for verdict in self._feed(rows, messages):
            cut = verdict.start + verdict.rows - self._fed
            self.progress.advance(messages, slice(done, cut))
            verdicts.append(self._closed(verdict))
            done = cut
        self.progress.advance(messages, slice(done, None))
        self._fed += len(rows)
        return verdicts

    def close_overdue(self) -> list[Verdict]:
        """Waive the span once it has passed on the clock: the topic is idle, or its stamps stand still."""
        now = self._clocks.monotonic()
        overdue = now - self._opened_at >= self._span * (1 if now - self._fed_at >= IDLE_SECONDS else 2)
        verdict = self._watch.flush() if overdue else None
        return [self._closed(verdict)] if verdict else []

    def commit(self, source: Source) -> None:
        if self._commit:
            source.commit(self._commit)
            self._commit = {}

    def _rows_only(self, messages: Messages, rows: Rows, source: Source) -> tuple[Messages, Rows]:
        """Send invalid messages to the dead letters, and leave out those that are no row, such as a deletion."""
        invalid = {i: problem for i, problem in rows.problems.items() if problem.reason != "not_a_row"}
        if invalid:
            source.reject(messages, invalid)
            if self._may_log_invalid():
                i, (reason, feature) = next(iter(invalid.items()))
                origin = f"partition {messages.partitions[i]}, offset {messages.offsets[i]}"
                log.warning("invalid message at %s: %s%s", origin, reason, f" in {feature!r}" if feature else "")
        if (keep := rows.real_indices()) is None:
            return messages, rows
        self._tally.skipped += len(rows) - len(keep)
        return Messages([], messages.partitions[keep], messages.offsets[keep], messages.times[keep]), rows.take(keep)

    def _feed(self, rows: Rows, messages: Messages) -> Iterator[Verdict]:
        repeated = min(self.repeats, len(rows))
        self.repeats -= repeated
        if repeated:
            yield from self._watch.feed(rows[:repeated], messages.times[:repeated]).verdicts
            rows = rows[repeated:]
        if len(rows):
            fed = self._watch.feed(rows, messages.times[repeated:])
            self._tally.add(rows, fed, self.model.features)
            yield from fed.verdicts

    def _closed(self, verdict: Verdict) -> Verdict:
        self._commit = self.progress.close_window(verdict, self._clocks.wall())
        self._opened_at = self._clocks.monotonic()
        self._tally.windows += 1
        return verdict
