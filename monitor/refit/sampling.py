"""Reading a refit's rows back, and dividing them between the fit and the gates."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from monitor.config.root import Config
from monitor.formats.decoder import decode_batch, open_decoder
from monitor.model.model import Model
from monitor.refit.changepoint import last_change_point, trending
from monitor.refit.offsets import OffsetRanges, TooFewRows, eligible, replay_of, size
from monitor.schema.messages import Messages
from monitor.schema.rows import Rows
from monitor.sources.base import Replay
from monitor.sources.sampling import newest, read_sample
from monitor.store.records import JobSpec, Setback

# Wide rows are sampled more thinly, but never below `min_rows`.
MAX_VALUES = 2**25


@dataclass(frozen=True)
class RefitSample:
    rows: Rows  # in time order, from the change onwards
    held: int  # how many of them, the newest, are kept out of the fit and its baseline
    ranges: OffsetRanges  # that hold the others
    ends: dict[int, int]  # of all that was read
    # Set while the data is still changing, or has only just stopped: the offsets from which to try again.
    unsettled: dict[int, int] | None

    @property
    def training(self) -> Rows:
        return self.rows[: -self.held]

    @property
    def held_out(self) -> Rows:
        return self.rows[-self.held :]


def sample_refit_rows(
    config: Config, parent: Model, spec: JobSpec, setback: Setback | None, progress: Callable[[int, int], None]
) -> RefitSample:
    """A request on drift, or one with a start time, samples its whole range. Any other takes the newest rows."""
    least = config.refit.min_rows
    limit = min(config.refit.max_rows, max(least, MAX_VALUES // parent.features.width))
    bounded = spec.since is not None or bool(spec.offsets)
    with closing(replay_of(config)) as replay:
        extent = eligible(replay, config, spec, setback)
        extent = extent if bounded else newest(replay, extent, limit)
        total = min(size(extent), limit)
        rows, origins = _decode(config, parent, _read(replay, extent, limit), lambda done: progress(done, total))
    # Offsets that hold no row, such as transaction markers, are excused once there is no room to read more.
    if len(rows) < (least if total < limit else least // 4):
        raise TooFewRows(len(rows), spec, config)
    start = last_change_point(parent, rows, config, chosen=bounded and spec.trigger == "person")
    count = len(rows) - start
    held = max(min(max(config.window.rows, count // 10), count // 5), 1)
    ends = {partition: span.stop for partition, span in extent.items()}
    again = _try_again_from(parent, rows, start, min(least, len(rows)), config)
    unsettled = None if again is None else ends | {p: span.start for p, span in _ranges(origins[again:]).items()}
    return RefitSample(rows[start:], held, _ranges(origins[start:-held]), ends, unsettled)


def _try_again_from(parent: Model, rows: Rows, start: int, least: int, config: Config) -> int | None:
    """A streak begins with a window, not with the change, so somewhat fewer than `least` rows are enough."""
    if len(rows) - start < least * 2 // 3:
        return start
    return len(rows) - least // 3 if trending(parent, rows[start:], config) else None


def _read(replay: Replay, extent: OffsetRanges, limit: int) -> Iterator[Messages]:
    """The gates judge the very newest rows, so the last fifth of a sample is read whole."""
    if size(extent) > limit:
        tail = newest(replay, extent, limit // 5)
        older = {p: span[: len(span) - len(tail.get(p, ()))] for p, span in extent.items()}
        yield from read_sample(replay, older, limit - size(tail))
        extent = tail
    yield from read_sample(replay, extent, limit)


def _decode(
    config: Config, parent: Model, batches: Iterator[Messages], progress: Callable[[int], None]
) -> tuple[Rows, NDArray[np.int64]]:
    """The rows, and the (n, 2) partition and offset of each."""
    decoder = open_decoder(config.source, parent.features)
    parts, origins, done = [decoder.decode([])], [np.empty((0, 2), np.int64)], 0
    for messages in batches:
        batch = decode_batch(decoder, messages)
        parts.append(batch.rows)
        origins.append(np.column_stack([batch.partitions, batch.offsets]))
        done += len(messages)
        progress(done)
    return Rows.concat(parts), np.concatenate(origins)


def _ranges(origins: NDArray[np.int64]) -> OffsetRanges:
    offsets = {int(partition): origins[origins[:, 0] == partition, 1] for partition in np.unique(origins[:, 0])}
    return {partition: range(int(found.min()), int(found.max()) + 1) for partition, found in offsets.items()}
