"""The environment that the tools we compare against run in, apart from driftmon's own."""

import os
import subprocess
import sys
from pathlib import Path

BENCH = Path(__file__).resolve().parent
REQUIREMENTS = BENCH / "requirements.txt"
HOME = BENCH.parent / ".tools" / "bench-peers"


def peers_python() -> Path:
    """The environment's interpreter. The environment is built on first use, and again when the requirements change."""
    python, stamp, wanted = HOME / "bin" / "python", HOME / ".installed", REQUIREMENTS.read_text()
    if not (stamp.exists() and stamp.read_text() == wanted):
        print(f"installing the peers into {HOME}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", HOME], check=True)
        subprocess.run(
            [python, "-m", "pip", "install", "-q", "--disable-pip-version-check", "-r", REQUIREMENTS], check=True
        )
        stamp.write_text(wanted)
    return python


def peers_environment() -> dict[str, str]:
    """NannyML sends usage events unless this is set."""
    return {**os.environ, "NML_DISABLE_USAGE_LOGGING": "1"}


def run_peer(script: str, *arguments: str | Path) -> str:
    """The standard output of a script in this folder, run in the peers' environment."""
    command = [peers_python(), BENCH / script, *arguments]
    return subprocess.run(command, env=peers_environment(), check=True, stdout=subprocess.PIPE, text=True).stdout
