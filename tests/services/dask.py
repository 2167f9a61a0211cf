"""A real Dask scheduler and its workers, each a process on loopback: `python -m tests.services.dask ROLE ADDRESS`."""

import asyncio
import itertools
import os
import signal
import subprocess
import sys

from tests.services.tools import ROOT, free_port

_QUIET = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}


class Cluster:
    def __init__(self):
        self.address = f"tcp://127.0.0.1:{free_port()}"
        self._processes = []

    def __enter__(self):
        self.scheduler = self.start("scheduler")
        self.scheduler.stdout.readline()
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.kill()
            process.communicate()

    def start(self, role):
        """`scheduler`, `worker`, or `doomed`: a worker that is killed in the middle of its third batch."""
        command = [sys.executable, "-m", "tests.services.dask", role, self.address]
        self._processes.append(subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE))
        return self._processes[-1]


def die_at_batch(number):
    """Make this process kill itself when it is about to project that batch."""
    from monitor.model.model import Model

    transform, calls = Model.transform, itertools.count(1)

    def fatal(self, rows):
        if next(calls) == number:
            os.kill(os.getpid(), signal.SIGKILL)
        return transform(self, rows)

    Model.transform = fatal


async def _serve(role, address):
    from distributed import Scheduler, Worker
    from distributed.comm.inproc import global_manager

    global_manager._ip = "127.0.0.1"  # or it asks for the route to a public address
    if role == "doomed":
        die_at_batch(3)
    port = int(address.rpartition(":")[2])
    async with Scheduler(port=port, **_QUIET) if role == "scheduler" else Worker(address, nthreads=1, **_QUIET) as node:
        print("ready", flush=True)
        await node.finished()


if __name__ == "__main__":
    asyncio.run(_serve(*sys.argv[1:]))
