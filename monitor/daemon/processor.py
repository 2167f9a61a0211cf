"""Messages to verdicts and commits, under one model and one set of settings."""

import logging
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from monitor.config.detect import DetectConfig, WindowConfig
from monitor.config.source import SourceConfig
from monitor.daemon.activity import Activity
from monitor.daemon.anchor import AnchorDetector
from monitor.daemon.checkpoint import Checkpoint, next_offsets
from monitor.daemon.clocks import Clocks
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
_REFRESH_SECONDS = 5.0  # between commits that close no window; Kafka's own clients commit as often


class WatcherSettings(Protocol):
    """The sections of the config that reading and judging rest on."""

    @property
    def source(self) -> SourceConfig: ...
    @property
    def window(self) -> WindowConfig: ...
    @property
    def detect(self) -> DetectConfig: ...


class MessageProcessor:
    """Owns the open window. To change the model or the settings, or after a rebalance, make a new one."""

    def __init__(
        self,
        model: Model,
        settings: WatcherSettings,
        checkpoint: Checkpoint,
        activity: Activity,
        counters: Counters,
        clocks: Clocks,
    ) -> None:
        self.model = model
        self.checkpoint = checkpoint
        self.anchor: AnchorDetector | None = None
        # Rows still to come that were counted before the source went back to its commit.
        self.recounted = 0
        self._window, self._detect = settings.window, settings.detect
        self._activity, self._counters, self._clocks = activity, counters, clocks
        self._decoder = open_decoder(settings.source, model.features)
        self._detector = WindowedDetector(model, settings.window, settings.detect, checkpoint.streak)
        self._fed = 0
        self._rowless = 0  # messages since the last that held a row
        self._opened_at = self._fed_at = self._committed_at = clocks.monotonic()
        self._commit_at: float | None = self._opened_at + _REFRESH_SECONDS
        self._may_log_invalid = Throttle(10)

    @property
    def pending(self) -> int:
        return self._detector.pending

    def expect_part(self, partial: bool) -> None:
        """Some partitions of a keyed topic hold only some of its segments, which is no change."""
        self._detector.partial = partial

    def take(self, messages: Messages, source: Source) -> list[Verdict]:
        """If this raises, nothing was counted, and the same messages can be given again."""
        batch = decode_batch(self._decoder, messages)
        self._reject_invalid(batch, source)
        source.decoded(len(messages), len(batch))
        self._counters.skipped += int(np.count_nonzero(batch.counts == 0))
        self._rowless = 0 if len(batch) else self._rowless + len(messages)
        if len(batch):
            self._arrived(batch)
        verdicts, done = [], 0
        for verdict in self._feed(batch):
            cut = batch.messages_within(verdict.start + verdict.rows - self._fed)
            self.checkpoint.advance(messages, slice(done, cut))
            verdicts.append(self._closed(verdict))
            done = cut
        self.checkpoint.advance(messages, slice(done, None))
        if not self.pending:
            self.checkpoint.pass_messages()
        self._fed += len(batch)
        if self._commit_at is None:
            self._commit_at = self._committed_at + _REFRESH_SECONDS
        return verdicts

    def on_idle(self, caught_up: bool) -> list[Verdict]:
        """What the passing of time decides. `caught_up` says that no message is known to be waiting."""
        now, span = self._clocks.monotonic(), self._window.seconds
        # The topic is idle, or its record times stand still.
        overdue = now - self._opened_at >= span * (1 if now - self._fed_at >= _IDLE_SECONDS else 2)
        # A few unjudged rows would otherwise hold the commit back for as long as messages hold none.
        short = self._rowless >= self._window.rows and now - self._fed_at >= self._detect.stale_after
        verdict = self._detector.flush(short) if overdue or short else None
        verdicts = [self._closed(verdict)] if verdict else []
        return verdicts + (self._end_of_batch() if caught_up and now - self._fed_at >= max(span, _IDLE_SECONDS) else [])

    def commit(self, source: Source, at_once: bool = False) -> None:
        if self._commit_at is not None and (at_once or self._clocks.monotonic() >= self._commit_at):
            source.commit(self.checkpoint.positions(self._activity, self._clocks.wall()))
            self._commit_at, self._committed_at = None, self._clocks.monotonic()

    def _arrived(self, batch: Batch) -> None:
        self._activity.read(next_offsets(batch.partitions, batch.offsets))
        self._fed_at = self._clocks.monotonic()
        if not self.pending:
            self._opened_at = self._fed_at
        if self.anchor:
            self.anchor.feed(batch.rows, self._fed_at)

    def _end_of_batch(self) -> list[Verdict]:
        """Patience waits for windows that a batch topic will not give until its next batch.

        So a window that is followed by a whole span of silence counts once for each `window.rows` that it held.
        """
        if not ((last := self.checkpoint.last) and last.repeats):
            return []
        verdict = last.verdict
        for _ in range(last.repeats):
            verdict = self._detector.repeat(verdict)
        changed = verdict.state != last.verdict.state
        self.checkpoint.record(verdict, self._clocks.wall() if changed else last.judged_at, 0)
        self._commit_at = self._committed_at
        return [verdict] if changed else []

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
        if self.recounted:
            repeated, batch = batch.split(min(self.recounted, len(batch)))
            self.recounted = max(self.recounted - len(repeated), 0)
            yield from self._detector.feed(repeated).verdicts
        if len(batch):
            fed = self._detector.feed(batch)
            self._counters.add(batch.rows, fed, self.model.features)
            yield from fed.verdicts

    def _closed(self, verdict: Verdict) -> Verdict:
        repeats = max(min(verdict.rows // self._window.rows, self._detect.patience) - 1, 0)
        self.checkpoint.close_window(verdict, self._clocks.wall(), repeats)
        self._opened_at, self._commit_at = self._clocks.monotonic(), self._committed_at
        self._counters.windows += 1
        return verdict
