"""Rows per CPU-second, draining a backlog."""

import json
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from bench.peers import peers_python
from bench.speed.backlog import drain, fitted, point, size_of, topic_of
from bench.speed.report import ROUNDS, print_table, times
from bench.speed.rows import SHAPES, WIDEST_OBJECT, Shape
from bench.speed.timing import start_module
from tests.services.kafka import Broker

HEAD = ["Messages", "driftmon", "Assembled", "Ratio", "With confluent", "Tuned script", "Better client", "Ceiling"]

# Drains a topic once, and gives its rows per CPU-second.
Runner = Callable[[str], float]


class Contest(NamedTuple):
    backlog: int  # messages
    assembled_backlog: int  # fewer, so that its drain takes about as long; a whole number of its calls


CONTESTS = {
    16: Contest(800_000, 60_000),
    64: Contest(280_000, 20_000),
    384: Contest(100_000, 10_000),
    1024: Contest(36_000, 10_000),
}


def run(folder: Path, only: str) -> None:
    """Shapes that have one model share their processes."""
    groups = groupby((shape for shape in SHAPES if only in shape.name), lambda shape: shape.model)
    with Broker(folder / "kafka", properties={"log.segment.delete.delay.ms": 0}) as broker:
        rows = (row for i, (_, shapes) in enumerate(groups) for row in _rows(folder / str(i), broker, list(shapes)))
        print_table("Watching: rows per CPU-second", HEAD, rows)


def _rows(folder: Path, broker: Broker, shapes: list[Shape]) -> Iterator[list[str]]:
    with ExitStack() as stack:
        warm_up = stack.enter_context(topic_of(broker, shapes[0], 1000))
        clients = stack.enter_context(watching(folder, broker, shapes[0], warm_up))
        peers = [(peers_python(), "assembled"), (peers_python(), "tuned")]
        peers += [(sys.executable, "bare")] * (shapes[0].width > WIDEST_OBJECT)
        assembled, *scripts = (stack.enter_context(peer(*each, folder, broker, warm_up)) for each in peers)
        for shape in shapes:
            many, few = CONTESTS[shape.width]
            with topic_of(broker, shape, many) as long, topic_of(broker, shape, few) as short:
                # The assembled stack has a window every 1,000 rows, so it is no match for a fast topic's long ones.
                first = (lambda: 0.0) if shape.fast else partial(assembled, short)
                rates = in_turns([first, *(partial(each, long) for each in clients + scripts)])
            yield [shape.name, *_cells(*rates)]


def _cells(assembled: float, default: float, confluent: float, tuned: float, bare: float = 0) -> list[str]:
    rates = [f"{round(each, -2):,.0f}" if each else "" for each in (default, assembled, confluent, tuned)]
    better, ceiling = times(max(default, confluent) / tuned), times(bare / tuned) if bare else ""
    return [*rates[:2], times(default / assembled) if assembled else "", *rates[2:], better, ceiling]


def in_turns(drains: Sequence[Callable[[], float]]) -> list[float]:
    """The median rate of each. Taking turns, they meet the same changes in the machine's speed."""
    rounds = [[each() for each in drains] for _ in range(ROUNDS)]
    return list(map(statistics.median, zip(*rounds, strict=True)))


@contextmanager
def watching(folder: Path, broker: Broker, shape: Shape, warm_up: str) -> Iterator[list[Runner]]:
    """One watcher of a new model, with the default client and with confluent-kafka."""
    project = fitted(folder, shape)
    point(project, broker, warm_up, "confluent")
    with project.watcher() as watcher:

        def runner(client: str, topic: str) -> float:
            return rate(size_of(broker, topic), *drain(watcher, project, broker, topic, client))

        watcher.until(lambda status: status["counts"]["windows"])
        runner("kafka-python", warm_up)
        yield [partial(runner, client) for client in ("kafka-python", "confluent")]


@contextmanager
def peer(python: Path | str, name: str, folder: Path, broker: Broker, warm_up: str) -> Iterator[Runner]:
    with start_module(python, folder, f"peers.{name}", broker.address) as process:

        def runner(topic: str) -> float:
            count = size_of(broker, topic)
            print(topic, count, file=process.stdin, flush=True)
            return rate(count, *json.loads(process.stdout.readline()))

        runner(warm_up)
        yield runner


def rate(count: int, seconds: float, scored: int) -> float:
    if scored < 0.98 * count:
        raise RuntimeError(f"only {scored:,} of {count:,} messages were scored")
    return count / seconds
