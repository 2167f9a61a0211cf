"""The real command and the real daemon, as processes."""

import json
import os
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.services.tools import eventually, free_port

DRIFTMON = [sys.executable, "-P", "-m", "monitor"]


class Project:
    """A folder with a config.yaml, in which commands run."""

    def __init__(self, folder, **config):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.store = self.folder / "state"
        self.configure(**config)

    def configure(self, **config):
        self.config = config
        (self.folder / "config.new").write_text(yaml.safe_dump(config))
        (self.folder / "config.new").replace(self.folder / "config.yaml")

    def run(self, *arguments, status=0, timeout=180):
        """Run a command. `status` is the exit status that it must have, or None for any."""
        command = [*DRIFTMON, *map(str, arguments)]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=timeout)
        assert status in (None, done.returncode), f"{arguments} gave {done.returncode}\n{done.stdout}{done.stderr}"
        return done

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def json_lines(self, *arguments):
        return [json.loads(line) for line in self.run(*arguments, "--json").stdout.splitlines()]

    def append(self, values, name="rows.jsonl"):
        with (self.folder / name).open("ab") as file:
            file.write(b"".join(value + b"\n" for value in values))

    def watcher(self, *arguments):
        return Watcher(self, *arguments)

    def worker(self, *arguments):
        return Service(self, "worker", *arguments)


class Service:
    """A command that keeps running, in a process group of its own. As a context manager, it is killed at the end."""

    def __init__(self, project, *arguments):
        self._log = project.folder / f"{arguments[0]}-{os.urandom(4).hex()}.log"
        with self._log.open("w") as log:
            command = [*DRIFTMON, *map(str, arguments)]
            self.process = subprocess.Popen(command, cwd=project.folder, stderr=log, start_new_session=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def log(self):
        return self._log.read_text()

    def stop(self, timeout=10):
        self.process.terminate()
        return self.process.wait(timeout)

    def kill(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


class Watcher(Service):
    def __init__(self, project, *arguments):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        super().__init__(project, "run", "--set", f"http.listen=127.0.0.1:{self.port}", *arguments)

    def get(self, path):
        with urllib.request.urlopen(self.url + path, timeout=20) as reply:
            return reply.read().decode()

    def status(self):
        assert self.process.poll() is None, self.log
        return json.loads(self.get("/status"))

    def until(self, condition, seconds=90):
        """The first status that meets the condition."""

        def met():
            status = self.status()
            return condition(status) and status

        def trouble():
            return f"{self.status() | {'recent': None}}\n{self.log[-3000:]}"

        return eventually(met, seconds, trouble, ignoring=(OSError,))

    def ready(self):
        return self.until(lambda status: status["source"]["partitions"])

    def metric(self, name, **labels):
        """A sample's value, or None if there is none."""
        for family in text_string_to_metric_families(self.get("/metrics")):
            for sample in family.samples:
                if sample.name == name and sample.labels == labels:
                    return sample.value
        return None
