"""What a runner asks of each kind of target, on a usual input and on one ten times as large."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import psycopg
import pyarrow.parquet as pq
from deltalake import write_deltalake

import monitor
from bench.speed.backlog import fitted
from bench.speed.report import print_table
from bench.speed.reproject import WIDTH, database, documents
from bench.speed.rows import VECTOR, Shape
from monitor.model.model import Model
from monitor.targets.base import Target
from monitor.targets.registry import open_targets
from tests.support.targets import fence, load_config

ROWS = 10_000

# The work, its input, and its seconds.
Timings = Iterator[tuple[str, str, float]]


def run(folder: Path, only: str) -> None:
    model = monitor.load(fitted(folder, Shape(WIDTH, "stored")).store)
    cases = {"faiss": _faiss, "delta": _delta, "command": _command, "pgvector": _pgvector}

    def timings(name: str, scale: int, turn: str) -> list[tuple[str, str, float]]:
        (place := folder / name / turn / "raw").mkdir(parents=True)
        return list(cases[name](place.parent, model, scale))

    def rows() -> Iterator[list[str]]:
        for name in filter(lambda name: only in name, cases):
            timings(name, 1, "imports")
            for (work, given, usual), large in zip(timings(name, 1, "usual"), timings(name, 10, "large"), strict=True):
                yield [work, given, f"{usual:.3f}", f"{large[2]:.3f}"]

    print_table("Targets, without start-up", ["Work", "Usual input", "Seconds", "At ten times that"], rows())


def _target(folder: Path, **settings: Any) -> Target:
    return open_targets(load_config(folder, {"name": "corpus", **settings}))[0]


def _timed(work: Callable[..., Any], *arguments: object) -> tuple[Any, float]:
    began = time.monotonic()
    return work(*arguments), time.monotonic() - began


def _growing(target: Target, model: Model, kind: str, given: str, grow: Callable[[], None]) -> Timings:
    first, seconds = _timed(target.sync, model, None, fence(1))
    yield f"{kind}: first build", given, seconds
    yield f"{kind}: a look for changes", given, _timed(target.behind, first)[1]
    grow()
    second, seconds = _timed(target.sync, model, first, fence(2))
    if second.rows <= first.rows:
        raise RuntimeError(f"{kind} did not catch up")
    yield f"{kind}: catch-up with a new file", given, seconds


def _faiss(folder: Path, model: Model, scale: int) -> Timings:
    for factory, count in (("Flat", ROWS), ("HNSW32", ROWS // 4)):
        raw = folder / "raw" / factory
        raw.mkdir()
        pq.write_table(documents(0, count * scale, 1), raw / "old.parquet")
        target = _target(folder, kind="faiss", input=str(raw), output=factory, factory=factory)

        def grow(raw: Path = raw) -> None:
            pq.write_table(documents(ROWS * scale, 100, 2), raw / "new.parquet")

        yield from _growing(target, model, f"Faiss, {factory}", f"{count:,} rows", grow)


def _delta(folder: Path, model: Model, scale: int) -> Timings:
    rows = documents(0, 100 * (20 * scale + 1), 1)

    def commit(number: int) -> None:
        write_deltalake(folder / "raw", rows.slice(100 * number, 100), mode="append")

    for number in range(20 * scale):
        commit(number)
    target = _target(folder, kind="parquet", input="raw", output="out")
    yield from _growing(target, model, "Delta input", "20 commits of 100 rows", lambda: commit(20 * scale))


def _command(folder: Path, model: Model, scale: int) -> Timings:
    pq.write_table(documents(0, ROWS * scale, 1), folder / "raw" / "sample.parquet")
    target, given = _target(folder, kind="command", command=["true"], sample="raw"), f"a `sample` of {ROWS:,} rows"
    first = target.sync(model, None, fence(1))
    yield "Command: catch-up, beyond the program's own time", given, _timed(target.sync, model, first, fence(2))[1]
    yield "Command: drawing half of it for a refit", given, _timed(target.sample, model.features, ROWS * scale // 2)[1]


def _pgvector(folder: Path, model: Model, scale: int) -> Timings:
    changes = {
        "one update": f"UPDATE documents SET {VECTOR} = {VECTOR} + {VECTOR} WHERE id = 0",
        "one delete": "DELETE FROM documents WHERE id = 1",
        "a tenth of the rows updated": f"UPDATE documents SET {VECTOR} = {VECTOR} + {VECTOR} WHERE id % 10 = 2",
    }
    with database(ROWS * scale) as dsn, psycopg.connect(dsn, autocommit=True) as connection:
        target, right = _target(folder, kind="pgvector", dsn=dsn, table="documents", index="none"), fence(1)
        generation = target.sync(model, None, right)
        for change, statement in changes.items():
            connection.execute(statement)
            refreshed, seconds = _timed(target.refresh, model, generation, right.store_id)
            if refreshed.behind:
                raise RuntimeError(f"the refresh after {change} was left to a sync")
            yield f"pgvector, with no index: refresh after {change}", f"{ROWS:,} rows", seconds
