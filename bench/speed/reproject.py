"""Re-projection of stored vectors, from 384 values to 128."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq

from bench.speed.backlog import fitted
from bench.speed.report import ROUNDS, print_table
from bench.speed.rows import VECTOR, Shape, table, values
from bench.speed.timing import HEAD, Timing, compared, time_driftmon, time_peer
from tests.services.postgres import Postgres
from tests.support.daemon import Project

WIDTH = 384
FILE_ROWS, FILES = 50_000, 10
DATABASE_ROWS = 100_000


def run(folder: Path, only: str) -> None:
    project = fitted(folder, Shape(WIDTH, "stored"))
    _write_corpus(folder / "corpus")
    cases = {"parquet": _parquet, "pgvector": _pgvector}
    rows = (case(project) for name, case in cases.items() if only in name)
    print_table("Re-projection, 384 to 128, beside scikit-learn", ["Target", "Rows", *HEAD], rows)
    if only in "memory":
        print_table("Re-projection: peak memory", ["Rows in Parquet", "Peak, MB"], _memory(project))


def _write_corpus(folder: Path) -> None:
    folder.mkdir()
    for i in range(FILES):
        ids = pa.array(np.arange(i * FILE_ROWS, (i + 1) * FILE_ROWS))
        pq.write_table(table(FILE_ROWS, WIDTH, 10 + i).add_column(0, "id", ids), folder / f"part-{i}.parquet")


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
    for output in folder.glob("*_out"):
        shutil.rmtree(output)
    return timing


def _parquet(project: Project) -> list[str]:
    ours = _sync(project, {"kind": "parquet", "input": "corpus"}, FILES * FILE_ROWS, ROUNDS)
    peer = time_peer(project.folder, "reproject", "parquet", "corpus")
    return ["Parquet", f"{FILES * FILE_ROWS:,}", *compared(ours, peer)]


def _pgvector(project: Project) -> list[str]:
    with _database() as dsn:
        target = {"kind": "pgvector", "dsn": dsn, "table": "documents", "index": "none"}
        ours = _sync(project, target, DATABASE_ROWS, ROUNDS)
        peer = time_peer(project.folder, "reproject", "pgvector", dsn)
    return ["pgvector, before indexing", f"{DATABASE_ROWS:,}", *compared(ours, peer)]


@contextmanager
def _database() -> Iterator[str]:
    server = Postgres()
    try:
        server.start()
        dsn = server.dsn(server.database())
        with psycopg.connect(dsn, autocommit=True) as connection:
            connection.execute(f"CREATE TABLE documents (id bigint PRIMARY KEY, {VECTOR} vector({WIDTH}))")
            with connection.cursor().copy("COPY documents FROM STDIN (FORMAT binary)") as copy:
                copy.set_types(["int8", "bytea"])
                for i, row in enumerate(values(DATABASE_ROWS, WIDTH, 3).astype(">f4")):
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
