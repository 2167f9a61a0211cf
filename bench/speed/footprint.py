"""What the watcher costs besides its rows: memory, idle CPU, and the time to answer a scrape."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.speed.backlog import cpu_seconds, fitted, point, rows_read, topic_of, until_read
from bench.speed.report import print_table
from bench.speed.rows import Shape, rounded
from bench.speed.stopwatch import memory
from tests.services.kafka import Broker
from tests.support.daemon import Project

SHAPE = Shape(64, "rounded", rounded)
ROWS = 10_000_000
IDLE_SECONDS = 15
MANY_PARTITIONS, THEIR_ROWS = 200, 400_000


def run(folder: Path, only: str) -> None:
    project = fitted(folder, SHAPE)
    cases = {"load": _under_load, "partitions": _many_partitions, "idle": _idle}
    with Broker(folder / "kafka") as broker:
        rows = (row for name, case in cases.items() if only in name for row in case(project, broker))
        print_table("The watcher's footprint, at 64 features", ["What", "Measured"], rows)


def _memory_row(what: str, megabytes: float) -> list[str]:
    return [what, f"{megabytes:.0f} MB"]


def _under_load(project: Project, broker: Broker) -> Iterator[list[str]]:
    with topic_of(broker, SHAPE, ROWS) as topic:
        point(project, broker, topic)
        with project.watcher() as watcher:
            watcher.until(rows_read)
            scrapes, sizes, deadline = [], [], time.monotonic() + 600
            while rows_read(watcher.status()) < ROWS:
                if time.monotonic() > deadline:
                    raise TimeoutError("the watcher did not drain the backlog")
                began = time.monotonic()
                watcher.get("/metrics")
                scrapes.append(1000 * (time.monotonic() - began))
                sizes.append(memory(watcher.process.pid, "VmRSS"))
                time.sleep(0.03)
            peak = memory(watcher.process.pid)
    yield _memory_row(f"Peak memory, draining {ROWS:,} rows", peak)
    _, early, *_, late = map(np.median, np.array_split(sizes, 10))
    yield ["Memory in the second tenth of them, and in the last", f"{early:.0f} MB, {late:.0f} MB"]
    median, p99 = np.percentile(scrapes, [50, 99])
    what = f"`/metrics` meanwhile, {len(scrapes):,} scrapes: median, p99"
    yield [what, f"{median:.0f} ms, {p99:.0f} ms"]


def _many_partitions(project: Project, broker: Broker) -> Iterator[list[str]]:
    for kilobytes in (16, 1000):
        shape = replace(SHAPE, producer={"batch_size": 1000 * kilobytes})
        with topic_of(broker, shape, THEIR_ROWS, MANY_PARTITIONS) as topic:
            point(project, broker, topic)
            with project.watcher() as watcher:
                watcher.until(rows_read)
                began = cpu_seconds(watcher)
                until_read(watcher, THEIR_ROWS)
                rate, peak = THEIR_ROWS / (cpu_seconds(watcher) - began), memory(watcher.process.pid)
        what = f"{MANY_PARTITIONS} partitions, producer batches of up to {kilobytes:,} kB"
        yield _memory_row(f"{what}: peak memory", peak)
        yield [f"{what}: rows per CPU-second", f"{round(rate, -3):,.0f}"]


def _idle(project: Project, broker: Broker) -> Iterator[list[str]]:
    with topic_of(broker, SHAPE, 1000) as topic:
        for client in ("kafka-python", "confluent"):
            point(project, broker, topic, client)
            with project.watcher("--set", "refit.mode=auto") as watcher:
                watcher.until(lambda status: status["counts"]["windows"])
                began = cpu_seconds(watcher)
                time.sleep(IDLE_SECONDS)
                share = (cpu_seconds(watcher) - began) / IDLE_SECONDS
            yield [f"Idle, {client}", f"{share:.2%} of a core"]
