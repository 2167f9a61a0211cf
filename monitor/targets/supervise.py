"""A script that runs a program, and ends its whole process group at a time limit or when standard input closes.

It is a process of its own so that the limit holds while the runner is frozen, and the program does not outlive a runner
that is killed. Usage: supervise.py SECONDS PROGRAM [ARGUMENT ...]. On failure it prints the cause and exits with 1.
"""

import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress

_POLL_SECONDS = 0.05
_GRACE_SECONDS = 5


def supervise(seconds: float, command: list[str]) -> str:
    deadline = time.monotonic() + seconds
    try:
        program = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sys.stderr, start_new_session=True)
    except OSError as error:
        return f"could not be started: {error.strerror}"
    try:
        while (status := program.poll()) is None:
            if time.monotonic() > deadline:
                return f"was stopped at its time limit of {seconds:g} s"
            if select.select([sys.stdin], [], [], _POLL_SECONDS)[0]:
                return ""  # nobody is left to read a cause
    finally:
        _end_group(program)
    if status < 0:
        return f"was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}" if status else ""


def _end_group(program: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError):
        os.killpg(program.pid, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            program.wait(_GRACE_SECONDS)
        os.killpg(program.pid, signal.SIGKILL)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    if failure := supervise(float(sys.argv[1]), sys.argv[2:]):
        print(failure)
        sys.exit(1)
