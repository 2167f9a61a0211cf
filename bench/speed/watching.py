"""Rows per CPU-second, draining a backlog."""

import json
import statistics
from collections.abc import Sequence
from pathlib import Path

from bench.peers import peers_python
from bench.speed.backlog import drain, fitted, point, topic_of
from bench.speed.report import ROUNDS, against, print_table
from bench.speed.rows import SHAPES, WIDEST_OBJECT, Shape
from bench.speed.timing import run_module
from tests.services.kafka import Broker
from tests.support.daemon import Project

HEAD = [
    "Messages",
    "driftmon",
    "Assembled",
    "Ratio",
    "Target",
    "With confluent",
    "Tuned script",
    "Ratio",
    "Target",
]


def run(folder: Path, only: str) -> None:
    with Broker(folder / "kafka") as broker:
        rows = (_row(folder / str(i), broker, shape) for i, shape in enumerate(SHAPES) if only in shape.name)
        print_table("Watching: rows per CPU-second", HEAD, rows)


def _row(folder: Path, broker: Broker, shape: Shape) -> list[str]:
    project, cells = fitted(folder, shape), [shape.name]
    targets = (2, 1) if shape.width == 16 else (3, 2) if shape.width <= WIDEST_OBJECT else (5, 2)
    with topic_of(broker, shape, shape.backlog) as topic, topic_of(broker, shape, 1000) as warm_up:
        for client, peer, target in zip(("kafka-python", "confluent"), ("assembled", "tuned"), targets, strict=True):
            ours = _rate(shape, _driftmon(project, broker, warm_up, topic, client))
            found = run_module(peers_python(), folder, f"peers.{peer}", ROUNDS, broker.address, topic, shape.backlog)
            theirs = _rate(shape, json.loads(found))
            cells += [f"{ours:,.0f}", f"{theirs:,.0f}", *against(ours / theirs, target)]
    return cells


def _driftmon(project: Project, broker: Broker, warm_up: str, topic: str, client: str) -> list[tuple[float, int]]:
    point(project, broker, warm_up, client)
    with project.watcher() as watcher:
        watcher.until(lambda status: status["counts"]["windows"])
        return [drain(watcher, project, broker, topic, client) for _ in range(ROUNDS)]


def _rate(shape: Shape, rounds: Sequence[tuple[float, int]]) -> float:
    if short := [scored for _, scored in rounds if scored < 0.98 * shape.backlog]:
        raise RuntimeError(f"{shape.name}: only {short[0]:,} of {shape.backlog:,} messages were scored")
    return round(shape.backlog / statistics.median(seconds for seconds, _ in rounds), -2)
