"""A backtest of the whole loop: the daemon's own triggers and runner, on a scratch store and the rows' clock."""

import tempfile
import threading
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from monitor.config.cron import cron_trigger
from monitor.config.root import Config
from monitor.jobs.runner import Runner
from monitor.jobs.triggers import request_refit, request_scheduled
from monitor.refit.settings import LoopSettings
from monitor.reports.backtest import Judged, WindowPlayer
from monitor.reports.loop_history import History
from monitor.schema.batch import Batch
from monitor.store.records import Event
from monitor.store.store import Store

UNTIMED_WINDOW_SECONDS = 60
_ACTIONS = {
    "fitted": "refit",
    "reused": "reuse",
    "deferred": "defer",
    "holding": "hold",
    "promoted": "promote",
    "returned": "return",
    "proposed": "propose",
    "discarded": "discard",
    "dismissed": "dismiss",
    "rejected": "reject",
    "refused": "refuse",
    "expired": "expire",
    "failed": "fail",
}


class LoopBacktest:
    """Nobody answers an alert, and jobs take no time. It has no targets, so it skips the recall gate."""

    def __init__(self, store: Store, version: str, config: Config) -> None:
        self.leftover = 0
        # How long a window is taken to last, where the rows have no times.
        self.window_seconds = float(config.window.seconds or UNTIMED_WINDOW_SECONDS)
        self._origin, self._version, self._config = store, version, replace(config, reproject=())
        self._settings = LoopSettings(config.refit, config.window, config.detect)
        self._schedule = cron_trigger(config.refit.schedule) if config.refit.schedule else None
        self._now = 0.0

    def run(self, batches: Iterable[Batch]) -> Iterator[Judged]:
        with tempfile.TemporaryDirectory(prefix="driftmon-backtest-") as folder:
            history = History(batches, Path(folder, "rows"))
            self._now = float(history.arrivals[0]) if history.timed else 0
            store = Store(str(Path(folder, "store")), lambda: self._now)
            store.start_from(self._origin, self._version)
            yield from self._play(history, store)

    def _play(self, history: History, store: Store) -> Iterator[Judged]:
        runner = Runner(store, self._config, threading.Event(), history.readback)
        player = WindowPlayer(store.model(self._version), self._settings)
        windows = player.windows(history.batches(0))
        while window := next(windows, None):
            before, history.arrived = self._now, window.verdict.start + window.verdict.rows
            self._now = float(history.arrivals[history.arrived - 1]) if history.timed else before + self.window_seconds
            events = self._respond(store, runner, player, before)
            yield window._replace(actions=(*window.actions, *filter(None, map(_action, events))), events=events)
            if (pin := store.pin(store.state())) != player.version:
                player = WindowPlayer(store.model(pin), self._settings, history.arrived, player.alerting)
                windows = player.windows(history.batches(history.arrived))
        self.leftover = player.pending

    def _respond(self, store: Store, runner: Runner, player: WindowPlayer, before: float) -> tuple[Event, ...]:
        head = store.ledger.head()
        assert head
        if player.alert:
            request_refit(store, self._config.refit, (), player.alert)
        due = self._schedule and self._schedule.get_next_fire_time(None, datetime.fromtimestamp(before + 1e-3, UTC))
        if due and due.timestamp() <= self._now:
            request_scheduled(store, self._config.refit, (), due.timestamp())
        while runner.advance():
            pass
        return tuple(entry.event for entry in store.ledger.entries(head.number + 1) if not entry.event.routine)


def _action(event: Event) -> str | None:
    return "request a refit" if (event.event, event.detail) == ("requested", "refit") else _ACTIONS.get(event.event)
