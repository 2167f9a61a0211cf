"""Which offsets a refit may learn from."""

from collections.abc import Mapping

from monitor.config.root import Config
from monitor.errors import InputError, Refused
from monitor.sources.base import Replay
from monitor.sources.open import open_replay
from monitor.store.records import JobSpec, Setback

OffsetRanges = dict[int, range]


class TooFewRows(Refused):
    def __init__(self, found: int, spec: JobSpec, config: Config) -> None:
        if spec.offsets or (spec.since is not None and spec.trigger != "person"):
            where = "have come since the drift began"
        else:
            where = "are retained" + ("" if spec.since is None and spec.until is None else " in that time")
        super().__init__(f"only {found:,} rows {where}, and a refit needs {config.refit.min_rows:,} (refit.min_rows)")


def replay_of(config: Config) -> Replay:
    if not (config.source.kafka or config.source.file):
        raise InputError("a refit reads its rows back from `source`, and the config names none; give --config")
    return open_replay(config.source)


def require_record_times(config: Config, since: float | None, until: float | None = None) -> None:
    """A file source would ignore the times that a person gave."""
    if config.source.file and (since, until) != (None, None):
        option = "--until" if since is None else "--since"
        raise InputError(f"{option} goes by record time, which the lines of a file source do not have")


def size(extent: OffsetRanges) -> int:
    return sum(map(len, extent.values()))


def eligible(replay: Replay, config: Config, spec: JobSpec, setback: Setback | None) -> OffsetRanges:
    """The retained offsets that the spec allows. Raises TooFewRows."""
    if spec.trigger == "person":
        require_record_times(config, spec.since, spec.until)
    extent = replay.extent(spec.since, spec.until)
    if spec.offsets:
        extent = _from_onset(replay.extent(), extent, spec)
    if setback and spec.trigger in ("drifted", "shifted"):
        # Rows that have failed a gate once would spoil every later attempt.
        extent |= _from(extent, setback.offsets)
    if size(extent) < config.refit.min_rows:
        raise TooFewRows(size(extent), spec, config)
    return extent


def _from_onset(retained: OffsetRanges, by_time: OffsetRanges, spec: JobSpec) -> OffsetRanges:
    """Offsets are exact where the watcher knew them. Other partitions go by time, or failing that by count."""
    known = _from(retained, spec.offsets)
    if spec.since is not None or not known:
        return by_time | known
    typical = size(known) // len(known)
    return {partition: span[max(len(span) - typical, 0) :] for partition, span in retained.items()} | known


def _from(extent: OffsetRanges, offsets: Mapping[int, int]) -> OffsetRanges:
    """An offset past the end belongs to a topic that has since been made again, and is ignored."""
    return {
        partition: range(max(span.start, offsets[partition]), span.stop)
        for partition, span in extent.items()
        if offsets.get(partition, span.stop + 1) <= span.stop
    }
