"""Runs shards on local threads, or on a Dask cluster."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from itertools import islice

from monitor.errors import DriftmonError, Unavailable
from monitor.model.artefact import dumps, loads
from monitor.model.model import Model
from monitor.pca.threads import threads
from monitor.targets.base import Fence
from monitor.targets.parquet.shard import Receipt, Task, run_shard

_FEWEST_SHARDS, _MOST_SHARDS = 2, 3  # at once, by default: the host's cores say nothing of a container's memory
_IN_FLIGHT = 1024
_POLL_SECONDS = 0.2
_CONNECT_SECONDS = 10
_NO_WORKER_SECONDS = 120

Submit = Callable[[Task], Future[Receipt]]


class Meter:
    """Counts rows for the fence. Threads add to it; only the runner's own thread reports."""

    def __init__(self, fence: Fence, done: int, total: int) -> None:
        self._fence, self._done, self._total = fence, done, total
        self._lock = threading.Lock()

    def add(self, rows: int) -> None:
        with self._lock:
            self._done += rows

    def report(self) -> None:
        self._fence.progress(min(self._done, self._total), self._total)
        self._fence.check()


def local_threads(count: int | None) -> AbstractContextManager[ThreadPoolExecutor]:
    """One for each shard at a time. Even one core has two, to keep it busy while a file is synced or uploaded."""
    return threads(count or min(max(os.cpu_count() or 1, _FEWEST_SHARDS), _MOST_SHARDS))


def run_on_threads(tasks: Sequence[Task], model: Model, meter: Meter, count: int | None) -> dict[str, Receipt]:
    stop = threading.Event()

    def tick(rows: int) -> None:
        meter.add(rows)
        if stop.is_set():
            raise CancelledError

    with local_threads(count) as pool:
        try:
            finished = _drain(tasks, lambda task: pool.submit(run_shard, task, model, tick), meter.report)
            return {task.shard.id: receipt for task, receipt in finished}
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)


def run_on_dask(tasks: Sequence[Task], model: Model, meter: Meter, address: str) -> dict[str, Receipt]:
    receipts = {}
    with _cluster(address, model) as (submit, check_workers):

        def poll() -> None:
            meter.report()
            check_workers()

        for task, receipt in _drain(tasks, submit, poll):
            receipts[task.shard.id] = receipt
            meter.add(task.shard.size)
    return receipts


def _drain(tasks: Sequence[Task], submit: Submit, poll: Callable[[], None]) -> Iterator[tuple[Task, Receipt]]:
    waiting = iter(tasks)
    running: dict[Future[Receipt], Task] = {}
    while running := running | {submit(task): task for task in islice(waiting, _IN_FLIGHT - len(running))}:
        for future in wait(running, _POLL_SECONDS, FIRST_COMPLETED).done:
            yield running.pop(future), future.result()
        poll()


@contextmanager
def _cluster(address: str, model: Model) -> Iterator[tuple[Submit, Callable[[], None]]]:
    from distributed import Client, KilledWorker

    staffed_at = time.monotonic()

    def check_workers() -> None:
        nonlocal staffed_at
        if client.status != "running":
            raise Unavailable(f"lost the Dask scheduler at {address}")
        if client.nthreads():
            staffed_at = time.monotonic()
        elif time.monotonic() - staffed_at > _NO_WORKER_SECONDS:
            raise Unavailable(f"the Dask scheduler at {address} has had no worker for {_NO_WORKER_SECONDS} s")

    try:
        with Client(address, timeout=_CONNECT_SECONDS, set_as_default=False) as client:  # type: ignore[no-untyped-call]
            # A task rather than scattered data, so that the scheduler can make it again when its worker dies.
            shared = client.submit(_load_model, dumps(model), model.version)
            executor = client.get_executor(pure=False)
            yield lambda task: executor.submit(run_shard, task, shared), check_workers
    except (OSError, CancelledError) as error:
        raise Unavailable(f"cannot use the Dask scheduler at {address}: {error}") from None
    except KilledWorker:
        raise DriftmonError(f"a shard ended each worker of {address} that ran it; check their memory") from None


def _load_model(artefact: bytes, version: str | None) -> Model:
    return replace(loads(artefact), version=version)
