"""How soon a write to a pgvector table shows in its projections, and the CPU that following it costs.

Run it on Linux, with nothing else running: python -m bench.speed.freshness
"""

import argparse
import itertools
import random
import resource
import shutil
import signal
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import psycopg

import monitor
from bench.speed.backlog import fitted
from bench.speed.report import print_table
from bench.speed.rows import VECTOR, Shape, values
from tests.services.postgres import Postgres
from tests.services.tools import eventually

WIDTH, WRITES_A_SECOND, LOADED_AT_ONCE = 384, 100, 50_000
POLL_SECONDS = 0.25
WRITES = {
    "insert": f"INSERT INTO documents ({VECTOR}, id) VALUES (%s, %s)",
    "update": f"UPDATE documents SET {VECTOR} = %s WHERE id = %s",
    "delete": "DELETE FROM documents WHERE %s::text IS NOT NULL AND id = %s",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.speed.freshness", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--index", choices=("hnsw", "none"), default="hnsw")
    parser.add_argument("--seconds", type=float, default=60, help="Of writing; it is idle for half as long.")
    parser.add_argument("--wait-for", type=Path, metavar="FILE", help="Set up, then measure once this file exists.")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server is stopped
    with tempfile.TemporaryDirectory(prefix="driftmon-bench-") as folder, _database(arguments.rows) as (server, dsn):
        project = fitted(Path(folder), Shape(WIDTH, "stored"))
        target = {"name": "search", "kind": "pgvector", "dsn": dsn, "table": "documents", "index": arguments.index}
        project.configure(reproject=[target])
        began = time.monotonic()
        project.run("sync", "--wait", timeout=None)
        _run(dsn, "VACUUM ANALYZE", "CHECKPOINT")
        print(f"The first build took {time.monotonic() - began:.0f} s.", flush=True)
        while arguments.wait_for and not arguments.wait_for.exists():
            time.sleep(1)
        _measure(project, server, dsn, arguments)


def _measure(project, server: Postgres, dsn: str, arguments: argparse.Namespace) -> None:
    model, database = monitor.load(project.store), psutil.Process(server.process.pid)
    with project.worker() as service, psycopg.connect(dsn, autocommit=True) as probe:
        worker = psutil.Process(service.process.pid)
        eventually((project.store / "notes" / "recall.json").exists, 600, "the worker's first maintenance")
        time.sleep(10)
        with _cost(worker, database) as idle:
            time.sleep(arguments.seconds / 2)
        with ThreadPoolExecutor(1) as pool, psycopg.connect(dsn, autocommit=True) as writer:
            pending, delays, done = {}, defaultdict(list), threading.Event()
            watching = pool.submit(_watch, probe, model, pending, delays, done)
            with _cost(worker, database, writer, probe) as busy:
                count = _write(writer, model, arguments, pending)
            done.set()
            watching.result()
        memory = worker.memory_info().rss / 1e6
    with _cost(database) as whole:
        began, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
        project.run("sync", "--wait", timeout=None)
        took, after = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    title = f"{arguments.rows:,} rows of {WIDTH} values, k = {model.k}, index: {arguments.index}"
    print_table(
        f"Delay at {count / arguments.seconds:.0f} writes a second; {title}",
        ["Write", "Count", "Median, s", "99th percentile, s", "Longest, s"],
        ([kind, str(len(d)), *(f"{x:.1f}" for x in np.percentile(d, [50, 99, 100]))] for kind, d in delays.items()),
    )
    shares = ([name, *(f"{share:.1%}" for share in cost)] for name, cost in (("Idle", idle), ("Busy", busy)))
    print_table("CPU, as a share of one core", ["Table", "Worker", "Database"], shares)
    runner = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"\nThe worker held {memory:.0f} MB. A full sync with nothing to change took {took:.1f} s,")
    print(f"and {whole[0] * took:.1f} CPU-s in the database and {runner:.1f} in the runner.")


