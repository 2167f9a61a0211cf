"""What each part of the kafka-python adapter saves: the watcher's CPU time, against the library's public `poll`.

Run it with `python -m bench.speed.kafka_python`. With a variant's name first, it is the watcher with that variant.
"""

import statistics
import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import numpy as np
from kafka import KafkaConsumer, TopicPartition

from monitor.config.kafka import KafkaConfig
from monitor.sources.kafka.client import FETCH_BYTES, Chunk, stamped
from monitor.sources.kafka.python import fetch, internals
from monitor.sources.merge import BATCH_ROWS

ROUNDS = 3
BACKLOGS = {16: 300_000, 384: 40_000}  # messages, by width


class PublicFetcher:
    """The least that a fetcher on the public API must do. It handles no error, and bounds no memory."""

    waiting_bytes, originals, throttled_until = fetch.WAITING_BYTES, False, 0.0

    def __init__(self, config: KafkaConfig, live: bool) -> None:
        sizes = {"fetch_max_bytes": 2 * FETCH_BYTES, "max_partition_fetch_bytes": FETCH_BYTES // 2}
        self._consumer = KafkaConsumer(
            bootstrap_servers=config.servers, isolation_level="read_committed", metrics_enabled=False, **sizes
        )
        self._topic = config.topic
        self._next: dict[int, int] = {}

    def fetch(self, wanted: Mapping[int, range], timeout: float, behind: bool) -> list[Chunk]:
        consumer, named = self._consumer, {p: TopicPartition(self._topic, p) for p in {*wanted, *self._next}}
        if wanted.keys() - self._next.keys():
            consumer.assign(list(named.values()))
        for partition, each in named.items():
            (consumer.resume if partition in wanted else consumer.pause)(each)
            if partition in wanted and self._next.get(partition) != wanted[partition].start:
                consumer.seek(each, wanted[partition].start)
                self._next[partition] = wanted[partition].start
        chunks = []
        for each, records in consumer.poll(timeout * 1000, BATCH_ROWS).items():
            offsets, stamps = np.array([r.offset for r in records]), np.array([r.timestamp for r in records])
            span = range(self._next[each.partition], records[-1].offset + 1)
            self._next[each.partition] = span.stop
            messages = stamped(each.partition, [record.value for record in records], offsets, stamps)
            chunks.append(Chunk(each.partition, span, consumer.highwater(each), messages))
        return chunks

    def restart(self) -> None:
        self._next = {}

    def close(self) -> None:
        self._consumer.close()


VARIANTS = {
    "as shipped": ExitStack,
    "the library's socket reads": lambda: mock.patch.object(internals, "receive_in_frames", lambda connection: None),
    "the public poll": lambda: mock.patch.object(fetch, "PythonFetcher", PublicFetcher),
}


def measure(folder: Path) -> None:
    from bench.speed.backlog import drain, fitted, point, topic_of
    from bench.speed.rows import SHAPES
    from tests.services.kafka import Broker
    from tests.support import daemon

    print("Microseconds of the watcher's CPU time for a message:", *VARIANTS, sep=" | ")
    with Broker(folder / "kafka") as broker:
        for i, shape in enumerate(shape for shape in SHAPES if shape.width in BACKLOGS and not shape.fast):
            project, count = fitted(folder / str(i), shape), BACKLOGS[shape.width]
            costs: dict[str, list[float]] = {name: [] for name in VARIANTS}
            with topic_of(broker, shape, 1000) as warm_up, topic_of(broker, shape, count) as topic:
                for name in [*VARIANTS] * ROUNDS:
                    point(project, broker, warm_up)
                    with mock.patch.object(daemon, "DRIFTMON", [sys.executable, "-P", __file__, name]):
                        watcher = project.watcher()
                    with watcher:
                        watcher.until(lambda status: status["counts"]["scored"] >= 1000)
                        costs[name].append(drain(watcher, project, broker, topic, "kafka-python")[0] / count * 1e6)
            print(shape.name, *(f"{statistics.median(each):.1f}" for each in costs.values()), sep=" | ", flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        from monitor.cli.main import main

        with VARIANTS[sys.argv.pop(1)]():
            main()
    else:
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch))
