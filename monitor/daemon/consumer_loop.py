"""The loop that polls the source. It owns the window state; other threads leave it requests and read its snapshots."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import msgspec

from monitor.config.root import Config
from monitor.daemon.anchor import AnchorDetector
from monitor.daemon.checkpoint import Checkpoint
from monitor.daemon.counters import Counters
from monitor.daemon.logs import Throttle
from monitor.daemon.processor import Clocks, MessageProcessor
from monitor.daemon.source_health import SourceHealth
from monitor.daemon.status import Point, SourceStatus, WatcherStatus
from monitor.detection.verdict import State, Streak, Verdict
from monitor.model.model import Model
from monitor.refit.policy import Onset
from monitor.schema.messages import Messages
from monitor.sources.base import Source

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
RECENT_WINDOWS = 240


@dataclass(frozen=True)
class Setup:
    """What the loop should be working with."""

    config: Config
    model: Model
    anchor: Model | None = None


@dataclass(frozen=True)
class Snapshot:
    status: WatcherStatus
    onset: Onset | None
    taken_at: float  # monotonic


class ConsumerLoop:
    def __init__(self, open_source: Callable[[Config], Source], clocks: Clocks) -> None:
        self.wanted: Setup | None = None
        self.probe_wanted = threading.Event()
        self.idle_check_wanted = threading.Event()
        self._open_source, self._clocks = open_source, clocks
        self._tally = Counters()
        self._working: tuple[Setup, SourceHealth, MessageProcessor] | None = None
        self._held: Messages | None = None
        self._last: tuple[Verdict, float] | None = None
        self._recent = deque[Point](maxlen=RECENT_WINDOWS)
        self._state: tuple[State, float] = ("warming", clocks.wall())
        self._last_row_at: float | None = None
        self._quiet_since = clocks.monotonic()
        self._may_log_window = Throttle(30)
        self.snapshot = self._take_snapshot()

    def step(self) -> bool:
        """Poll once. Returns False if there is nothing to poll, or the source is down, so that the caller can rest."""
        if (wanted := self.wanted) and not (self._working and wanted is self._working[0]):
            self._adopt(wanted)
        polled = False
        if self._working:
            setup, link, _ = self._working
            with link.guard():
                self._read(setup, link)
                polled = True
        self.snapshot = self._take_snapshot()
        return polled

    def close(self) -> None:
        if self._working:
            _, link, judge = self._working
            with link.guard():
                judge.commit(link.source)
            with link.guard():
                link.source.close()

    def _read(self, setup: Setup, link: SourceHealth) -> None:
        if self._held is None:
            polled = link.poll(_POLL_SECONDS)
            self._tally.skipped += polled.skipped
            self._held = polled.messages
            if polled.assigned is not None:
                self._begin(setup, link, Checkpoint.restore(str(setup.model.version), polled.assigned))
                self._quiet_since = self._clocks.monotonic()
        if self.wanted is not setup:  # a new model came during the poll, and these rows are its to judge
            return
        assert self._working
        judge = self._working[2]
        # The batch stays in hand through a schema registry's outage, so that it is neither lost nor called invalid.
        arrived = len(self._held) > 0
        if arrived:
            self._judged(judge.take(self._held, link.source), setup)
            self._last_row_at, self._quiet_since = self._clocks.wall(), self._clocks.monotonic()
        self._held = None
        if _taken(self.idle_check_wanted):
            self._judged(judge.close_overdue(), setup)
        judge.commit(link.source)
        # An empty poll says nothing: a client with no broker returns just the same.
        if probing := _taken(self.probe_wanted):
            link.probe()
        if arrived or probing:
            link.answered()

    def _adopt(self, new: Setup) -> None:
        version = str(new.model.version)
        if self._working is None or self._working[0].config.source != new.config.source:
            self.close()
            self._held = None
            self._begin(new, SourceHealth(self._open_source(new.config)), Checkpoint(version, Streak()))
            self.probe_wanted.set()
            return
        old, link, judge = self._working
        if (old.model, old.config.window, old.config.detect) == (new.model, new.config.window, new.config.detect):
            self._working = new, link, judge
            self._watch_anchor(new, judge)
            return
        with link.guard():
            judge.commit(link.source)
        link.source.rewind()
        self._held = None
        streak, onset = (judge.progress.streak, judge.progress.onset) if old.model is new.model else (Streak(), None)
        self._begin(new, link, Checkpoint(version, streak, onset)).repeats = judge.pending + judge.repeats

    def _begin(self, setup: Setup, link: SourceHealth, progress: Checkpoint) -> MessageProcessor:
        judge = MessageProcessor(setup.model, setup.config, progress, self._tally, self._clocks)
        self._watch_anchor(setup, judge)
        self._working, self._last = (setup, link, judge), None
        return judge

    def _watch_anchor(self, setup: Setup, judge: MessageProcessor) -> None:
        window, detect = setup.config.window, setup.config.detect
        judge.anchor = AnchorDetector(setup.anchor, window, detect, self._clocks.monotonic()) if setup.anchor else None

    def _judged(self, verdicts: list[Verdict], setup: Setup) -> None:
        for verdict in verdicts:
            changed = self._last is None or verdict.state != self._last[0].state
            if changed or (verdict.finding != "healthy" and self._may_log_window()):
                _log_verdict(verdict, setup.model.version)
            self._last = verdict, self._clocks.wall()
            self._recent.append(Point(self._last[1], str(setup.model.version), verdict.state, verdict.readings))

    def _present_state(self) -> State:
        if self._working is None:
            return "warming"
        setup, link, _ = self._working
        quiet = self._clocks.monotonic() - self._quiet_since >= setup.config.detect.stale_after
        if link.status.up is False:
            return "stale" if self._last or quiet else "warming"
        if not link.status.partitions:
            return "warming"
        return "stale" if quiet else self._last[0].state if self._last else "warming"

    def _take_snapshot(self) -> Snapshot:
        if (state := self._present_state()) != self._state[0]:
            self._state = state, self._clocks.wall()
            if state == "stale":
                log.warning("stale: no rows are arriving")
        _, link, judge = self._working or (None, None, None)
        window, judged_at = self._last or (None, None)
        status = WatcherStatus(
            state=state,
            since=self._state[1],
            version=judge.model.version if judge else None,
            k=judge.model.k if judge else None,
            top_features=window.top_features if window else (),
            window=window,
            judged_at=judged_at,
            pending_rows=judge.pending if judge else 0,
            last_row_at=self._last_row_at,
            anchor_reading=judge.anchor.reading if judge and judge.anchor else None,
            counts=self._tally.counts(),
            source=link.status if link else SourceStatus(),
            recent=tuple(self._recent),
        )
        return Snapshot(status, judge.progress.onset if judge else None, self._clocks.monotonic())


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
