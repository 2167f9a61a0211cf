"""The rows to explain, in time order and in bounded memory, each with its position."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from monitor.config.source import SourceConfig
from monitor.formats.decoder import decode_batch, open_decoder
from monitor.reports.explain.result import Position
from monitor.schema.batch import Batch, Indices
from monitor.schema.features import Features
from monitor.schema.rows import Rows
from monitor.sources.base import Replay
from monitor.sources.sampling import newest, read_sample, rows_per_message

MOST_ROWS = 200_000
_MOST_VALUES = 2**25


@dataclass(frozen=True)
class RowSample:
    rows: Rows
    origins: NDArray[np.int64]  # (n, 3): partition, offset, and place in the message
    times: NDArray[np.float64]
    from_table: bool  # whose offsets are row numbers

    @classmethod
    def gather(
        cls, batches: Iterable[Batch], limit: int, from_table: bool, since: float | None, until: float | None
    ) -> Self | None:
        """Past `limit` rows, it keeps every second, then every fourth, and so on. None if there are no rows."""
        parts: list[Self] = []
        step, seen, held = 1, 0, 0
        for batch in batches:
            times = batch.times
            # A row with no time is kept.
            wanted = np.flatnonzero(~((times < (since or -np.inf)) | (times >= (until or np.inf))))
            whole = cls(batch.rows, np.column_stack([batch.partitions, batch.offsets, batch.places]), times, from_table)
            parts.append(whole._take(wanted[-seen % step :: step]))
            seen, held = seen + len(wanted), held + len(parts[-1].rows)
            while held > limit:
                parts = [cls._concat(parts)._take(np.arange(0, held, 2))]
                step, held = 2 * step, len(parts[0].rows)
        return cls._concat(parts) if held else None

    def position(self, index: int) -> Position:
        partition, offset, place = self.origins[index].tolist()
        time = float(self.times[index]) if np.isfinite(self.times[index]) else None
        return Position(row=offset, time=time) if self.from_table else Position(None, partition, offset, place, time)

    def _take(self, indices: Indices) -> Self:
        if len(indices) == len(self.rows):
            return self
        return type(self)(self.rows.take(indices), self.origins[indices], self.times[indices], self.from_table)

    @classmethod
    def _concat(cls, parts: list[Self]) -> Self:
        origins, times = np.concatenate([p.origins for p in parts]), np.concatenate([p.times for p in parts])
        return cls(Rows.concat([part.rows for part in parts]), origins, times, parts[0].from_table)


def row_limit(features: Features) -> int:
    return min(MOST_ROWS, _MOST_VALUES // features.width)


def source_batches(
    replay: Replay, source: SourceConfig, features: Features, since: float | None, until: float | None
) -> Iterator[Batch]:
    """The newest messages, or with `since` a sample that is spread over the whole span."""
    extent, decoder = replay.extent(since, until), open_decoder(source, features)
    limit = max(int(row_limit(features) / rows_per_message(replay, extent, source, features.columns)), 1)
    extent = newest(replay, extent, limit) if since is None else extent
    return (decode_batch(decoder, messages) for messages in read_sample(replay, extent, limit))
