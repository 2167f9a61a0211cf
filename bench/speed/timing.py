"""Times one job by driftmon and by a peer, each in a process of its own."""

import json
import subprocess
import sys
import time
from pathlib import Path
from subprocess import PIPE
from typing import NamedTuple

from bench.peers import BENCH, peers_environment, peers_python
from bench.speed.report import ROUNDS, times

HEAD = ["driftmon, s", "Peer, s", "Ratio", "By CPU time", "With start-up"]


class Timing(NamedTuple):
    wall: float  # seconds, once everything is imported
    cpu: float
    whole: float  # from the start of the process to the end of its first run
    peak: float  # megabytes, in the first run


def start_module(python: Path | str, folder: Path, module: str, *arguments: object) -> subprocess.Popen[str]:
    """One of this package's modules, with pipes for its input and output."""
    command = [python, "-m", f"bench.speed.{module}", *map(str, arguments)]
    environment = peers_environment() | {"PYTHONPATH": str(BENCH.parent)}
    return subprocess.Popen(command, cwd=folder, env=environment, stdin=PIPE, stdout=PIPE, text=True)


def _timed(python: Path | str, folder: Path, module: str, *arguments: object) -> Timing:
    began = time.monotonic()
    process = start_module(python, folder, module, *arguments)
    output = process.communicate()[0]
    if process.returncode:
        raise RuntimeError(f"{module} ended with status {process.returncode}")
    found = json.loads(output)
    return Timing(found["wall"], found["cpu"], found["first_done"] - began, found["peak"])


def time_driftmon(folder: Path, *arguments: object, rounds: int = ROUNDS) -> Timing:
    return _timed(sys.executable, folder, "inside", rounds, *arguments)


def time_peer(folder: Path, module: str, *arguments: object, python: str | None = None) -> Timing:
    return _timed(python or peers_python(), folder, f"peers.{module}", ROUNDS, *arguments)


def compared(ours: Timing, peer: Timing) -> list[str]:
    ratios = [f"{peer.cpu / ours.cpu:.1f}x", f"{peer.whole / ours.whole:.1f}x"]
    return [f"{ours.wall:.3f}", f"{peer.wall:.3f}", times(peer.wall / ours.wall), *ratios]
