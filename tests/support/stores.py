"""A store with a file source and a Parquet corpus, driven in this process on a clock that the test sets."""

import json
import threading
import time
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import typer
from typer.testing import CliRunner

from monitor.cli import control, history, ignore, refit, status
from monitor.cli.options import with_config
from monitor.config.load import ConfigFile
from monitor.errors import DriftmonError
from monitor.formats.decoder import open_decoder
from monitor.jobs import operations
from monitor.jobs.adopt import add_model
from monitor.jobs.runner import Runner
from monitor.jobs.triggers import Alert, request_refit, request_scheduled
from monitor.model.detector import judge
from monitor.model.fit import fit
from monitor.refit.onset import Onset
from monitor.refit.policy import needs
from monitor.refit.settings import LoopSettings
from monitor.sources.open import open_replay
from monitor.store.reader import load
from monitor.store.records import JobSpec
from monitor.store.store import Store
from tests.support.daemon import Project
from tests.support.factors import factor_rows, named

ANN = operations.Author("ann", "testing")
CORPUS = {"name": "corpus", "kind": "parquet", "input": "corpus", "output": "projected"}


_app = typer.Typer()
for _name, _command in (vars(status) | vars(control) | vars(refit) | vars(ignore) | vars(history)).items():
    if _name.endswith("_command"):
        _app.command(_name.removesuffix("_command"))(with_config(_command))


@pytest.fixture(params=["folder", "s3"])
def location(request, tmp_path):
    return str(tmp_path / "state") if request.param == "folder" else request.getfixturevalue("s3").bucket() + "/state"


class Clock:
    """Real time, plus an offset."""

    offset = 0.0

    def __call__(self):
        return time.time() + self.offset


def healthy(count, seed=1):
    return factor_rows(count, seed=seed)


def drifted(count, seed=2, mixing=1):
    return factor_rows(count, seed=seed, mixing=mixing)


def messages(values):
    return [json.dumps({f"f{i}": None if x != x else x for i, x in enumerate(row)}).encode() for row in values.tolist()]


class Site(Project):
    def __init__(self, folder, *, corpus=False, refit=None, **config):
        settings = {
            "source": {"file": "rows.jsonl"},
            "window": {"rows": 200, "seconds": 0},
            "refit": {"min_rows": 1000, "recall_tolerance": 1, "promote_after": 0, **(refit or {})},
            "reproject": [CORPUS] if corpus else [],
        }
        super().__init__(folder, **settings | config)
        self.clock = Clock()
        self.ledgered = Store(self.settings.store, self.clock)
        self.append([])
        if corpus:
            self.add_vectors("a", healthy(300, seed=7))

    @property
    def settings(self):
        return ConfigFile(self.folder / "config.yaml").load()

    @property
    def loop_settings(self):
        return LoopSettings(self.settings.refit, self.settings.window, self.settings.detect)

    @property
    def state(self):
        return self.ledgered.state()

    @property
    def events(self):
        return [entry.event.event for entry in self.ledgered.ledger.entries()]

    def set_refit(self, **refit):
        self.configure(**self.config | {"refit": self.config["refit"] | refit})

    def fit(self, values=None, promote=False, **recipe):
        model = fit(named(healthy(4000, seed=0) if values is None else values), **{"components": 3} | recipe)
        return add_model(self.ledgered, self.settings, model, promote=promote, reason="fitted")

    def add_vectors(self, name, values):
        (self.folder / "corpus").mkdir(exist_ok=True)
        ids = [f"{name}{i}" for i in range(len(values))]
        pq.write_table(pa.table({"id": ids, **named(values)}), self.folder / "corpus" / f"{name}.parquet")

    def send(self, values):
        """Returns the onset of these rows."""
        replay = open_replay(self.settings.source)
        onset = Onset(None, {0: replay.extent()[0].stop})
        replay.close()
        self.append(messages(values))
        return onset

    def judge(self, values):
        model, settings = load(self.settings.store), self.settings
        rows = open_decoder(settings.source, model.features).decode(messages(values))
        return judge(model, rows, settings.detect)

    def ask(self, onset, level=5.0, state="drifted"):
        alert, settings = Alert(self.state.pin, state, onset, level, f"error {level}"), self.settings
        return request_refit(self.ledgered, settings.refit, needs(settings.reproject), alert)

    def schedule(self, due=None):
        settings = self.settings
        return request_scheduled(self.ledgered, settings.refit, needs(settings.reproject), due or self.clock())

    def drift(self, values, **request):
        """Send rows, ask as a watcher would, and do the work. Returns the outcome."""
        assert self.ask(self.send(values), **request).startswith("requested")
        self.work()
        return self.state.last

    def submit(self, spec=None):
        return self.ledgered.ledger.append(partial(operations.submit, spec=spec or JobSpec("refit"), by=ANN)).state.job

    def runner(self, store=None):
        return Runner(store or self.ledgered, self.settings, threading.Event())

    def work(self, store=None):
        runner = self.runner(store)
        while runner.step() not in (None, "waited for rows"):
            pass
        runner.close()

    def later(self, seconds=60, values=None):
        """Let time pass and rows come, and do what is then due. Returns the state."""
        self.clock.offset += seconds
        if values is not None:
            self.send(values)
        self.work()
        return self.state

    @property
    def versions(self):
        return sorted(path.stem for path in (self.store / "models").iterdir())

    def cli(self, *arguments):
        """Returns the exit status, standard output, and standard error with any message."""
        done = CliRunner().invoke(_app, [*arguments, "--config", str(self.folder / "config.yaml")])
        if isinstance(done.exception, DriftmonError):
            return done.exception.exit_status, done.stdout, done.stderr + str(done.exception)
        if not isinstance(done.exception, SystemExit | None):
            raise done.exception
        return done.exit_code, done.stdout, done.stderr

    def ok(self, *arguments):
        code, out, err = self.cli(*arguments, "--json")
        assert code == 0, err
        return [json.loads(line) for line in out.splitlines()] if arguments[0] == "history" else json.loads(out)

    def assert_whole(self, current=True):
        """The pinned projections are the pinned model's, of all the raw vectors if `current`."""
        model = load(self.settings.store)
        raw = pq.read_table(self.folder / "corpus").sort_by("id")
        stored = pa.concat_tables(map(pq.read_table, model.projections["corpus"])).sort_by("id")
        if not current:
            raw = raw.filter(np.isin(raw["id"].to_pylist(), stored["id"].to_pylist()))
        assert stored["id"].to_pylist() == raw["id"].to_pylist()
        expected = model.transform(np.column_stack([raw[name].to_numpy() for name in model.features.names]))
        np.testing.assert_allclose(stored["projection"].to_pylist(), expected, atol=1e-4)
        return model