def _write(writer: psycopg.Connection, model: monitor.Model, arguments: argparse.Namespace, pending: dict) -> int:
    """Inserts, updates and deletes in turn, each in its own transaction, on rows from all over the table."""
    total, began = int(arguments.seconds * WRITES_A_SECOND), time.monotonic()
    rows, old = values(total, WIDTH, 1), random.Random(0).sample(range(arguments.rows), total)
    leading = model.transform(rows)[:, 0]
    for i, kind in zip(range(total), itertools.cycle(WRITES)):
        time.sleep(max(began + i / WRITES_A_SECOND - time.monotonic(), 0))
        if time.monotonic() - began > arguments.seconds:
            return i
        key = arguments.rows + i if kind == "insert" else old[i]
        writer.execute(WRITES[kind], [str(rows[i].tolist()), key])
        pending[key] = kind, None if kind == "delete" else leading[i], time.monotonic()
    return total


def _watch(probe: psycopg.Connection, model: monitor.Model, pending: dict, delays: dict, done: threading.Event) -> None:
    """Times every write, from its commit until the pinned table shows its result."""
    query = f"SELECT id, (projection::real[])[1] FROM {model.projections['search']} WHERE id = ANY(%s)"
    while pending or not done.is_set():
        keys = list(pending)
        found, now = dict(probe.execute(query, [keys]).fetchall()), time.monotonic()
        for key in keys:
            kind, wanted, written = pending[key]
            if key not in found if wanted is None else abs(found.get(key, np.inf) - wanted) < 1e-4:
                delays[kind].append(now - pending.pop(key)[2])
            elif now - written > 300:
                raise RuntimeError(f"the {kind} of row {key} has not shown after five minutes")
        time.sleep(POLL_SECONDS)


@contextmanager
def _cost(*parts: psutil.Process | psycopg.Connection) -> Iterator[list[float]]:
    """Each process's share of a core, with its children's, less that of the connections' server processes."""
    ours = {part.info.backend_pid for part in parts if isinstance(part, psycopg.Connection)}
    processes = [part for part in parts if isinstance(part, psutil.Process)]

    def seconds(process: psutil.Process) -> float:
        total = sum(process.cpu_times()[:4])
        for child in process.children():
            with suppress(psutil.NoSuchProcess):
                total += 0 if child.pid in ours else sum(child.cpu_times()[:2])
        return total

    shares, before, began = [], list(map(seconds, processes)), time.monotonic()
    yield shares
    shares += [
        (seconds(each) - used) / (time.monotonic() - began) for each, used in zip(processes, before, strict=True)
    ]


@contextmanager
def _database(rows: int) -> Iterator[tuple[Postgres, str]]:
    server = Postgres()
    with (server.folder / "data" / "postgresql.conf").open("a") as settings:
        settings.write("shared_buffers = 4GB\nmaintenance_work_mem = 2GB\nmax_wal_size = 8GB\n")
    try:
        server.start()
        dsn = server.dsn(server.database())
        _load(dsn, rows)
        yield server, dsn
    finally:
        server.stop()
        shutil.rmtree(server.folder)


def _load(dsn: str, rows: int) -> None:
    _run(dsn, f"CREATE TABLE documents (id bigint PRIMARY KEY, {VECTOR} vector({WIDTH}))")
    with (
        psycopg.connect(dsn) as connection,
        connection.cursor().copy("COPY documents FROM STDIN (FORMAT binary)") as copy,
    ):
        copy.set_types(["int8", "bytea"])
        for start in range(0, rows, LOADED_AT_ONCE):
            for i, row in enumerate(values(min(LOADED_AT_ONCE, rows - start), WIDTH, 10 + start).astype(">f4"), start):
                copy.write_row((i, (WIDTH << 16).to_bytes(4) + row.tobytes()))


def _run(dsn: str, *statements: str) -> None:
    with psycopg.connect(dsn, autocommit=True) as connection:
        for statement in statements:
            connection.execute(statement)


if __name__ == "__main__":
    main()
