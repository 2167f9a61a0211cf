"""Every command as a whole process, on a usual input and on one ten times as large."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from msgspec.structs import replace

import monitor
from bench.speed.backlog import PARTITIONS, ROWS_A_SECOND, fitted, point, topic_of
from bench.speed.report import ROUNDS, print_table
from bench.speed.rows import Shape, rounded, table, values
from monitor.store.envelope import seal
from monitor.store.store import Store
from tests.services.kafka import Broker
from tests.support.daemon import Project

SHAPE = Shape(64, "rounded", rounded)
MOVED = "20,000 rows of 64; three moved in one segment"

# A command, its input, and its seconds.
Timings = Iterator[tuple[str, str, float]]


def run(folder: Path, only: str) -> None:
    cases = {
        "ledger": _ledger,
        "long": _long,
        "explain": _explain,
        "loop": _loop,
        "wide": _wide,
        "files": _many_files,
        "topic": _topic,
    }
    rows = (
        _row(*usual, large[2])
        for name, case in cases.items()
        if only in name
        for usual, large in zip(*(list(case(folder / f"{name}{scale}", scale)) for scale in (1, 10)), strict=True)
    )
    print_table("Commands, with start-up", ["Command", "Usual input", "Seconds", "At ten times that"], rows)


def _row(command: str, given: str, usual: float, large: float) -> list[str]:
    return [f"`{command}`", given, f"{usual:.2f}", f"{large:.2f}"]


def _time(project: Project, given: str, *commands: str, rounds: int = 1, expected: str = "") -> Timings:
    """`expected` is output which shows that the command did the work that is timed."""
    for command in commands:
        seconds = []
        for _ in range(rounds):
            began = time.monotonic()
            done = project.run(*command.split())
            seconds.append(time.monotonic() - began)
            assert expected in done.stdout + done.stderr, f"{command}: {done.stdout[-2000:]}{done.stderr}"
        yield command, given, statistics.median(seconds)


def _ledger(folder: Path, scale: int) -> Timings:
    project, given = fitted(folder, SHAPE), "1,000 ledger entries"
    project.run("pause", "--for", "1h", "--reason", "x")
    head = Store(str(project.store)).ledger.head()
    for number in range(head.number + 1, 1000 * scale):
        (project.store / "ledger" / f"{number:010}.json").write_bytes(seal(replace(head, number=number)))
    project.run("fit", "train.parquet")
    yield from _time(project, given, "--help", "status", rounds=ROUNDS)
    yield from _time(project, given, "history", "history --last 10", "resume", "pause --for 1h --reason x")
    yield from _time(project, given, "promote v2 --wait", "rollback --reason x --wait", "report")


def _on_a_file(project: Project, given: str, file: str) -> Timings:
    yield from _time(project, given, f"fit {file}", f"score {file}", f"backtest {file} --html past.html")


def _long(folder: Path, scale: int) -> Timings:
    project, rows, given = Project(folder), table(20_000 * scale, 64, 1), "20,000 rows of 64"
    pyarrow.csv.write_csv(rows, folder / "rows.csv")
    yield from _on_a_file(project, given, "rows.csv")
    project.append(SHAPE.messages() * 2 * scale)
    pca = monitor.load(project.store).pca
    np.savez(folder / "pca.npz", mean=pca.mean, scale=pca.scale, components=pca.components)
    yield from _time(project, given, "score rows.csv --json", "import pca.npz rows.csv")
    yield from _time(project, given, "fit rows.jsonl", "score rows.jsonl")


def _explain(folder: Path, scale: int) -> Timings:
    project, rows = _with_regions(folder), values(20_000 * scale, 64, 1)
    pq.write_table(_regional(_moved_in_one_region(rows)), folder / "rows.parquet")
    yield from _time(project, MOVED, "explain rows.parquet --html cause.html", rounds=ROUNDS)


def _loop(folder: Path, scale: int) -> Timings:
    """In each 20,000 rows three other features move for 10,000, which takes a refit, a promotion and a return."""
    project, rows = _with_regions(folder), values(20_000 * scale, 64, 1)
    deviations = rows.std(axis=0)
    for i in range(scale):
        moved = slice(3 * i, 3 * i + 3)
        rows[20_000 * i + 3000 : 20_000 * i + 13_000, moved] += 3 * deviations[moved]
    # At this pace the default waits pass, and the day's budget of refits is not spent.
    times = pa.array(1_700_000_000 + 2 * np.arange(len(rows)), pa.timestamp("s"))
    pq.write_table(_regional(rows).append_column("at", times), folder / "rows.parquet")
    command = "backtest rows.parquet --loop --time at"
    yield from _time(project, "20,000 rows of 64, with one refit and one return", command, expected=f"anchor: {scale}")


def _with_regions(folder: Path) -> Project:
    project = Project(folder)
    pq.write_table(_regional(values(20_000, 64, 2)), folder / "train.parquet")
    project.run("fit", "train.parquet")
    return project


def _regional(rows: np.ndarray) -> pa.Table:
    columns = {f"c{i}": column for i, column in enumerate(rows.T)}
    return pa.table(columns | {"region": np.resize(list("abcde"), len(rows))})


def _moved_in_one_region(rows: np.ndarray) -> np.ndarray:
    rows[len(rows) // 2 :: 5, :3] += 3 * rows[:, :3].std(axis=0)
    return rows


def _wide(folder: Path, scale: int) -> Timings:
    project, columns = Project(folder), values(5000, 100 * scale, 1).T
    pyarrow.csv.write_csv(pa.table({f"c{i}": column for i, column in enumerate(columns)}), folder / "wide.csv")
    yield from _on_a_file(project, "100 columns of 5,000", "wide.csv")
    yield from _time(project, "100 columns of 5,000", "report", "explain wide.csv")


def _many_files(folder: Path, scale: int) -> Timings:
    project, corpus = fitted(folder, SHAPE), folder / "corpus"
    corpus.mkdir()
    for i in range(200 * scale):
        pq.write_table(table(100, 64, i).append_column("id", [range(100 * i, 100 * i + 100)]), corpus / f"{i}.parquet")
    project.configure(reproject=[{"name": "corpus", "kind": "parquet", "input": "corpus", "output": "out"}])
    yield from _time(project, "200 files to project", "sync --wait")
    yield from _time(project, "200 files, projected", "sync --wait", "status")


def _topic(folder: Path, scale: int) -> Timings:
    project = Project(folder)
    with Broker(folder / "kafka") as broker:
        with topic_of(broker, SHAPE, 50_000, 12 * scale) as topic:
            point(project, broker, topic)
            yield from _time(project, "12 partitions, with 50,000 rows", "fit", "check", "refit --reason x --wait")
        yield from _changed_topic(_with_regions(folder / "changed"), broker, 20_000 * scale)


def _changed_topic(project: Project, broker: Broker, count: int) -> Timings:
    topic, rows = broker.topic(PARTITIONS), _regional(_moved_in_one_region(values(count, 64, 1)))
    messages = (msgspec.json.encode(row) for batch in rows.to_batches(10_000) for row in batch.to_pylist())
    times = time.time() - np.arange(count, 0, -1) / ROWS_A_SECOND
    broker.send(topic, messages, times=times.tolist(), linger_ms=100)
    point(project, broker, topic)
    yield from _time(project, f"a topic of {MOVED}", "explain", expected="region = a")
    yield from _time(project, f"a topic of {MOVED}", "accept --reason x", expected="v2 is pinned")
