"""Past rows, by offset: from the source, or in a backtest from a file."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from monitor.config.source import SourceConfig
from monitor.errors import InputError
from monitor.formats.decoder import decode_batch, open_decoder
from monitor.schema.batch import Batch
from monitor.schema.features import Features
from monitor.schema.messages import NO_MESSAGES, Messages
from monitor.schema.rows import Rows
from monitor.sources.base import Replay
from monitor.sources.open import open_replay
from monitor.sources.sampling import rows_per_message

Decode = Callable[[Messages], Batch]


@dataclass(frozen=True)
class Readback:
    replay: Replay
    decoder: Callable[[Features], Decode]
    timed: bool  # whether its records have times
    # Over some offsets of a replay, and given a model's columns.
    rows_per_message: Callable[[Replay, Mapping[int, range], Iterable[str]], float]

    def offsets_for(self, rows: int, replay: Replay, ranges: Mapping[int, range], features: Features) -> int:
        """About how many of these offsets hold so many rows."""
        return max(int(rows / self.rows_per_message(replay, ranges, features.columns)), 1)

    def decode(
        self, features: Features, batches: Iterable[Messages], progress: Callable[[int], None] = lambda done: None
    ) -> tuple[Rows, NDArray[np.int64]]:
        """The rows, and the (n, 2) partition and offset of each."""
        decode = self.decoder(features)
        parts, origins, done = [decode(NO_MESSAGES).rows], [np.empty((0, 2), np.int64)], 0
        for messages in batches:
            batch = decode(messages)
            parts.append(batch.rows)
            origins.append(np.column_stack([batch.partitions, batch.offsets]))
            done += len(messages)
            progress(done)
        return Rows.concat(parts), np.concatenate(origins)

    def close(self) -> None:
        self.replay.close()


def open_readback(source: SourceConfig) -> Readback:
    if not (source.kafka or source.file):
        raise InputError("rows are read back from `source`, and the config names none; give --config")

    def count(replay: Replay, ranges: Mapping[int, range], names: Iterable[str]) -> float:
        return rows_per_message(replay, ranges, source, names)

    return Readback(open_replay(source), partial(_decoder, source), not source.file, count)


def _decoder(source: SourceConfig, features: Features) -> Decode:
    return partial(decode_batch, open_decoder(source, features))
