"""The watched source's retained messages as raw vectors. A generation only grows: it keeps rows that have expired."""

import logging
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from monitor.config.source import SourceConfig
from monitor.jobs.targets.files.output import digest
from monitor.jobs.targets.files.shard import Batch, Shard
from monitor.jobs.targets.project import drawn, usable
from monitor.model.features import Features, Matrix
from monitor.rows.decode.open import open_decoder
from monitor.rows.open import open_replay
from monitor.rows.sample import sample
from monitor.rows.source import Messages

log = logging.getLogger(__name__)

_SHARD_OFFSETS = 100_000


@dataclass(frozen=True)
class TopicShard:
    origin: SourceConfig
    series: str  # the same for a partition's shards for as long as its offsets keep their meaning
    partition: int
    span: range
    folder = ""
    exact = False  # tombstones, aborted records and retention leave gaps

    @property
    def id(self) -> str:
        return digest(self.source)

    @property
    def source(self) -> str:
        return f"partition {self.partition} offsets {self.span.start} {self.span.stop} {self.series}"

    @property
    def size(self) -> int:
        return len(self.span)

    def batches(self, features: Features) -> Generator[Batch, None, None]:
        decoder = open_decoder(self.origin, Features(features.numbers, features.vectors))
        with closing(open_replay(self.origin)) as replay:
            for messages in replay.read(self.partition, [self.span]):
                rows = decoder.decode(messages.values)
                batch = Batch(self._keys(messages), rows)
                if others := [i for i, problem in rows.problems.items() if problem.reason == "not_a_row"]:
                    real = np.delete(np.arange(len(rows)), others)
                    batch = Batch(batch.keys.take(real), rows.take(real))
                yield batch

    def _keys(self, messages: Messages) -> pa.RecordBatch:
        ids = pa.array([f"{self.partition}:{offset}" for offset in messages.offsets.tolist()], pa.string())
        return pa.record_batch({"id": ids, "partition": messages.partitions, "offset": messages.offsets})


class TopicInput:
    def __init__(self, origin: SourceConfig) -> None:
        self._origin = origin
        self._identity = digest(origin.kafka and origin.kafka.topic)[:8]

    def describe(self, features: Features | None) -> str:
        extent = self._extent()
        return f"{sum(map(len, extent.values())):,} retained offsets in {len(extent)} partition(s) of the source"

    def snapshot(self) -> dict[str, Any]:
        return self._snapshot(self._extent())

    def plan(self, features: Features, earlier: list[str]) -> tuple[dict[str, Any], list[Shard]]:
        extent = self._extent()
        old = [self._shard(source) for source in earlier]
        shards: list[Shard] = []
        for partition, retained in sorted(extent.items()):
            shards += self._extend(partition, retained, [shard for shard in old if shard.partition == partition])
        return self._snapshot(extent), shards

    def sample(self, features: Features, count: int) -> Matrix | None:
        decoder = open_decoder(self._origin, features)
        with closing(open_replay(self._origin)) as replay:
            stretches = sample(replay, replay.extent(), count)
            return drawn([usable(features, decoder.decode(messages.values)) for messages in stretches], count)

    def _extent(self) -> dict[int, range]:
        with closing(open_replay(self._origin)) as replay:
            return replay.extent()

    def _snapshot(self, extent: dict[int, range]) -> dict[str, Any]:
        return {"source": self._identity, "ends": {str(partition): span.stop for partition, span in extent.items()}}

    def _shard(self, source: str) -> TopicShard:
        _, partition, _, start, stop, series = source.split()
        return TopicShard(self._origin, series, int(partition), range(int(start), int(stop)))

    def _extend(self, partition: int, retained: range, old: list[TopicShard]) -> list[TopicShard]:
        series, start = self._identity, retained.start
        if old and (not old[-1].series.startswith(self._identity) or retained.stop < old[-1].span.stop):
            log.warning("partition %d is not the one that was projected; starting again from what it holds", partition)
            series, old = self._identity + digest(old[-1].series)[:8], []
        elif old:
            series, start = old[-1].series, max(start, old[-1].span.stop)
            if missed := start - old[-1].span.stop:
                log.warning("%d offsets of partition %d expired before they could be projected", missed, partition)
        spans = _aligned(range(start, retained.stop))
        return old + [TopicShard(self._origin, series, partition, span) for span in spans]


def _aligned(offsets: range) -> Iterator[range]:
    """Cut at fixed offsets, so that a resumed job finds its shards although both ends of the topic have moved."""
    start = offsets.start
    while start < offsets.stop:
        stop = min((start // _SHARD_OFFSETS + 1) * _SHARD_OFFSETS, offsets.stop)
        yield range(start, stop)
        start = stop
