"""Where, in rows that were read back, the present behaviour begins, and whether it has come to rest.

A refit takes all the variation in its rows for normal. Rows from before a change, or from the middle of a gradual one,
would bend the candidate's axes and widen its limits until it saw nothing.
"""

from itertools import pairwise

from monitor.config.detect import DetectConfig, WindowConfig
from monitor.errors import InputError
from monitor.model.detector import WindowedDetector, judge
from monitor.model.model import Model
from monitor.model.refit import refit
from monitor.refit.settings import LoopSettings
from monitor.schema.batch import Batch
from monitor.schema.rows import Rows

_LASTING_WINDOWS = 2


def last_change_point(parent: Model, anchor: Model, rows: Rows, settings: LoopSettings, chosen: bool) -> int:
    """The row after the last lasting stretch that a model of the newest rows would not call healthy.

    A span that a person has `chosen` is kept whole, unless it reaches back to before the change.
    """
    least = settings.refit.min_rows
    newest = rows[-min(max(least // 4, 5 * parent.k), least // 2) :]
    present = judge(parent, newest, settings.detect).finding
    if present == "healthy":
        return 0 if chosen else _after_last(parent, rows, len(newest), settings, healthy=False)
    if chosen and not _after_last(parent, rows, len(newest), settings, healthy=True):
        return 0
    try:
        probe = refit(parent, newest, None, ranges=None, anchor=anchor)
    except InputError:  # the newest rows are too broken to fit, which the quality gate will explain
        return 0
    return _after_last(probe, rows, len(newest), settings, healthy=False)


def trending(parent: Model, rows: Rows, detect: DetectConfig) -> bool:
    """Whether a signal moves one way through the thirds of the rows, by far more than it does in healthy traffic."""
    edges = [len(rows) * i // 3 for i in range(4)]
    thirds = [judge(parent, rows[start:stop], detect) for start, stop in pairwise(edges)]
    signal = next((name for name in thirds[-1].exceeded if thirds[-1].readings[name].additive), None)
    if signal is None or not all(signal in third.readings for third in thirds):
        return False
    first, middle, last = (third.readings[signal] for third in thirds)
    low, high = sorted((first.value, last.value))
    return low < middle.value < high and high * last.baseline**2 > low * last.limit**2


def _after_last(model: Model, rows: Rows, keep: int, settings: LoopSettings, healthy: bool) -> int:
    """The end of the last run of windows that are `healthy`, or are not. The newest `keep` rows are not looked at."""
    size = min(settings.window.rows, max(settings.refit.min_rows // 20, 20))
    older = rows[: max(len(rows) - keep, 0)]
    # Nothing is known of what came before, so a run may already be under way.
    end, run = 0, _LASTING_WINDOWS - 1
    for verdict in WindowedDetector(model, WindowConfig(size), settings.detect).feed(Batch.of(older)).verdicts:
        run = run + 1 if (verdict.finding == "healthy") == healthy else 0
        if run >= _LASTING_WINDOWS:
            end = verdict.start + verdict.rows
    return len(older) if len(older) - end < size and end else end
