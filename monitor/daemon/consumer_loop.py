"""The loop that polls the source. It owns the window state; other threads leave it requests and read its snapshots."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import msgspec

from monitor.config.source import SourceConfig
from monitor.daemon.activity import Activity
from monitor.daemon.anchor import AnchorDetector
from monitor.daemon.checkpoint import Checkpoint
from monitor.daemon.clocks import Clocks
from monitor.daemon.commit_metadata import decode_metadata
from monitor.daemon.counters import Counters
from monitor.daemon.logs import Throttle
from monitor.daemon.processor import MessageProcessor, WatcherSettings
from monitor.daemon.source_health import SourceHealth
from monitor.daemon.status import Point, SourceStatus, WatcherStatus
from monitor.detection.verdict import State, Verdict
from monitor.model.model import Model
from monitor.refit.onset import Onset
from monitor.schema.messages import Messages
from monitor.sources.base import Polled, Source

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
RECENT_WINDOWS = 240


@dataclass(frozen=True)
class Setup:
    """What the loop should be working with."""

    config: WatcherSettings
    model: Model
    anchor: Model | None = None
    store_id: str = ""

    @property
    def source(self) -> SourceConfig:
        source = self.config.source
        return msgspec.structs.replace(source, kafka=source.kafka and source.kafka.for_store(self.store_id))


@dataclass(frozen=True)
class Snapshot:
    status: WatcherStatus
    onset: Onset | None
    taken_at: float  # monotonic


class ConsumerLoop:
    def __init__(self, open_source: Callable[[SourceConfig], Source], clocks: Clocks) -> None:
        self.wanted: Setup | None = None
        self.probe_wanted = threading.Event()
        self.idle_check_wanted = threading.Event()
        self._open_source, self._clocks = open_source, clocks
        self._counters = Counters()
        self._activity = Activity(clocks)
        self._working: tuple[Setup, SourceHealth, MessageProcessor] | None = None
        self._held: Messages | None = None
        self._last_unhealthy: Verdict | None = None
        self._recent = deque[Point](maxlen=RECENT_WINDOWS)
        self._state: tuple[State, float] = ("warming", clocks.wall())
        self._may_log_window = Throttle(30)
        self.snapshot = self._take_snapshot()

    def step(self, timeout: float = POLL_SECONDS) -> bool:
        """Poll once. Returns False if there is nothing to poll, or the source is down, so that the caller can rest."""
        if (wanted := self.wanted) and not (self._working and wanted is self._working[0]):
            self._adopt(wanted)
        polled = False
        if self._working:
            setup, health, _ = self._working
            with health.guard():
                self._read(setup, health, timeout)
                polled = True
        self.snapshot = self._take_snapshot()
        return polled

    def close(self) -> None:
        if self._working:
            _, health, processor = self._working
            with health.guard():
                processor.commit(health.source, at_once=True)
            with health.guard():
                health.source.close()

    def _read(self, setup: Setup, health: SourceHealth, timeout: float) -> None:
        if self._held is None:
            polled = health.poll(timeout)
            self._counters.skipped += polled.skipped
            self._held = polled.messages
            if polled.assigned is not None:
                self._resume(setup, health, polled)
        if self.wanted is not setup:  # a new model came during the poll, and these rows are its to judge
            return
        assert self._working
        processor = self._working[2]
        processor.expect_part(health.partial)
        # The batch stays in hand through a schema registry's outage, so that it is neither lost nor called invalid.
        if len(self._held):
            self._judged(verdicts := processor.take(self._held, health.source), setup)
            health.recovering &= not verdicts
        self._held = None
        if _taken(self.idle_check_wanted):
            self._judged(processor.on_idle(health.caught_up), setup)
        processor.commit(health.source)
        # An empty poll says nothing: a client with no broker returns just the same.
        if _taken(self.probe_wanted) or not health.status.up:
            health.probe()

    def _resume(self, setup: Setup, health: SourceHealth, polled: Polled) -> None:
        """Take up the state that the partitions' last owners committed."""
        metadata = decode_metadata(polled.assigned or {})
        self._activity.restore(
            {partition: each.read_to for partition, each in metadata.items()},
            (each.last_row_at for each in metadata.values() if each.last_row_at),
            (each.quiet_since for each in metadata.values() if each.quiet_since),
        )
        version, stale_after = str(setup.model.version), setup.config.detect.stale_after
        self._begin(setup, health, Checkpoint.restore(version, polled.starts, metadata, stale_after))

    def _adopt(self, new: Setup) -> None:
        version = str(new.model.version)
        if self._working is None or self._working[0].source != new.source:
            self.close()
            self._held, self._activity = None, Activity(self._clocks)
            self._begin(new, SourceHealth(self._open_source(new.source)), Checkpoint(version, {}))
            return
        old, health, processor = self._working
        if (old.model, old.config.window, old.config.detect) == (new.model, new.config.window, new.config.detect):
            self._working = new, health, processor
            self._set_anchor(new, processor)
            return
        with health.guard():
            processor.commit(health.source, at_once=True)
        health.source.rewind()
        self._held = None
        checkpoint = processor.checkpoint.rewound(version, same_model=old.model is new.model)
        self._begin(new, health, checkpoint).recounted = processor.pending + processor.recounted

    def _begin(self, setup: Setup, health: SourceHealth, checkpoint: Checkpoint) -> MessageProcessor:
        processor = MessageProcessor(
            setup.model, setup.config, checkpoint, self._activity, self._counters, self._clocks
        )
        self._set_anchor(setup, processor)
        self._working = setup, health, processor
        if not (last := checkpoint.last) or last.verdict.finding != "healthy":
            self._last_unhealthy = last.verdict if last else None
        return processor

    def _set_anchor(self, setup: Setup, processor: MessageProcessor) -> None:
        window, detect, now = setup.config.window, setup.config.detect, self._clocks.monotonic()
        processor.anchor = AnchorDetector(setup.anchor, window, detect, now) if setup.anchor else None

    def _judged(self, verdicts: list[Verdict], setup: Setup) -> None:
        version = str(setup.model.version)
        for verdict in verdicts:
            changed = not self._recent or (self._recent[-1].version, self._recent[-1].state) != (version, verdict.state)
            if changed or (verdict.finding != "healthy" and self._may_log_window()):
                _log_verdict(verdict, version)
            if verdict.finding != "healthy":
                self._last_unhealthy = verdict
            self._recent.append(Point(self._clocks.wall(), version, verdict.state, verdict.readings))

    def _present_state(self) -> tuple[State, float | None]:
        """With the time that it began, where that is known from before this process."""
        if self._working is None:
            return "warming", None
        setup, health, processor = self._working
        last, stale_after = processor.checkpoint.last, setup.config.detect.stale_after
        quiet, down = self._activity.quiet_seconds >= stale_after, health.status.up is False
        if not (down or health.status.partitions):
            return "warming", None
        if quiet:
            return "stale", self._activity.quiet_since + stale_after
        if not last:
            return "warming", None
        # A change is known whatever an unread partition holds. Health is not.
        unread = health.recovering or health.stalled_seconds >= stale_after
        if down or (last.verdict.state == "healthy" and unread):
            return "stale", None
        return last.verdict.state, last.since

    def _update_state(self) -> None:
        (before, began), (state, since) = self._state, self._present_state()
        if state == before:
            # Between two snapshots a backlog can take the state elsewhere and back, which `since` then shows.
            self._state = state, max(began, since or 0) if state != "stale" else began
            return
        # A change goes on through a gap in the rows, so it keeps its onset. Health begins again.
        self._state = state, since if since and (before, state) != ("stale", "healthy") else self._clocks.wall()
        if state == "stale":
            log.warning("stale: no rows are arriving, from some partitions or from all")

    def _take_snapshot(self) -> Snapshot:
        self._update_state()
        setup, health, processor = self._working or (None, None, None)
        last = processor.checkpoint.last if processor else None
        status = WatcherStatus(
            state=self._state[0],
            since=self._state[1],
            version=processor.model.version if processor else None,
            k=processor.model.k if processor else None,
            top_features=last.verdict.top_features if last else (),
            window=last.verdict if last else None,
            judged_at=last.judged_at if last else None,
            pending_rows=processor.pending if processor else 0,
            last_row_at=self._activity.last_row_at,
            anchor_reading=processor.anchor.reading if processor and processor.anchor else None,
            counts=self._counters.counts(),
            source=health.status if health else SourceStatus(),
            recent=tuple(self._recent),
            patience=setup.config.detect.patience if setup else 1,
            last_unhealthy=self._last_unhealthy,
        )
        return Snapshot(status, processor.checkpoint.onset if processor else None, self._clocks.monotonic())


def _taken(request: threading.Event) -> bool:
    if wanted := request.is_set():
        request.clear()
    return wanted


def _log_verdict(verdict: Verdict, version: str | None) -> None:
    fields = {"state": verdict.state, "version": version, "top_features": verdict.top_features}
    fields |= msgspec.to_builtins({"readings": verdict.readings, "faults": verdict.faults, "blame": verdict.blame})
    level = logging.INFO if verdict.state == "healthy" else logging.WARNING
    turning = "" if verdict.finding == verdict.state else f", though this window is {verdict.finding}"
    log.log(level, "%s under %s%s: %s", verdict.state, version, turning, verdict.describe(), extra={"fields": fields})
