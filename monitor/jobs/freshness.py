"""Keeps the pinned projections fresh between syncs, on a thread for each target, so that no job holds it up.

One runner refreshes a target, for as long as it renews that target's report. Two at once would only waste work.
"""

import logging
import os
import threading
import time
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from monitor.config.targets import MaintenanceSettings, refresh_interval
from monitor.errors import DriftmonError, InputError
from monitor.jobs import state_machine
from monitor.jobs.lease import identity
from monitor.store.generation import Generation
from monitor.store.heartbeats import RefreshReport
from monitor.store.records import GenerationRef, LedgerState
from monitor.store.store import Store

if TYPE_CHECKING:
    from monitor.model.model import Model
    from monitor.targets.base import Target

log = logging.getLogger(__name__)

_STANDBY_SECONDS = 2.0
_SLACK_SECONDS = 5.0
_STOP_SECONDS = 2.0


def refresh_due(store: Store, settings: MaintenanceSettings) -> bool:
    """Whether a target is to be refreshed, and no runner is doing it."""
    if not (names := _intervals(settings).keys()):
        return False
    state = store.state()
    built = names & state.generations(state.pin).keys()
    return any(_vacant(store.notes.refresh(name), store.clock(), settings.refit.sync_every) for name in built)


def _intervals(settings: MaintenanceSettings) -> dict[str, float]:
    return {target.name: float(every) for target in settings.reproject if (every := refresh_interval(target))}


def _vacant(report: RefreshReport | None, now: float, sync_every: float) -> bool:
    if report is None:
        return True
    if report.every is None:
        return abs(now - report.time) >= sync_every
    return report.runner is None or abs(now - report.time) > 2 * report.every + _SLACK_SECONDS


class Freshness:
    """The threads of one process. They run from its creation until `close`."""

    def __init__(self, store: Store, settings: MaintenanceSettings) -> None:
        self._stop = threading.Event()
        intervals = _intervals(settings)
        targets = _open(settings) if intervals else {}
        self._refreshers = [
            Refresher(store, name, targets.get(name), every, settings.refit.sync_every)
            for name, every in intervals.items()
        ]
        self._threads = [
            threading.Thread(target=each.run, args=(self._stop,), name="refresh", daemon=True)
            for each in self._refreshers
        ]
        for thread in self._threads:
            thread.start()

    @property
    def needed(self) -> bool:
        """Whether it is this process that refreshes some target."""
        return any(each.active for each in self._refreshers)

    def close(self) -> None:
        self._stop.set()
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))


def _open(settings: MaintenanceSettings) -> dict[str, "Target"]:
    from monitor.targets.registry import open_targets  # too heavy for the watcher, which only asks what is due

    with suppress(InputError):  # which maintenance reports
        return {target.name: target for target in open_targets(settings)}
    return {}


class Refresher:
    def __init__(self, store: Store, name: str, target: "Target | None", every: float, sync_every: float) -> None:
        self.active = True  # until its first step shows otherwise
        self._store, self._name, self._target = store, name, target
        self._every, self._sync_every = every, sync_every
        self._runner = f"{identity('runner')}:{os.getpid()}:{os.urandom(4).hex()}"
        self._loaded: tuple[str, Model, Generation] | None = None
        self._error: str | None = None
        self._retry_at, self._retry_wait = 0.0, every

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            began = time.monotonic()
            try:
                self.active = self.step()
            except DriftmonError as error:
                self._log(f"cannot use the store: {error}")
            # It rests a little however long it took, so that it never has a database to itself.
            rest = max(self._every - (time.monotonic() - began), self._every / 5)
            stop.wait(rest if self.active else min(rest, _STANDBY_SECONDS))
        with suppress(DriftmonError):
            if (last := self._store.notes.refresh(self._name)) and last.runner == self._runner:
                self._store.notes.record_refresh(self._name, replace(last, runner=None))

    def step(self) -> bool:
        """Refresh the pinned generation, unless that is another runner's work. True if it is this one's."""
        store, state = self._store, self._store.state()
        if not (ref := state.generations(state.pin).get(self._name)):
            return False
        last = store.notes.refresh(self._name)
        if not (last and last.runner == self._runner) and not _vacant(last, store.clock(), self._sync_every):
            return False
        if not (last and last.generation == ref.key):
            last = RefreshReport(0, None, ref.key, None, None, False, ref.rows, ref.rejected)
            self._retry_at, self._retry_wait = 0, self._every
        report = self._refresh(state, ref, replace(last, runner=self._runner, every=self._every, error=None))
        self._log(report.error)
        store.notes.record_refresh(self._name, replace(report, time=store.clock()))
        if report.behind and not report.error:
            self._request_sync(store.pin(state))
        return report.every is not None

    def _refresh(self, state: LedgerState, ref: GenerationRef, last: RefreshReport) -> RefreshReport:
        from monitor.targets.base import BeingWritten

        began = self._store.clock()
        try:
            found = self._target.refresh(*self._load(state, ref), state.store_id) if self._target else None
        except BeingWritten:
            return last
        except DriftmonError as error:
            return replace(last, error=str(error))
        except Exception as error:  # the thread must go on, and the report must say that it is failing
            log.exception("cannot refresh the target %s", self._name)
            return replace(last, error=f"its runner met an unexpected {type(error).__name__}; see that runner's log")
        if found is None:
            return replace(last, runner=None, every=None)
        if found.behind:
            return replace(last, behind=True)
        self._retry_at, self._retry_wait = 0, self._every
        return replace(last, current_at=began, behind=False, rows=found.rows, rejected=found.rejected)

    def _load(self, state: LedgerState, ref: GenerationRef) -> tuple["Model", Generation]:
        if not self._loaded or self._loaded[0] != state.store_id + ref.key:
            generation = self._store.generations.get(ref)
            self._loaded = state.store_id + ref.key, self._store.model(generation.version, state), generation
        return self._loaded[1:]

    def _request_sync(self, pin: str) -> None:
        """While syncs do not help, as when a file is damaged, each waits twice as long as the last."""
        if time.monotonic() < self._retry_at:
            return
        request = partial(state_machine.request_sync, pin=pin, targets=(self._name,), actor=identity("runner"))
        if self._store.ledger.append(request):
            self._retry_at = time.monotonic() + self._retry_wait / 2
            self._retry_wait = min(2 * self._retry_wait, 2 * self._sync_every)

    def _log(self, error: str | None) -> None:
        if error and error != self._error:
            log.warning("cannot refresh the target %s: %s", self._name, error)
        self._error = error
