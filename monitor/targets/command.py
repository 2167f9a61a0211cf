"""The user's own program, run with a version's artefact before that version is pinned."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np

from monitor.config.targets import CommandConfig
from monitor.errors import DriftmonError, InputError
from monitor.formats.tables.read import read_rows
from monitor.model.artefact import dumps
from monitor.model.model import Model
from monitor.schema.features import Features, Matrix
from monitor.store.generation import Generation
from monitor.targets import supervise
from monitor.targets.base import Fence, Target
from monitor.targets.project import usable

_POLL_SECONDS = 0.2

_Drawn = tuple[Matrix, Matrix]  # rows, and the random number that each drew


class CommandTarget(Target):
    def __init__(self, config: CommandConfig) -> None:
        self.name, self.metric = config.name, config.metric
        self._config = config
        self._program = str(config.command[0])

    def check(self, features: Features | None, store_id: str | None) -> str:
        """Names only the program, since its arguments may hold secrets."""
        directory = Path(self._config.directory or ".").absolute()
        if not directory.is_dir():
            raise InputError(f"target {self.name!r}: the `directory` {directory} does not exist")
        is_path = "/" in self._program
        if not shutil.which(directory / self._program if is_path else self._program):
            where = f"from {directory}" if is_path else "on the PATH"
            raise InputError(f"target {self.name!r}: found no executable {self._program!r} {where}; no shell is used")
        if features:
            self.sample(features, 1)
        return f"runs {self._program} for at most {self._config.timeout}"

    def sample(self, features: Features, count: int) -> Matrix | None:
        """The rows that drew the lowest random numbers, so that a file of any size is read once in little memory."""
        if not self._config.sample:
            return None
        random, bound = np.random.default_rng(0), 1.0
        parts: list[_Drawn] = [(np.empty((0, features.width), np.float32), np.empty(0))]
        held = 0
        for rows, _ in read_rows(self._config.sample, features.projected):
            values = usable(features, rows)
            low = (draws := random.random(len(values))) < bound
            parts.append((values[low], draws[low]))
            if (held := held + int(low.sum())) > 1.5 * count:
                parts, held = [_lowest(parts, count)], count
                bound = float(parts[0][1].max(initial=0))
        if not len(kept := _lowest(parts, count)[0]):
            raise InputError(f"target {self.name!r}: its `sample` has no valid row of {features.width} values")
        return kept

    def sync(self, model: Model, previous: Generation | None, fence: Fence) -> Generation:
        fence.check()
        self.check(None, None)
        with tempfile.TemporaryDirectory(prefix="driftmon-") as folder:
            artefact = Path(folder, f"{model.version}.model")
            artefact.write_bytes(dumps(model))
            facts = {"model": artefact, "version": model.version, "store_id": fence.store_id, "epoch": fence.epoch}
            facts["catch_up"] = "" if previous is None else 1
            failure = self._run({name: str(value) for name, value in facts.items()}, fence)
        if failure:
            raise DriftmonError(f"target {self.name!r}: {self._program} {failure}; its output is in the runner's log")
        return Generation(str(model.version), location=None, rows=0)

    def _run(self, facts: dict[str, str], fence: Fence) -> str:
        """How the program failed, or "" if it did not."""
        words = [re.sub(r"\{(model|version)\}", lambda name: facts[name[1]], str(w)) for w in self._config.command]
        with subprocess.Popen(
            [sys.executable, "-I", supervise.__file__, repr(float(self._config.timeout)), *words],
            stdin=subprocess.PIPE,  # closed as this block ends, or as this process dies: either stops the program
            stdout=subprocess.PIPE,
            text=True,
            cwd=self._config.directory,
            env=os.environ | {f"DRIFTMON_{name.upper()}": value for name, value in facts.items()},
            start_new_session=True,
        ) as supervisor:
            while supervisor.returncode is None:
                fence.check()
                with suppress(subprocess.TimeoutExpired):
                    supervisor.wait(_POLL_SECONDS)
            failure = supervisor.communicate()[0].strip()
        return (failure or "was interrupted") if supervisor.returncode else ""


def _lowest(parts: list[_Drawn], count: int) -> _Drawn:
    values, draws = map(np.concatenate, zip(*parts, strict=True))
    lowest = np.argsort(draws)[:count]
    return values[lowest], draws[lowest]
