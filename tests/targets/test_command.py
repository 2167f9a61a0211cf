import json
import os
import subprocess
import sys

import numpy as np
import psutil
import pytest

from monitor.errors import DriftmonError, InputError
from monitor.model.artefact import dumps
from tests.services.tools import ROOT, eventually
from tests.support.targets import Interrupted, Place, fence, interrupt, model, vectors

# Ignores the polite signal in a grandchild, writes down both process ids, and never ends.
LINGERING = """
import os, pathlib, signal, time
if (child := os.fork()) == 0:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    pathlib.Path("staged").write_text(f"{os.getpid()} {os.getppid()}")
    os.rename("staged", "pids")
time.sleep(600)
"""


def command(folder, code, *arguments, **settings):
    words = [sys.executable, "-c", code, *arguments]
    return Place(folder, {"kind": "command", "command": words, "directory": str(folder), **settings}).target()


def assert_ended(folder):
    pids = list(map(int, (folder / "pids").read_text().split()))

    def ended():
        return all(not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie" for pid in pids)

    eventually(ended, ignoring=(psutil.NoSuchProcess,))


def test_the_program_gets_the_artefact_and_its_arguments_as_written(tmp_path):
    code = """import json, os, shutil, sys
shutil.copy(sys.argv[1], "artefact")
seen = [sys.argv[2:], os.environ["DRIFTMON_MODEL"] == sys.argv[1], os.environ["DRIFTMON_EPOCH"]]
json.dump(seen, open("seen", "w"))"""
    plain = ["a b; touch made", "$HOME", "*", '{"k": 1}']
    generation = command(tmp_path, code, "{model}", "index-{version}", 5, *plain).sync(
        model("v3"), None, fence(epoch=8)
    )
    assert (generation.version, generation.location) == ("v3", None)
    assert (tmp_path / "artefact").read_bytes() == dumps(model("v3"))
    assert json.loads((tmp_path / "seen").read_text()) == [["index-v3", "5", *plain], True, "8"]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("print('said'); exit(3)", "exited with status 3"),
        ("import os; print('said', flush=True); os.abort()", "signal 6"),
    ],
)
def test_a_failure_is_reported_and_output_goes_to_the_log(tmp_path, capfd, code, message):
    with pytest.raises(DriftmonError, match=message):
        command(tmp_path, code).sync(model(), None, fence())
    assert capfd.readouterr() == ("", "said\n")


def test_the_time_limit_ends_the_whole_group(tmp_path):
    with pytest.raises(DriftmonError, match="time limit of 3 s"):
        command(tmp_path, LINGERING, timeout="3s").sync(model(), None, fence())
    assert_ended(tmp_path)


def test_a_cancelled_job_ends_the_whole_group(tmp_path):
    with pytest.raises(Interrupted):
        command(tmp_path, LINGERING).sync(
            model(), None, fence(check=lambda: (tmp_path / "pids").exists() and interrupt())
        )
    assert_ended(tmp_path)


def test_the_program_does_not_outlive_a_killed_runner(tmp_path):
    code = """import pathlib, sys
from tests.targets.test_command import *
command(pathlib.Path(sys.argv[1]), LINGERING).sync(model(), None, fence())"""
    with subprocess.Popen(
        [sys.executable, "-c", code, tmp_path], cwd=ROOT, env=os.environ | {"TMPDIR": str(tmp_path)}
    ) as runner:
        try:
            eventually((tmp_path / "pids").exists)
        finally:
            runner.kill()
    assert_ended(tmp_path)


@pytest.mark.parametrize(
    ("words", "message"),
    [("python reindex.py", "a list such as"), ([], "must list a program"), (["python reindex.py"], "no shell is used")],
)
def test_a_shell_line_is_refused(tmp_path, words, message):
    with pytest.raises(InputError, match=message):
        Place(tmp_path, {"kind": "command", "command": words}).target().check(None, None)


@pytest.mark.parametrize("count", [1, 150, 5000])
def test_a_sample_is_the_same_however_its_rows_are_divided_among_files(tmp_path, count):
    rows = vectors(2000)
    (tmp_path / "raw").mkdir()
    for i, part in enumerate(np.split(rows, 20)):
        np.save(tmp_path / "raw" / f"{i}.npy", part)
    drawn = command(tmp_path, "", sample="raw").sample(model().features, count)
    np.testing.assert_array_equal(drawn, rows[np.argsort(np.random.default_rng(0).random(2000))[:count]])
