"""What the newest rows of all partitions say of the pin, its anchor and a candidate. A replica sees only its own."""

from collections.abc import Sequence
from itertools import pairwise

from monitor.config.detect import DetectConfig
from monitor.detection.verdict import Verdict
from monitor.model.detector import judge
from monitor.model.model import Model
from monitor.refit.offsets import size
from monitor.refit.readback import Readback
from monitor.refit.settings import LoopSettings
from monitor.schema.features import Features
from monitor.schema.rows import Rows
from monitor.sources.sampling import newest, read_sample
from monitor.store.records import Trigger


def newest_windows(readback: Readback, features: Features, settings: LoopSettings, now: float) -> list[Rows]:
    """The last `patience` windows, sampled where their span holds more than their count. Empty if rows are lacking."""
    replay, patience, window = readback.replay, settings.detect.patience, settings.window
    count = min(patience * window.rows, settings.most_rows(features.width))
    retained = replay.extent()
    ranges = newest(replay, retained, count)
    if (limit := readback.offsets_for(count, replay, ranges, features)) != count:
        ranges = newest(replay, retained, limit)
    if readback.timed and window.seconds:
        ranges = max(ranges, replay.extent(since=now - patience * window.seconds), key=size)
    rows, _ = readback.decode(features, read_sample(replay, ranges, limit))
    if len(rows) < patience:
        return []
    return [rows[start:stop] for start, stop in pairwise(len(rows) * i // patience for i in range(patience + 1))]


def judge_each(model: Model, windows: Sequence[Rows], detect: DetectConfig) -> list[Verdict]:
    return [judge(model, rows, detect) for rows in windows]


def changed(verdict: Verdict, trigger: Trigger) -> bool:
    """Whether a window shows the kind of change that this request was for, or a worse one."""
    if verdict.finding == "shifted":
        return trigger != "drifted" and not (trigger == "shifted" and verdict.in_segments_only)
    return verdict.finding != "healthy"


def anchor_fits(anchor: Sequence[Verdict], pin: Sequence[Verdict], triggers: Sequence[str], refreshed: bool) -> bool:
    """Whether the pin should go back, given each model's verdicts on the same windows.

    A pin that the schedule `refreshed` never had a cause that could end, so it stays for as long as it fits.
    """
    if all(verdict.finding == "healthy" for verdict in anchor):
        return not refreshed or all(verdict.finding != "healthy" for verdict in pin)
    # A shift that would not have moved the pin off the anchor does not keep it away either.
    if any(changed(verdict, "shifted" if "shifted" in triggers else "drifted") for verdict in anchor):
        return False
    return all(changed(verdict, "drifted") for verdict in pin) or (not refreshed and all(map(_well_inside, anchor)))


def hides_a_fault(anchor: Sequence[Verdict], pin: Sequence[Verdict]) -> bool:
    """Whether the pin, which may have learnt a fault's beginnings, lets pass what the anchor calls broken."""
    return all(verdict.finding == "broken" for verdict in anchor) and any(
        verdict.finding != "broken" for verdict in pin
    )


def _well_inside(verdict: Verdict) -> bool:
    """Hysteresis: an error that hovers about its limit must not move the pin to and fro."""
    error = verdict.readings["error"]
    return error.value <= (error.baseline + error.limit) / 2
