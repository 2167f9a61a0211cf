"""Reading a refit's rows back, and dividing them between the fit and the gates."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from monitor.detection.verdict import State
from monitor.memory import return_freed
from monitor.model.model import Model
from monitor.refit.changepoint import last_change_point, trending
from monitor.refit.gates import windows
from monitor.refit.offsets import OffsetRanges, TooFewRows, eligible, fewest_rows, size, without_ignored
from monitor.refit.readback import Readback
from monitor.refit.settings import LoopSettings
from monitor.schema.features import Matrix
from monitor.schema.messages import Messages
from monitor.schema.rows import Rows
from monitor.sources.base import Replay
from monitor.sources.sampling import newest, read_sample
from monitor.store.records import JobSpec, LedgerState


@dataclass(frozen=True)
class RefitSample:
    rows: Rows  # in time order, from the change onwards
    left_out: int  # how many were read from before that
    held: int  # how many of `rows`, the newest, are kept out of the fit and its baseline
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


def read_eligible(
    readback: Readback,
    settings: LoopSettings,
    model: Model,
    spec: JobSpec,
    state: LedgerState,
    progress: Callable[[int, int], None],
) -> tuple[Rows, NDArray[np.int64], dict[int, int]]:
    """The rows that a job may learn from, the partition and offset of each, and the ends of their ranges.

    A request on drift, or one with a start time, samples its whole range. Any other takes the newest rows.
    """
    least, limit = fewest_rows(spec, settings), settings.most_rows(model.features.width)
    replay, allowed = eligible(readback, settings, spec, state)
    ranges = replay.closed_up(allowed)
    latest = ranges if _bounded(spec) else newest(replay, ranges, limit)
    limit = readback.offsets_for(limit, replay, latest, model.features)
    ranges = latest if _bounded(spec) or size(latest) == min(size(ranges), limit) else newest(replay, ranges, limit)
    total = min(size(ranges), limit)
    rows, origins = readback.decode(model.features, _read(replay, ranges, limit), lambda done: progress(done, total))
    return_freed()
    # Offsets that hold no row, such as transaction markers, are excused once there is no room to read more.
    if len(rows) < (least if total < limit else least // 4):
        raise TooFewRows(len(rows), spec, settings, bool(state.ignored))
    return rows, origins, {partition: span.stop for partition, span in allowed.items()}


def sample_refit_rows(
    readback: Readback,
    settings: LoopSettings,
    parent: Model,
    anchor: Model,
    spec: JobSpec,
    state: LedgerState,
    progress: Callable[[int, int], None],
) -> RefitSample:
    rows, origins, ends = read_eligible(readback, settings, parent, spec, state, progress)
    start = last_change_point(parent, anchor, rows, settings, chosen=_bounded(spec) and spec.trigger == "person")
    count = len(rows) - start
    held = max(min(max(settings.window.rows, count // 10), count // 5), 1)
    again = _try_again_from(parent, rows, start, settings)
    unsettled = None if again is None else ends | {p: span.start for p, span in _ranges(origins[again:]).items()}
    return RefitSample(rows[start:], start, held, _ranges(origins[start:-held]), ends, unsettled)


def earlier_rows(
    readback: Readback, settings: LoopSettings, parent: Model, state: LedgerState, ranges: OffsetRanges, count: int
) -> Matrix:
    """Up to `count` valid rows from before these ranges, out of stretches that the parent's axes describe."""
    replay, retained = without_ignored(readback, state), readback.replay.extent()
    before = replay.closed_up({p: range(span.start, ranges[p].start) for p, span in retained.items() if p in ranges})
    limit = readback.offsets_for(count, replay, before, parent.features)
    rows, _ = readback.decode(parent.features, read_sample(replay, before, limit))
    return only_found(parent, rows, settings, {"healthy", "shifted"}).valid().values[:count]


def only_found(model: Model, rows: Rows, settings: LoopSettings, findings: Collection[State]) -> Rows:
    """Without the windows of any other finding. Rows that fill no window go with the window before them."""
    keep = np.ones(len(rows), dtype=bool)
    for verdict in windows(model, rows, settings):
        keep[verdict.start :] = verdict.finding in findings
    return rows if keep.all() else rows.take(np.flatnonzero(keep))


def _bounded(spec: JobSpec) -> bool:
    return spec.since is not None or bool(spec.offsets)


def _try_again_from(parent: Model, rows: Rows, start: int, settings: LoopSettings) -> int | None:
    """A streak begins with a window, not with the change, so somewhat fewer than `min_rows` rows are enough."""
    least = min(settings.refit.min_rows, len(rows))
    if len(rows) - start < least * 2 // 3:
        return start
    return len(rows) - least // 3 if trending(parent, rows[start:], settings.detect) else None


def _read(replay: Replay, ranges: OffsetRanges, limit: int) -> Iterator[Messages]:
    """The gates judge the very newest rows, so the last fifth of a sample is read whole."""
    if size(ranges) > limit:
        tail = newest(replay, ranges, limit // 5)
        older = {p: span[: len(span) - len(tail.get(p, ()))] for p, span in ranges.items()}
        yield from read_sample(replay, older, limit - size(tail))
        ranges = tail
    yield from read_sample(replay, ranges, limit)


def _ranges(origins: NDArray[np.int64]) -> OffsetRanges:
    offsets = {int(partition): origins[origins[:, 0] == partition, 1] for partition in np.unique(origins[:, 0])}
    return {partition: range(int(found.min()), int(found.max()) + 1) for partition, found in offsets.items()}
