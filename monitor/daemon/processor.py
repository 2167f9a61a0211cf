"""Messages to verdicts and commits, under one model and one set of settings."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from monitor.config.root import Config
from monitor.daemon.anchor import AnchorDetector
from monitor.daemon.checkpoint import Checkpoint
from monitor.daemon.counters import Counters
from monitor.daemon.logs import Throttle
from monitor.detection.verdict import Verdict
from monitor.formats.decoder import decode_batch, open_decoder
from monitor.model.detector import WindowedDetector
from monitor.model.model import Model
from monitor.schema.batch import Batch
from monitor.schema.messages import Messages
from monitor.sources.base import Source

log = logging.getLogger(__name__)

_IDLE_SECONDS = 1.0


@dataclass(frozen=True)
class Clocks:
    monotonic: Callable[[], float]
    wall: Callable[[], float]


class MessageProcessor:
    """Owns the open window. To change the model or the settings, or after a rebalance, make a new one."""

    def __init__(self, model: Model, config: Config, progress: Checkpoint, tally: Counters, clocks: Clocks) -> None:
        self.model = model
        self.progress = progress
        self.anchor: AnchorDetector | None = None
        # Rows still to come that were counted before the source went back to its commit.
        self.repeats = 0
        self._span = config.window.seconds
        self._tally, self._clocks = tally, clocks
        self._decoder = open_decoder(config.source, model.features)
        self._watch = WindowedDetector(model, config.window, config.detect, progress.streak)
        self._fed = 0
        self._opened_at = self._fed_at = clocks.monotonic()
        self._commit: dict[int, tuple[int, str]] = {}
        self._may_log_invalid = Throttle(10)

    @property
    def pending(self) -> int:
        return self._watch.pending

    def take(self, messages: Messages, source: Source) -> list[Verdict]:
        """If this raises, nothing was counted, and the same messages can be given again."""
        batch = decode_batch(self._decoder, messages)
        self._reject_invalid(batch, source)
        self._tally.skipped += int(np.count_nonzero(batch.counts == 0))
        if not self.pending:
            self._opened_at = self._clocks.monotonic()
        self._fed_at = self._clocks.monotonic()
        if self.anchor:
            self.anchor.feed(batch.rows, self._fed_at)
        verdicts, done = [], 0
        for verdict in self._feed(batch):
            cut = batch.messages_within(verdict.start + verdict.rows - self._fed)
            self.progress.advance(messages, slice(done, cut))
            verdicts.append(self._closed(verdict))
            done = cut
        self.progress.advance(messages, slice(done, None))
        self._fed += len(batch)
        return verdicts

    def close_overdue(self) -> list[Verdict]:
        """Waive the span once it has passed on the clock: the topic is idle, or its stamps stand still."""
        now = self._clocks.monotonic()
        overdue = now - self._opened_at >= self._span * (1 if now - self._fed_at >= _IDLE_SECONDS else 2)
        verdict = self._watch.flush() if overdue else None
        return [self._closed(verdict)] if verdict else []

    def commit(self, source: Source) -> None:
        if self._commit:
            source.commit(self._commit)
            self._commit = {}

    def _reject_invalid(self, batch: Batch, source: Source) -> None:
        """A message goes to the dead letters once, with the problem of its first invalid row."""
        problems = {int(batch.owners[i]): batch.rows.problems[i] for i in sorted(batch.rows.problems, reverse=True)}
        if problems:
            source.reject(batch.messages, problems)
            if self._may_log_invalid():
                reason, feature = problems[i := min(problems)]
                origin = f"partition {batch.messages.partitions[i]}, offset {batch.messages.offsets[i]}"
                log.warning("invalid message at %s: %s%s", origin, reason, f" in {feature!r}" if feature else "")

    def _feed(self, batch: Batch) -> Iterator[Verdict]:
        if self.repeats:
            repeated, batch = batch.split(min(self.repeats, len(batch)))
            self.repeats = max(self.repeats - len(repeated), 0)
            yield from self._watch.feed(repeated).verdicts
        if len(batch):
            fed = self._watch.feed(batch)
            self._tally.add(batch.rows, fed, self.model.features)
            yield from fed.verdicts

    def _closed(self, verdict: Verdict) -> Verdict:
        self._commit = self.progress.close_window(verdict, self._clocks.wall())
        self._opened_at = self._clocks.monotonic()
        self._tally.windows += 1
        return verdict
