"""CPU time while rows arrive, which is how a sidecar spends its life."""

import itertools
import time
from pathlib import Path

from bench.speed.backlog import cpu_seconds, fitted, point, until_read
from bench.speed.report import print_table
from bench.speed.rows import Shape, rounded
from tests.services.kafka import Broker
from tests.support.daemon import Project

SECONDS = 6
CLIENTS = ("kafka-python", "confluent")
# The width, the partitions, and the rows a second.
CASES = [(64, 6, 1000), (64, 6, 10_000), (64, 48, 10_000), (384, 6, 1000), (384, 6, 10_000)]


def run(folder: Path, only: str) -> None:
    head = ["Messages", "Partitions", "Rows a second", "Default client", "With confluent"]
    with Broker(folder / "kafka") as broker:
        rows = (_row(folder / str(i), broker, *case) for i, case in enumerate(CASES) if only in str(case[0]))
        print_table("Live traffic: share of a core", head, rows)


def _row(folder: Path, broker: Broker, width: int, partitions: int, rate: int) -> list[str]:
    project = fitted(folder, shape := Shape(width, "rounded", rounded))
    shares = (_share(project, broker, shape.messages(), client, partitions, rate) for client in CLIENTS)
    return [shape.name, str(partitions), f"{rate:,}", *(f"{share:.1%}" for share in shares)]


def _share(project: Project, broker: Broker, messages: list[bytes], client: str, partitions: int, rate: int) -> float:
    topic, producer, values = broker.topic(partitions), broker.producer(), itertools.cycle(messages)
    point(project, broker, topic, client)
    with project.watcher() as watcher:
        watcher.until(lambda status: status["source"]["partitions"])
        cpu, began = cpu_seconds(watcher), time.monotonic()
        for sent in range(SECONDS * rate):
            if (early := began + sent / rate - time.monotonic()) > 0.001:
                time.sleep(early)
            producer.produce(topic, next(values), partition=sent % partitions)
            producer.poll(0)
        until_read(watcher, SECONDS * rate)
        return (cpu_seconds(watcher) - cpu) / SECONDS
