"""The watched source's retained messages as raw vectors. A generation only grows: it keeps rows that have expired."""

import logging
import math
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from monitor.config.source import SourceConfig
from monitor.formats.decoder import decode_batch, open_decoder
from monitor.schema.batch import Batch
from monitor.schema.features import Features, Matrix
from monitor.sources.base import Replay
from monitor.sources.open import open_replay
from monitor.sources.sampling import read_sample, rows_per_message
from monitor.targets.parquet.output import key_digest
from monitor.targets.parquet.shard import KeyedRows, Shard
from monitor.targets.project import drawn, usable

log = logging.getLogger(__name__)

_SHARD_OFFSETS = 100_000
_NO_WITNESS = "-"
_WITNESS_OFFSETS = 8  # the very last may be a transaction's marker


@dataclass(frozen=True)
class TopicShard:
    origin: SourceConfig
    series: str  # the same for a partition's shards for as long as its offsets keep their meaning
    partition: int
    span: range
    witness: str = _NO_WITNESS  # of its last message, to tell later whether the partition is still the same one
    folder = ""
    exact = False  # tombstones, aborted records and retention leave gaps

    @property
    def id(self) -> str:
        return key_digest(self.source)

    @property
    def source(self) -> str:
        return f"partition {self.partition} offsets {self.span.start} {self.span.stop} {self.series} {self.witness}"

    @property
    def size(self) -> int:
        return len(self.span)

    def batches(self, features: Features, first_rows: int = 0) -> Generator[KeyedRows, None, None]:
        decoder = open_decoder(self.origin, features.projected)
        with closing(open_replay(self.origin)) as replay:
            for messages in replay.read(self.partition, [self.span]):
                batch = decode_batch(decoder, messages)
                yield KeyedRows(self._keys(batch), batch.rows)

    def _keys(self, batch: Batch) -> pa.RecordBatch:
        """The rows of a message that holds several are told apart by their places in it."""
        places = np.where(batch.counts[batch.owners] > 1, batch.places, -1).tolist()
        rows = zip(batch.offsets.tolist(), places, strict=True)
        ids = pa.array([f"{self.partition}:{at}" + (f":{i}" if i >= 0 else "") for at, i in rows], pa.string())
        return pa.record_batch({"id": ids, "partition": batch.partitions, "offset": batch.offsets})


class TopicInput:
    def __init__(self, origin: SourceConfig) -> None:
        self._origin = origin
        self._identity = key_digest(origin.kafka and origin.kafka.topic)[:8]

    def describe(self, features: Features | None) -> str:
        ranges = self._retained()
        return f"{sum(map(len, ranges.values())):,} retained offsets in {len(ranges)} partition(s) of the source"

    def snapshot(self) -> dict[str, Any]:
        return self._snapshot(self._retained())

    def plan(self, features: Features, earlier: list[str]) -> tuple[dict[str, Any], list[Shard]]:
        old = [self._shard(source) for source in earlier]
        shards: list[Shard] = []
        with closing(open_replay(self._origin)) as replay:
            ranges = replay.extent()
            for partition, retained in sorted(ranges.items()):
                shards += self._extend(replay, partition, retained, [s for s in old if s.partition == partition])
        return self._snapshot(ranges), shards

    def sample(self, features: Features, count: int) -> Matrix | None:
        decoder = open_decoder(self._origin, features)
        with closing(open_replay(self._origin)) as replay:
            ranges = replay.extent()
            offsets = math.ceil(count / rows_per_message(replay, ranges, self._origin, features.widths))
            stretches = read_sample(replay, ranges, offsets)
            return drawn([usable(features, decoder.decode(messages.values)) for messages in stretches], count)

    def _retained(self) -> dict[int, range]:
        with closing(open_replay(self._origin)) as replay:
            return replay.extent()

    def _snapshot(self, ranges: dict[int, range]) -> dict[str, Any]:
        return {"source": self._identity, "ends": {str(partition): span.stop for partition, span in ranges.items()}}

    def _shard(self, source: str) -> TopicShard:
        _, partition, _, start, stop, series, witness = source.split()
        return TopicShard(self._origin, series, int(partition), range(int(start), int(stop)), witness)

    def _extend(self, replay: Replay, partition: int, retained: range, old: list[TopicShard]) -> list[TopicShard]:
        series, start = self._identity, retained.start
        if old and not self._continues(replay, retained, old[-1]):
            log.warning("partition %d is not the one that was projected; starting again from what it holds", partition)
            series, old = self._identity + key_digest(old[-1].series)[:8], []
        elif old:
            series, start = old[-1].series, max(start, old[-1].span.stop)
            if missed := start - old[-1].span.stop:
                log.warning("%d offsets of partition %d expired before they could be projected", missed, partition)
        new = [TopicShard(self._origin, series, partition, span) for span in _aligned(range(start, retained.stop))]
        if new:
            new[-1] = replace(new[-1], witness=_witness(replay, partition, new[-1].span[-_WITNESS_OFFSETS:]))
        return old + new

    def _continues(self, replay: Replay, retained: range, last: TopicShard) -> bool:
        if not last.series.startswith(self._identity) or retained.stop < last.span.stop:
            return False
        if last.witness == _NO_WITNESS or (offset := int(last.witness.partition(":")[0])) not in retained:
            return True
        return _witness(replay, last.partition, range(offset, offset + 1)) in (last.witness, _NO_WITNESS)


def _witness(replay: Replay, partition: int, span: range) -> str:
    found = [f"{m.offsets[-1]}:{key_digest(bytes(m.values[-1]))[:8]}" for m in replay.read(partition, [span]) if len(m)]
    return found[-1] if found else _NO_WITNESS


def _aligned(offsets: range) -> Iterator[range]:
    """Cut at fixed offsets, so that a resumed job finds its shards although both ends of the topic have moved."""
    start = offsets.start
    while start < offsets.stop:
        stop = min((start // _SHARD_OFFSETS + 1) * _SHARD_OFFSETS, offsets.stop)
        yield range(start, stop)
        start = stop
