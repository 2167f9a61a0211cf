"""The watchers and workers of a site, with the probe loaded into each."""

import contextlib
import os
import signal
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from tests.services.tools import ROOT


class Held(NamedTuple):
    """A runner that has stopped itself, and the write that it was about to make."""

    pid: int
    step: str


class Fleet:
    def __init__(self, project, environment):
        self.watchers, self.workers = [], []
        self.kills = 0
        self._project = project
        self._trap = project.folder / "trap"
        self._trap.mkdir()
        self._journals, self._read = {}, Counter()
        path = os.pathsep.join(map(str, [Path(__file__).with_name("probe"), ROOT]))
        self._environment = {"PYTHONPATH": path, "FAULTS_TRAP": str(self._trap), **environment}

    @property
    def services(self):
        return self.watchers + self.workers

    def add(self, kind):
        """Start a `watcher` or a `worker`."""
        journal = self._project.folder / f"taken-{len(self._journals)}"
        journal.touch()
        with mock.patch.dict(os.environ, self._environment, FAULTS_JOURNAL=str(journal)):
            service = getattr(self._project, kind)()
        self._journals[service] = journal
        (self.watchers if kind == "watcher" else self.workers).append(service)
        return service

    def remove(self, service):
        """SIGKILL it, with any job child. Returns its kind."""
        service.kill()
        kind, group = ("watcher", self.watchers) if service in self.watchers else ("worker", self.workers)
        group.remove(service)
        return kind

    def replace(self, service):
        self.kills += 1
        self.add(self.remove(service))

    def close(self):
        for service in self.services:
            self.remove(service)

    def owner(self, pid):
        return next(service for service in self.services if service.process.pid == os.getpgid(pid))

    def exited(self):
        """Those that ended by themselves. One whose port was taken before it could bind is only started again."""
        for service in self.services:
            if service.process.poll() is not None and "cannot listen" in service.log:
                self.add(self.remove(service))
        return [service for service in self.services if service.process.returncode is not None]

    def scrape(self):
        """Each watcher's samples by their text, such as `state{state="healthy"}`. Empty for one that is not serving."""
        found = {}
        for watcher in self.watchers:
            found[watcher] = {}
            with contextlib.suppress(OSError):
                lines = (line.rpartition(" ") for line in watcher.get("/metrics").splitlines() if line[0] != "#")
                found[watcher] = {name.removeprefix("driftmon_"): float(value) for name, _, value in lines}
        return found

    def newly_taken(self):
        """Each watcher, living or dead, with the serial numbers that it took since the last call."""
        for service, journal in self._journals.items():
            with journal.open("rb") as file:
                file.seek(self._read[service])
                lines = file.read().rpartition(b"\n")[0]
            if lines:
                self._read[service] += len(lines) + 1
                yield service, set(map(int, lines.split()))

    def set_trap(self, step):
        """The next job's runner will stop before this write, counted from 0 at its claim."""
        for path in self._trap.iterdir():
            path.unlink()
        for token in range(step + 1):
            (self._trap / f"{token:03}").touch()

    def held(self):
        for path in self._trap.glob("held *"):
            _, pid, step = path.name.split(" ", 2)
            return Held(int(pid), step.replace(":", "/"))
        return None

    def clear_trap(self):
        """Returns the runner that it caught, if any."""
        (self._trap / "000").unlink(missing_ok=True)
        return self.held()

    def wake(self, held):
        with contextlib.suppress(StopIteration, ProcessLookupError):
            os.killpg(self.owner(held.pid).process.pid, signal.SIGCONT)
