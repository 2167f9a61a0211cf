"""Rows per CPU-second, draining a backlog."""

import json
import statistics
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from bench.peers import peers_python
from bench.speed.backlog import drain, fitted, point, size_of, topic_of
from bench.speed.report import ROUNDS, print_table, times
from bench.speed.rows import SHAPES, Shape
from bench.speed.timing import start_module
from tests.services.kafka import Broker
from tests.support.daemon import Project

HEAD = ["Messages", "driftmon", "Assembled", "Ratio", "With confluent", "Tuned script", "Ratio", "Ceiling"]

# Drains its topic once, and gives its rows per CPU-second.
Runner = Callable[[], float]


class Contest(NamedTuple):
    backlog: int  # messages
    assembled_backlog: int  # fewer, so that its drain takes about as long


CONTESTS = {
    16: Contest(1_000_000, 150_000),
    64: Contest(400_000, 50_000),
    384: Contest(150_000, 30_000),
    1024: Contest(50_000, 12_000),
}


def run(folder: Path, only: str) -> None:
    with Broker(folder / "kafka", properties={"log.segment.delete.delay.ms": 0}) as broker:
        rows = (_row(folder / str(i), broker, shape) for i, shape in enumerate(SHAPES) if only in shape.name)
        print_table("Watching: rows per CPU-second", HEAD, rows)


def _row(folder: Path, broker: Broker, shape: Shape) -> list[str]:
    project, contest = fitted(folder, shape), CONTESTS[shape.width]
    with ExitStack() as stack:
        warm_up, long, short = (stack.enter_context(topic_of(broker, shape, count)) for count in (1000, *contest))
        default, assembled = _in_turns(
            _driftmon(project, broker, warm_up, long, "kafka-python"),
            _peer(peers_python(), folder, "assembled", broker, short),
        )
        confluent, tuned, bare = _in_turns(
            _driftmon(project, broker, warm_up, long, "confluent"),
            _peer(peers_python(), folder, "tuned", broker, long),
            _peer(sys.executable, folder, "bare", broker, long),
        )
    cells = _cells(default, assembled) + _cells(confluent, tuned)
    return [shape.name, *cells, times(bare / tuned)]


def _cells(ours: float, theirs: float) -> list[str]:
    return [f"{round(ours, -2):,.0f}", f"{round(theirs, -2):,.0f}", times(ours / theirs)]


def _in_turns(*entrants: AbstractContextManager[Runner]) -> list[float]:
    """The median rate of each. Taking turns, they meet the same changes in the machine's speed."""
    with ExitStack() as stack:
        runners = list(map(stack.enter_context, entrants))
        rounds = [[runner() for runner in runners] for _ in range(ROUNDS)]
    return list(map(statistics.median, zip(*rounds, strict=True)))


@contextmanager
def _driftmon(project: Project, broker: Broker, warm_up: str, topic: str, client: str) -> Iterator[Runner]:
    point(project, broker, warm_up, client)
    with project.watcher() as watcher:
        watcher.until(lambda status: status["counts"]["windows"])
        yield lambda: _rate(size_of(broker, topic), *drain(watcher, project, broker, topic, client))


@contextmanager
def _peer(python: Path | str, folder: Path, name: str, broker: Broker, topic: str) -> Iterator[Runner]:
    count = size_of(broker, topic)
    with start_module(python, folder, f"peers.{name}", broker.address, topic, count) as process:

        def runner() -> float:
            print(file=process.stdin, flush=True)
            return _rate(count, *json.loads(process.stdout.readline()))

        process.stdout.readline()
        yield runner


def _rate(count: int, seconds: float, scored: int) -> float:
    if scored < 0.98 * count:
        raise RuntimeError(f"only {scored:,} of {count:,} messages were scored")
    return count / seconds
