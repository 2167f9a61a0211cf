"""The real watcher and the fits on Avro and Protobuf, beside flat JSON and a script on each format's own library."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from bench.speed.backlog import drain, fitted, point, size_of, topic_of
from bench.speed.encodings import AVRO_SCHEMA, DESCRIPTOR_SET, MESSAGE, encoded, records_of, write_schemas
from bench.speed.report import print_table, times
from bench.speed.rows import Shape
from bench.speed.timing import time_driftmon
from bench.speed.watching import in_turns, peer, rate
from tests.services.kafka import Broker
from tests.support.daemon import Project
from tests.support.registry import MockRegistry

HEAD = ["Messages", "Format", "driftmon", "Ratio to JSON", "Script", "Ratio"]
MIXED = Shape(48, "nulls and text", category=True)
BACKLOGS = [(Shape(48, "plain"), 300_000), (MIXED, 250_000), (Shape(384, "float32"), 60_000)]
SCRIPTS = ("avro", "protobuf")
FIT_ROWS = 30_000


@dataclass(frozen=True)
class _Encoded(Shape):
    values: list[bytes] = field(default_factory=list)

    def messages(self) -> list[bytes]:
        return self.values


class _Feed(NamedTuple):
    source: dict[str, Any]  # its settings, Kafka's aside
    warm_up: str
    topic: str


def run(folder: Path, only: str) -> None:
    registry, fits = MockRegistry(), list[list[str]]()

    def rows(broker: Broker) -> Iterator[list[str]]:
        for i, (shape, count) in enumerate(case for case in BACKLOGS if only in case[0].name):
            project = fitted(folder / str(i), shape)
            with _feeds(project.folder, broker, registry, shape, count) as feeds:
                yield from ([shape.name, *row] for row in _watching(project, broker, feeds))
                fits.extend(_fits(project, broker, feeds) if shape is MIXED else ())

    with Broker(folder / "kafka", properties={"log.segment.delete.delay.ms": 0}) as broker:
        print_table("Avro and Protobuf: rows per CPU-second", HEAD, rows(broker))
    registry.stop()
    print_table(f"Fitting on {FIT_ROWS:,} rows of a topic: CPU seconds", ["Format", "`fit`", "`refit --dry-run`"], fits)


@contextmanager
def _feeds(
    folder: Path, broker: Broker, registry: MockRegistry, shape: Shape, count: int
) -> Iterator[dict[str, _Feed]]:
    write_schemas(folder, records := records_of(shape))
    schema_id = registry.register("rows-value", {"schema": (folder / AVRO_SCHEMA).read_text()})["id"]
    settings = {
        "json": {},
        "avro": {"schema_registry": {"url": registry.url}},
        "protobuf": {"protobuf": {"descriptor_set": DESCRIPTOR_SET, "message": MESSAGE}},
    }
    with ExitStack() as stack:

        def topics(values: list[bytes]) -> list[str]:
            sent = _Encoded(shape.width, shape.note, values=values)
            return [stack.enter_context(topic_of(broker, sent, size)) for size in (1000, count)]

        yield {
            name: _Feed({"format": name, **settings[name]}, *topics(values))
            for name, values in encoded(folder, records, schema_id).items()
        }


def _watching(project: Project, broker: Broker, feeds: dict[str, _Feed]) -> Iterator[list[str]]:
    point(project, broker, feeds["json"].warm_up)
    with project.watcher() as watcher, ExitStack() as stack:

        def runner(feed: _Feed, topic: str) -> float:
            return rate(size_of(broker, topic), *drain(watcher, project, broker, topic, "kafka-python", **feed.source))

        watcher.until(lambda status: status["counts"]["windows"])
        drains = [partial(runner, feed, feed.topic) for feed in feeds.values()]
        for name in SCRIPTS:
            runner(feed := feeds[name], feed.warm_up)
            script = stack.enter_context(peer(sys.executable, f"{name}_script", project.folder, broker, feed.warm_up))
            drains.append(partial(script, feed.topic))
        rates = in_turns(drains)
    ours, scripts = dict(zip(feeds, rates, strict=False)), dict(zip(SCRIPTS, rates[len(feeds) :], strict=True))
    for name, found in ours.items():
        beside = [f"{round(scripts[name], -2):,.0f}", times(found / scripts[name])] if name in scripts else ["", ""]
        yield [name, f"{round(found, -2):,.0f}", times(found / ours["json"]), *beside]


def _fits(project: Project, broker: Broker, feeds: dict[str, _Feed]) -> Iterator[list[str]]:
    for name, feed in feeds.items():
        point(project, broker, feed.topic, **feed.source)
        commands = [("fit", "--store", f"{name}-{{turn}}"), ("refit", "--dry-run", "--override", "quality")]
        timings = [
            time_driftmon(project.folder, *command, "--set", f"refit.max_rows={FIT_ROWS}", rounds=1)
            for command in commands
        ]
        yield [name, *(f"{timing.cpu:.2f}" for timing in timings)]
