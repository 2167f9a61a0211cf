"""Topics with a backlog, and the real watcher on them."""

import itertools
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from bench.speed.rows import COMPONENTS, WIDEST_OBJECT, Shape
from tests.services.kafka import Broker
from tests.support.daemon import Project, Watcher

PARTITIONS = 6
# At this rate of record time a default window closes every 1,000 rows, which is as often as it can.
ROWS_A_SECOND = 10
FAST_ROWS_A_SECOND = 10_000


def fitted(folder: Path, shape: Shape) -> Project:
    project = Project(folder, store="state")
    pq.write_table(shape.training(), folder / "train.parquet")
    project.run("fit", "train.parquet", *["--components", COMPONENTS] * (shape.width > WIDEST_OBJECT))
    return project


@contextmanager
def topic_of(broker: Broker, shape: Shape, count: int, partitions: int = PARTITIONS) -> Iterator[str]:
    topic = broker.topic(partitions)
    times = time.time() - np.arange(count, 0, -1) / (FAST_ROWS_A_SECOND if shape.fast else ROWS_A_SECOND)
    settings = {"linger_ms": 100, "queue_buffering_max_kbytes": 2 << 20} | shape.producer
    broker.send(topic, itertools.cycle(shape.messages()), times=times.tolist(), **settings)
    yield topic
    broker.admin.delete_topics([topic])[topic].result(60)


def size_of(broker: Broker, topic: str) -> int:
    return sum(broker.ends(topic).values())


def point(project: Project, broker: Broker, topic: str, client: str = "kafka-python", **source: Any) -> None:
    """Have the project read a topic from its start, as a new group. A running watcher takes this up by itself."""
    kafka = {"bootstrap_servers": broker.address, "topic": topic, "group_id": uuid.uuid4().hex}
    source["kafka"] = kafka | {"start": "earliest", "client": client}
    # The backlog repeats its messages, so it may look shifted. A refit would be no part of watching.
    project.configure(source=source, refit={"mode": "manual"})


def cpu_seconds(watcher: Watcher) -> float:
    """Of all its threads. This is how Linux numbers the CPU clock of another process."""
    return time.clock_gettime(~watcher.process.pid << 3 | 2)


def rows_read(status: dict[str, Any]) -> int:
    return status["counts"]["scored"] + sum(status["counts"]["invalid"].values())


def until_read(watcher: Watcher, rows: int) -> dict[str, Any]:
    """It asks seldom, since each answer costs the watcher CPU time."""
    for _ in range(2000):
        time.sleep(0.3)
        if rows_read(status := watcher.status()) >= rows:
            return status
    raise TimeoutError(f"the watcher did not read {rows:,} rows: {watcher.log[-2000:]}")


def drain(
    watcher: Watcher, project: Project, broker: Broker, topic: str, client: str, **source: Any
) -> tuple[float, int]:
    """The CPU seconds that a running watcher takes to join a group and read a topic, and the rows that it scores."""
    before, count = watcher.status(), size_of(broker, topic)
    began = cpu_seconds(watcher)
    point(project, broker, topic, client, **source)
    after = until_read(watcher, rows_read(before) + count)
    return cpu_seconds(watcher) - began, after["counts"]["scored"] - before["counts"]["scored"]
