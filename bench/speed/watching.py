"""Rows per CPU-second, draining a backlog."""

import json
import statistics
from collections.abc import Sequence
from pathlib import Path

from bench.peers import peers_python
from bench.speed.backlog import drain, fitted, point, topic_of
from bench.speed.report import ROUNDS, against, print_table
from bench.speed.rows import SHAPES, Shape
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
# For each client and its peer, by width: the messages in the backlog, and the target.
CONTESTS = {
    ("kafka-python", "assembled"): {16: (100_000, 2), 64: (40_000, 3), 384: (30_000, 5), 1024: (12_000, 5)},
    ("confluent", "tuned"): {16: (500_000, 1), 64: (200_000, 2), 384: (80_000, 2), 1024: (30_000, 2)},
}


def run(folder: Path, only: str) -> None:
    with Broker(folder / "kafka") as broker:
        rows = (_row(folder / str(i), broker, shape) for i, shape in enumerate(SHAPES) if only in shape.name)
        print_table("Watching: rows per CPU-second", HEAD, rows)


def _row(folder: Path, broker: Broker, shape: Shape) -> list[str]:
    project, cells = fitted(folder, shape), [shape.name]
    with topic_of(broker, shape, 1000) as warm_up:
        for (client, peer), cases in CONTESTS.items():
            count, target = cases[shape.width]
            with topic_of(broker, shape, count) as topic:
                ours = _rate(count, _driftmon(project, broker, warm_up, topic, client))
                found = run_module(peers_python(), folder, f"peers.{peer}", ROUNDS, broker.address, topic, count)
            theirs = _rate(count, json.loads(found))
            cells += [f"{round(ours, -2):,.0f}", f"{round(theirs, -2):,.0f}", *against(ours / theirs, target)]
    return cells


def _driftmon(project: Project, broker: Broker, warm_up: str, topic: str, client: str) -> list[tuple[float, int]]:
    point(project, broker, warm_up, client)
    with project.watcher() as watcher:
        watcher.until(lambda status: status["counts"]["windows"])
        return [drain(watcher, project, broker, topic, client) for _ in range(ROUNDS)]


def _rate(count: int, rounds: Sequence[tuple[float, int]]) -> float:
    if short := [scored for _, scored in rounds if scored < 0.98 * count]:
        raise RuntimeError(f"only {short[0]:,} of {count:,} messages were scored")
    return count / statistics.median(seconds for seconds, _ in rounds)
