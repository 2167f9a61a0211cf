"""Installing and running the real programs that tests need. They are kept in `.tools/`."""

import contextlib
import fcntl
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools"


def unavailable(why):
    """Skip the test, or fail it in CI, where everything must run."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(why)


def run_installer(*command):
    if not shutil.which(command[0]):
        unavailable(f"{command[0]} is not on PATH, and is needed for: {' '.join(map(str, command))}")
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    if done.returncode:
        unavailable(f"{' '.join(map(str, command))} failed: {(done.stdout + done.stderr)[-800:]}")


def installed(name, install):
    """The folder `.tools/<name>`, which `install(folder)` fills once, however many test processes ask."""
    folder = TOOLS / name
    TOOLS.mkdir(exist_ok=True)
    with (TOOLS / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".installed").exists():
            shutil.rmtree(folder, ignore_errors=True)
            install(folder)
            (folder / ".installed").touch()
    return folder


def conda_bin(name, *packages):
    """The `bin` folder of an environment that holds these conda-forge packages."""

    def install(folder):
        run_installer("micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", *packages)

    return installed(name, install) / "bin"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(condition, seconds=60, what=None, ignoring=()):
    """The first true result of `condition()`. `what` is text, or a function that gives it, for the failure."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(*ignoring):
            if result := condition():
                return result
        time.sleep(0.1)
    raise AssertionError(f"not within {seconds} s: {what() if callable(what) else what or condition}")
