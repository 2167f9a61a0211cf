"""What a folder of monitors costs in one process, beside a process for each."""

import json
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import yaml

from bench.speed.backlog import cpu_seconds, fitted, rows_read, topic_of
from bench.speed.report import print_table
from bench.speed.rows import Shape, rounded
from bench.speed.stopwatch import memory
from tests.services.kafka import Broker
from tests.services.tools import eventually
from tests.support.daemon import Project, Watcher

SHAPE = Shape(32, "rounded", rounded)
MONITORS = 20
ROWS, BACKLOG = 3000, 100_000  # for each monitor
SETTLE_SECONDS, IDLE_SECONDS = 15, 20
HEAD = ["What", "Peak memory", "Memory when idle", "Idle CPU, of a core"]


def run(folder: Path, only: str) -> None:
    project = fitted(folder, SHAPE)
    cases = {
        "one monitor, in a process of its own": (1, ROWS, "kafka-python"),
        f"{MONITORS} monitors, kafka-python": (MONITORS, ROWS, "kafka-python"),
        f"{MONITORS} monitors, confluent": (MONITORS, ROWS, "confluent"),
        f"{MONITORS} monitors, each from a backlog of {BACKLOG:,} rows": (MONITORS, BACKLOG, "kafka-python"),
    }
    with Broker(folder / "kafka") as broker:
        rows = ([name, *_measure(project, broker, *case)] for name, case in cases.items() if only in name)
        print_table("Many monitors, of 32 features each", HEAD, rows)


def _measure(project: Project, broker: Broker, count: int, rows: int, client: str) -> Iterator[str]:
    folder = project.folder / f"{count}-{rows}-{client}"
    with ExitStack() as stack:
        for number in range(count):
            _add_monitor(
                project, folder, f"m{number}", broker, stack.enter_context(topic_of(broker, SHAPE, rows)), client
            )
        watcher = stack.enter_context(project.watcher("--config", folder if count > 1 else folder / "m0.yaml"))
        for path in [f"/monitors/m{number}/status" for number in range(count)] if count > 1 else ["/status"]:
            _until_read(watcher, path, rows)
        time.sleep(SETTLE_SECONDS)
        began = cpu_seconds(watcher)
        time.sleep(IDLE_SECONDS)
        share = (cpu_seconds(watcher) - began) / IDLE_SECONDS
        yield f"{memory(watcher.process.pid):.0f} MB"
        yield f"{memory(watcher.process.pid, 'VmRSS'):.0f} MB"
        yield f"{share:.2%}"


def _add_monitor(project: Project, folder: Path, name: str, broker: Broker, topic: str, client: str) -> None:
    shutil.copytree(project.store, folder / name)
    kafka = {"bootstrap_servers": broker.address, "topic": topic, "group_id": topic, "start": "earliest"}
    # The topic repeats its messages, so it may look shifted. A refit would be no part of watching.
    config = {"store": name, "source": {"kafka": kafka | {"client": client}}, "refit": {"mode": "manual"}}
    (folder / f"{name}.yaml").write_text(yaml.safe_dump(config))


def _until_read(watcher: Watcher, path: str, rows: int) -> None:
    def read() -> bool:
        return rows_read(json.loads(watcher.get(path))) >= rows

    eventually(read, 300, lambda: watcher.log[-2000:], ignoring=(OSError,))
