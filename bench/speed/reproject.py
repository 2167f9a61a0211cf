"""Re-projection of stored vectors, from 384 values to 128."""

import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import write_deltalake

from bench.speed.backlog import fitted
from bench.speed.report import ROUNDS, print_table
from bench.speed.rows import VECTOR, Shape, table, values
from bench.speed.timing import HEAD, Timing, compared, time_driftmon, time_peer
from tests.services.postgres import Postgres
from tests.support.daemon import Project

WIDTH = 384
FILE_ROWS, FILES = 50_000, 10
DELTA_FILES = 4
DATABASE_ROWS = 100_000


def run(folder: Path, only: str) -> None:
    project = fitted(folder, Shape(WIDTH, "stored"))
    _write_corpus(folder / "corpus")
    cases = {"parquet": _parquet, "delta": _delta, "faiss": _faiss, "pgvector": _pgvector}
    rows = (case(project) for name, case in cases.items() if only in name)
    print_table("Re-projection, 384 to 128, beside scikit-learn", ["Target", "Rows", *HEAD], rows)
    if only in "memory":
        print_table("Re-projection: peak memory", ["Rows in Parquet", "Peak, MB"], _memory(project))


def documents(first: int, count: int, seed: int) -> pa.Table:
    return table(count, WIDTH, seed).add_column(0, "id", pa.array(np.arange(first, first + count)))


def _write_corpus(folder: Path) -> None:
    folder.mkdir()
    for i in range(FILES):
        pq.write_table(documents(i * FILE_ROWS, FILE_ROWS, 10 + i), folder / f"part-{i}.parquet")


def _sync(project: Project, target: dict[str, Any], rows: int, rounds: int) -> Timing:
    """Each run has its own copy of a store that has a model and no projection yet."""
    folder, name = project.folder, f"run{uuid.uuid4().hex[:8]}"
    for turn in range(rounds + 1):
        own = {"name": "corpus", "output": f"{name}_{turn}_out"}
        project.configure(store=f"{name}_{turn}", reproject=[target | own])
        shutil.copy(folder / "config.yaml", folder / f"{turn}.yaml")
        shutil.copytree(project.store, folder / f"{name}_{turn}")
    timing = time_driftmon(folder, "sync", "--wait", "--config", "{turn}.yaml", rounds=rounds)
    if (done := project.json("status")["targets"]["corpus"]["rows"]) != rows:
        raise RuntimeError(f"{done:,} of {rows:,} rows were projected")
    _remove_outputs(folder)
    return timing


def _peer(project: Project, job: str, place: str, python: str | None = None) -> Timing:
    timing = time_peer(project.folder, "reproject", job, place, python=python)
    _remove_outputs(project.folder)
    return timing


def _remove_outputs(folder: Path) -> None:
    for output in folder.glob("*_out"):
        shutil.rmtree(output)


def _parquet(project: Project) -> list[str]:
    ours = _sync(project, {"kind": "parquet", "input": "corpus"}, FILES * FILE_ROWS, ROUNDS)
    return ["Parquet", f"{FILES * FILE_ROWS:,}", *compared(ours, _peer(project, "parquet", "corpus"))]


def _delta(project: Project) -> list[str]:
    """This peer and the next run in driftmon's own environment, which has their libraries."""
    for file in sorted((project.folder / "corpus").iterdir())[:DELTA_FILES]:
        write_deltalake(project.folder / "delta", pq.read_table(file), mode="append")
    ours = _sync(project, {"kind": "parquet", "input": "delta"}, DELTA_FILES * FILE_ROWS, ROUNDS)
    peer = _peer(project, "delta", "delta", sys.executable)
    return ["Parquet, from a Delta table", f"{DELTA_FILES * FILE_ROWS:,}", *compared(ours, peer)]


def _faiss(project: Project) -> list[str]:
    ours = _sync(project, {"kind": "faiss", "input": "corpus"}, FILES * FILE_ROWS, ROUNDS)
    peer = _peer(project, "faiss", "corpus", sys.executable)
    return ["Faiss, flat", f"{FILES * FILE_ROWS:,}", *compared(ours, peer)]


def _pgvector(project: Project) -> list[str]:
    with database(DATABASE_ROWS) as dsn:
        target = {"kind": "pgvector", "dsn": dsn, "table": "documents", "index": "none"}
        ours = _sync(project, target, DATABASE_ROWS, ROUNDS)
        peer = _peer(project, "pgvector", dsn)
    return ["pgvector, before indexing", f"{DATABASE_ROWS:,}", *compared(ours, peer)]


@contextmanager
def database(rows: int) -> Iterator[str]:
    server = Postgres()
    try:
        server.start()
        dsn = server.dsn(server.database())
        with psycopg.connect(dsn, autocommit=True) as connection:
            connection.execute(f"CREATE TABLE documents (id bigint PRIMARY KEY, {VECTOR} vector({WIDTH}))")
            with connection.cursor().copy("COPY documents FROM STDIN (FORMAT binary)") as copy:
                copy.set_types(["int8", "bytea"])
                for i, row in enumerate(values(rows, WIDTH, 3).astype(">f4")):
                    copy.write_row((i, (WIDTH << 16).to_bytes(4) + row.tobytes()))
            connection.execute("VACUUM ANALYZE documents")
            connection.execute("CHECKPOINT")
        yield dsn
    finally:
        server.stop()
        shutil.rmtree(server.folder)


def _memory(project: Project) -> Iterator[list[str]]:
    """The larger corpus is hard links to the same files, which spares the disk."""
    for copies in (1, 10):
        folder, rows = project.folder / f"linked{copies}", copies * FILES * FILE_ROWS
        folder.mkdir()
        for i, file in enumerate(sorted((project.folder / "corpus").iterdir()) * copies):
            (folder / f"{i}.parquet").hardlink_to(file)
        peak = _sync(project, {"kind": "parquet", "input": folder.name}, rows, 0).peak
        yield [f"{rows:,}", f"{peak:.0f}"]
