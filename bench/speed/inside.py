"""`python -m bench.speed.inside ROUNDS ARGUMENT...` times a driftmon command. `{turn}` becomes the run's number."""

import contextlib
import sys
from pathlib import Path

import typer

from bench.speed.stopwatch import report
from monitor.cli.main import app

COMMAND_LINE = typer.main.get_command(app)


def command(turn: int) -> None:
    arguments = [argument.replace("{turn}", str(turn)) for argument in sys.argv[2:]]
    with Path("out.txt").open("w") as out, contextlib.redirect_stdout(out), contextlib.redirect_stderr(out):
        status = COMMAND_LINE(arguments, standalone_mode=False)
    if status:
        sys.exit(f"driftmon {' '.join(arguments)} gave {status}: {Path('out.txt').read_text()[-2000:]}")


if __name__ == "__main__":
    report(command, int(sys.argv[1]))
