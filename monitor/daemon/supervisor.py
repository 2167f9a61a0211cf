"""The monitors of one process, each on a thread: that of a config file, or one for each file of a folder."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Generic, Protocol, TypeVar

from monitor.config.folder import config_files, exclusive, is_folder
from monitor.config.load import ConfigFile
from monitor.config.root import Config
from monitor.daemon.logs import Throttle, monitor_name
from monitor.daemon.settings import Settings
from monitor.errors import DriftmonError, InputError

log = logging.getLogger(__name__)

SCAN_SECONDS = 2.0
RESTART_SECONDS = 30.0
STOP_SECONDS = 8.0


def exit_within_grace_period() -> None:
    """A call to a store or broker that hangs must not outlast the pod's grace period.

    Nothing is lost by leaving: unjudged rows are read again, and a job is resumed.
    """
    deadline = threading.Timer(STOP_SECONDS, os._exit, [0])
    deadline.daemon = True
    deadline.start()


class Service(Protocol):
    """What runs for one monitor."""

    def run(self, stop: threading.Event) -> None: ...

    def validate(self, config: Config) -> None:
        """Raise for a config that cannot be put to work."""


_S = TypeVar("_S", bound=Service)


class _Moved(Exception):
    """The config names another store, so it is for a new service, and the running one must not see it."""


class _Member(Generic[_S]):
    def __init__(self, name: str, settings: Settings, service: _S) -> None:
        self.settings, self.service = settings, service
        self.held = exclusive(settings.config)
        self.stop = threading.Event()
        self.error: Exception | None = None
        self.thread = threading.Thread(target=self._run, args=[name], name=f"monitor {name}", daemon=True)

    def _run(self, name: str) -> None:
        monitor_name.set(name)
        try:
            self.service.run(self.stop)
        except Exception as error:
            self.error = error


class Supervisor(Generic[_S]):
    """A single file's monitor has no name, and its failure is raised. In a folder, a failure stays with its monitor."""

    def __init__(
        self, source: ConfigFile, create: Callable[[Settings], _S], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.is_folder = is_folder(source)
        self.monitors: Mapping[str, _S | str] = {}  # for other threads to read: each service, or why it does not run
        self._source, self._create, self._clock = source, create, clock
        self._members: dict[str, _Member[_S]] = {}
        self._failures: dict[str, str] = {}
        self._not_before: dict[str, float] = {}
        self._scan_due, self._may_log_folder = Throttle(SCAN_SECONDS, clock), Throttle(60, clock)
        self._files = config_files(source) if self.is_folder else {"": [source]}
        if not self._files:
            log.warning("the folder %s has no .yaml file yet, so there is no monitor", source.path)
        self._admit()

    def step(self) -> None:
        """Start, reload and stop monitors, to match the files."""
        self._reap()
        if self._scan_due():
            self._scan()
            for name, member in self._members.items():
                with self._isolated(name):
                    self._reload(name, member)
            self._admit()
        for member in self._members.values():
            if not member.thread.ident:
                member.thread.start()

    def want_reload(self) -> None:
        for member in list(self._members.values()):
            member.settings.reload_wanted = True

    def close(self) -> None:
        started = [member for member in self._members.values() if member.thread.ident]
        for member in started:
            member.stop.set()
        for member in started:
            member.thread.join()
        self._reap()

    def _scan(self) -> None:
        try:
            self._files = config_files(self._source) if self.is_folder else self._files
        except InputError as error:
            if self._may_log_folder():
                log.error("the monitors stay as they are: %s", error)

    def _reap(self) -> None:
        """A monitor keeps its name and its store until its thread has ended."""
        for name, member in list(self._members.items()):
            if member.thread.ident and not member.thread.is_alive():
                del self._members[name]
                for other in self._members.values():  # whose config may have been rejected for what this one held
                    other.settings.reload_wanted |= bool(other.settings.error)
                with self._isolated(name):
                    if member.error:
                        self._not_before[name] = self._clock() + RESTART_SECONDS
                        raise member.error
                    if self.is_folder:
                        log.info("stopped")
                self._publish()

    def _reload(self, name: str, member: _Member[_S]) -> None:
        old = member.settings.config

        def validate(config: Config) -> None:
            for key in () if self.is_folder else ("store", "http"):
                if getattr(config, key) != getattr(old, key):
                    raise InputError(f"a change to `{key}` needs a restart")
            wanted = exclusive(config)
            self._refuse_sharing(name, wanted, self._held())
            member.service.validate(config)
            if config.store != old.store:
                raise _Moved
            member.held = wanted

        if member.settings.file not in self._files.get(name, ()):
            member.stop.set()
        elif not member.stop.is_set():
            try:
                member.settings.refresh(validate)
            except _Moved:
                member.stop.set()
            except Exception as error:  # the monitor itself is unharmed
                log.exception("the new config is rejected, and the old one stays in force")
                member.settings.error = _reason(error)

    def _admit(self) -> None:
        """Of two files that share a store, one that runs goes on. If neither does, there is no telling whose it is."""
        loaded, wanted = {}, {}
        for name, files in self._files.items():
            if name not in self._members and self._clock() >= self._not_before.get(name, 0):
                with self._isolated(name):
                    if len(files) > 1:
                        paths = " and ".join(str(file.path) for file in files)
                        raise InputError(f"{paths} would both be the monitor {name!r}; rename one")
                    settings = Settings(files[0])
                    loaded[name], wanted[name] = settings, exclusive(settings.config)
        for name, settings in loaded.items():
            with self._isolated(name):
                self._refuse_sharing(name, wanted[name], self._held() | wanted)
                self._members[name] = _Member(name, settings, self._create(settings))
                self._failures.pop(name, None)
                if self.is_folder:
                    log.info("started, with the store %s", settings.config.store)
        self._publish()

    def _held(self) -> dict[str, dict[object, str]]:
        return {name: member.held for name, member in self._members.items()}

    def _refuse_sharing(self, name: str, wanted: dict[object, str], held: dict[str, dict[object, str]]) -> None:
        for other, theirs in held.items():
            for key, what in wanted.items():
                if other != name and key in theirs:
                    raise InputError(f"the monitors {name!r} and {other!r} both name {what}")

    def _publish(self) -> None:
        self._failures = {name: why for name, why in self._failures.items() if name in self._files}
        self._not_before = {name: at for name, at in self._not_before.items() if name in self._files}
        found: dict[str, _S | str] = {**self._failures, **{name: each.service for name, each in self._members.items()}}
        self.monitors = dict(sorted(found.items()))

    @contextmanager
    def _isolated(self, name: str) -> Iterator[None]:
        """Log lines name the monitor. Its failure is noted, and logged once."""
        token = monitor_name.set(name)
        try:
            yield
        except Exception as error:
            if not self.is_folder:
                raise
            why, expected = _reason(error), isinstance(error, DriftmonError)
            if self._failures.get(name) != why:
                log.error("this monitor is not running, and will be tried again: %s", why, exc_info=not expected)
            self._failures[name] = why
        finally:
            monitor_name.reset(token)


def _reason(error: Exception) -> str:
    """Fit for a page: only driftmon's own messages are known to hold no secret."""
    return str(error) if isinstance(error, DriftmonError) else f"an unexpected {type(error).__name__}; see the log"
