"""Which offsets a refit may learn from."""

from collections.abc import Mapping

from monitor.errors import InputError, Refused
from monitor.refit.ignored import WithoutIgnored
from monitor.refit.readback import Readback
from monitor.refit.settings import LoopSettings
from monitor.store.records import JobSpec, LedgerState

OffsetRanges = dict[int, range]


class TooFewRows(Refused):
    def __init__(self, found: int, spec: JobSpec, settings: LoopSettings, ignoring: bool) -> None:
        if spec.offsets or (spec.since is not None and spec.trigger != "person"):
            where = "have come since the drift began"
        else:
            where = "are retained" + ("" if spec.since is None and spec.until is None else " in that time")
        where += ", outside the ignored spans" if ignoring else ""
        least = fewest_rows(spec, settings)
        needs = f"`accept` needs {least:,}" if spec.kind == "accept" else f"a refit needs {least:,} (refit.min_rows)"
        super().__init__(f"only {found:,} rows {where}, and {needs}")


def fewest_rows(spec: JobSpec, settings: LoopSettings) -> int:
    """`accept` fits no axes, so a window's rows are enough for it."""
    return min(settings.refit.min_rows, settings.window.rows) if spec.kind == "accept" else settings.refit.min_rows


def require_times(timed: bool, since: float | None, until: float | None = None) -> None:
    """A source without record times would ignore the times that a person gave."""
    if not timed and (since, until) != (None, None):
        option = "--until" if since is None else "--since"
        raise InputError(f"{option} goes by record time, which the lines of a file source do not have")


def size(ranges: OffsetRanges) -> int:
    return sum(map(len, ranges.values()))


def eligible(
    readback: Readback, settings: LoopSettings, spec: JobSpec, state: LedgerState
) -> tuple[WithoutIgnored, OffsetRanges]:
    """The source without the ignored spans, and the true offsets that the spec allows. Raises TooFewRows."""
    if spec.trigger == "person":
        require_times(readback.timed, spec.since, spec.until)
    ranges = readback.replay.extent(spec.since, spec.until)
    if spec.offsets:
        ranges = _from_onset(readback.replay.extent(), ranges, spec)
    if state.setback and spec.trigger in ("drifted", "shifted"):
        # Rows that have failed a gate once would spoil every later attempt.
        ranges |= _from(ranges, state.setback.offsets)
    replay = without_ignored(readback, state)
    left, least = replay.closed_up(ranges), fewest_rows(spec, settings)
    # Where there are offsets enough, nothing is read: the sample counts its rows anyway.
    if size(left) < least and (found := round(size(left) * readback.rows_per_message(replay, left, ()))) < least:
        raise TooFewRows(found, spec, settings, bool(state.ignored))
    return replay, ranges


def without_ignored(readback: Readback, state: LedgerState) -> WithoutIgnored:
    return WithoutIgnored(readback.replay, state.ignored if readback.timed else ())


def _from_onset(retained: OffsetRanges, by_time: OffsetRanges, spec: JobSpec) -> OffsetRanges:
    """Offsets are exact where the watcher knew them. Other partitions go by time, or failing that by count."""
    known = _from(retained, spec.offsets)
    if spec.since is not None or not known:
        return by_time | known
    typical = size(known) // len(known)
    return {partition: span[max(len(span) - typical, 0) :] for partition, span in retained.items()} | known


def _from(ranges: OffsetRanges, offsets: Mapping[int, int]) -> OffsetRanges:
    """An offset past the end belongs to a topic that has since been made again, and is ignored."""
    return {
        partition: range(max(span.start, offsets[partition]), span.stop)
        for partition, span in ranges.items()
        if offsets.get(partition, span.stop + 1) <= span.stop
    }
