"""What an application sees while the real runner promotes, rolls back, fails and is killed."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from subprocess import PIPE

import numpy as np
import pytest

import monitor
from monitor.errors import Refused
from monitor.jobs.adopt import add_model
from monitor.jobs.runner import work
from monitor.store.store import Store
from tests.services.tools import ROOT, eventually
from tests.support.targets import ParquetPlace, assert_projects, load_config, model, open_place, vectors


def adopt(config, new):
    return add_model(Store(config.store), config, new, promote=True, reason="a test")


def driftmon(folder, *words):
    subprocess.run([sys.executable, "-c", "from monitor.cli.main import main; main()", *words], cwd=folder, check=True)


@pytest.mark.parametrize("kind", ["parquet", "pgvector", "faiss"])
def test_a_reader_never_pairs_a_model_with_another_versions_vectors(request, tmp_path, kind):
    place = open_place(kind, request, tmp_path)
    place.add(vectors(300))
    config = place.config()
    adopt(config, model("v1"))
    seen, done = [], threading.Event()

    def read():
        while not done.is_set():
            pinned = monitor.load(config.store)
            found = place.read(pinned.projections["corpus"])
            assert len(found) in (300, 350)
            assert_projects(found, pinned, {name: place.raw[name] for name, _ in found})
            if seen[-1:] != [(pinned.version, len(found))]:
                seen.append((pinned.version, len(found)))

    with ThreadPoolExecutor(1) as pool:
        reader = pool.submit(read)
        try:
            eventually(lambda: seen or reader.done())
            place.add(vectors(50, seed=1))
            adopt(config, model("v2"))
            eventually(lambda: len(seen) == 2 or reader.done())
            driftmon(tmp_path, "rollback")
            eventually(lambda: len(seen) == 3 or reader.done())
        finally:
            done.set()
    reader.result()
    assert seen == [("v1", 300), ("v2", 350), ("v1", 350)]
    if kind == "pgvector":
        assert place.run("SELECT DISTINCT model_version FROM items_projected") == [("v1",)]


def test_if_one_target_fails_the_pin_stays_and_a_command_runs_once_for_a_promotion(tmp_path):
    place = ParquetPlace(tmp_path, tmp_path)
    place.add(vectors(100))
    code = "import sys; print(sys.argv[1], file=open('runs', 'a')); exit(sys.argv[1] == 'v2')"
    command = {
        "name": "index",
        "kind": "command",
        "command": [sys.executable, "-c", code, "{version}"],
        "directory": ".",
    }
    config = load_config(tmp_path, place.settings, command)
    adopt(config, model("v1"))
    with pytest.raises(Refused, match="exited with status 1"):
        adopt(config, model("v2"))
    place.add(vectors(10, seed=1))
    eager = load_config(tmp_path, place.settings, command, refit={"sync_every": "1s"})
    eventually(lambda: work(eager, threading.Event()) or len(monitor.load(config.store).projections["corpus"]) == 2)
    pinned = monitor.load(config.store)
    assert pinned.version == "v1"
    assert_projects(place.read(pinned.projections["corpus"]), pinned, place.raw)
    assert (tmp_path / "runs").read_text().split() == ["v1", "v2"]


FORKING = """import os, sys, time, monitor
pinned = monitor.follow(sys.argv[1], every=0.05)
for _ in range(2):  # a child, and then a child of that
    pinned.model
    if child := os.fork():
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
print(flush=True)
input()
print(pinned.model.version, flush=True)
while pinned.model.version != "v3":
    time.sleep(0.02)
print(pinned.model.version, monitor.load(sys.argv[1]).version, pinned.error)
pinned.close()"""


@pytest.mark.parametrize("kind", ["folder", "s3"])
def test_a_forked_reader_goes_on_following(request, tmp_path, kind):
    config = load_config(tmp_path, store=request.getfixturevalue("s3").bucket() if kind == "s3" else "state")
    adopt(config, model("v1"))
    command = [sys.executable, "-c", FORKING, config.store]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True, start_new_session=True) as server:
        try:
            server.stdout.readline()
            adopt(config, model("v2"))
            print(file=server.stdin, flush=True)
            assert server.stdout.readline() == "v2\n", "the very first request gets the present pin"
            adopt(config, model("v3"))
            assert (server.communicate(timeout=30)[0], server.returncode) == ("v3 v3 None\n", 0)
        finally:
            if server.poll() is None:
                os.killpg(server.pid, signal.SIGKILL)


def axis_model(axis):
    reference = np.random.default_rng(0).normal(size=(500, 2))
    return monitor.from_arrays([0, 0], [axis], reference)


@pytest.mark.parametrize("kind", ["parquet", "faiss"])
def test_a_killed_job_resumes_and_projects_from_the_raw_vectors(request, tmp_path, kind):
    """(3, 4) is 3 on the old axis. Only the raw vector can give 4 on the new one: the old projection would give 0."""
    place = open_place(kind, request, tmp_path)
    place.add([(3, 4)] * 600)
    place.sections["refit"] = {"lease": "1s"}
    config = place.config(**{"threads": 1} if kind == "parquet" else {})
    adopt(config, axis_model([1, 0]))

    def pinned():
        now = monitor.load(config.store)
        return now.version, [round(value, 4) for _, (value,) in place.read(now.projections["corpus"])]

    code = """from monitor.config.load import ConfigFile
from tests.services.dask import die_at_batch
from tests.targets.test_readers import *
new = axis_model([0, 1])
die_at_batch(4)
adopt(ConfigFile.find(ROOT / sys.argv[1], None, ()).load(), new)"""
    assert (
        subprocess.run([sys.executable, "-c", code, tmp_path / "config.yaml"], cwd=ROOT).returncode == -signal.SIGKILL
    )
    midway = place.written()
    assert sum(info.key.startswith("v2/day=") for info in midway) == (3 if kind == "parquet" else 0)
    assert pinned() == ("v1", [3] * 600)
    eventually(lambda: work(config, threading.Event()) or pinned()[0] == "v2")
    assert pinned() == ("v2", [4] * 600)
    assert {info for info in midway if info.key.startswith("v2/day=")} < set(place.written())
