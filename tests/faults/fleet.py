"""The watchers and workers of a site, with the probe loaded into each."""

import contextlib
import os
import signal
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
        self._trap, self._taken = project.folder / "trap", project.folder / "taken"
        self._trap.mkdir()
        self._taken.mkdir()
        self._read = {}
        path = os.pathsep.join(map(str, [Path(__file__).with_name("probe"), ROOT]))
        self._environment = {"PYTHONPATH": path, "FAULTS_FOLDER": str(project.folder), **environment}

    @property
    def services(self):
        return self.watchers + self.workers

    def add(self, kind):
        """Start a `watcher` or a `worker`."""
        with mock.patch.dict(os.environ, self._environment):
            service = getattr(self._project, kind)()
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
        """Each watcher's process id, living or dead, with the serial numbers that it took since the last call."""
        for path in self._taken.iterdir():
            with path.open("rb") as file:
                file.seek(self._read.get(path, 0))
                lines = file.read().rpartition(b"\n")[0]
            if lines:
                self._read[path] = self._read.get(path, 0) + len(lines) + 1
                yield int(path.name), set(map(int, lines.split()))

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
