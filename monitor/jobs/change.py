"""Where, in rows that were read back, the present behaviour begins.

Earlier rows would bend a candidate's axes and widen its limits. Each index returned leaves at least `keep` rows.
"""

import numpy as np

from monitor.config.detect import WindowConfig
from monitor.config.root import Config
from monitor.drift.verdict import Verdict
from monitor.model.features import Rows
from monitor.model.model import Model
from monitor.model.scoring import score
from monitor.model.watch import Watch, judge

_LASTING_WINDOWS = 2
_SCORED_AT_ONCE = 8192


def after_onset(parent: Model, rows: Rows, keep: int, config: Config) -> int:
    """Where the rows turn from the parent's normal to the level of the newest ones.

    A streak begins with a window, and the change came somewhere inside it. The estimate is the lowest point of the
    cumulative sum about the midway level.
    """
    spare = len(rows) - keep
    if spare <= 0:
        return 0
    verdict = _present(parent, rows, keep, config)
    signal = next((name for name in ("error", "t2") if name in verdict.exceeded), None)
    if signal is None:  # no score for each row shows this change, so a whole window is left out
        return min(config.window.rows, spare // 2) if verdict.exceeded else 0
    blocks = range(0, len(rows), _SCORED_AT_ONCE)
    values = np.concatenate([getattr(score(parent, rows[at : at + _SCORED_AT_ONCE]), signal) for at in blocks])
    values = np.minimum(values, np.nanquantile(values[-verdict.rows :], 0.99))
    midway = (verdict.readings[signal].baseline + np.nanmean(values[-verdict.rows :])) / 2
    return int(np.argmin(np.nancumsum(np.concatenate([[0], values[:spare] - midway]))))


def latest_stretch(parent: Model, rows: Rows, keep: int, config: Config) -> int:
    """With no onset to go by: past the last stretch that the parent judges otherwise than it does the newest rows."""
    if len(rows) <= keep:
        return 0
    present = _condition(_present(parent, rows, keep, config))
    window = WindowConfig(min(config.window.rows, max(keep // 4, 1)))
    start = unlike = 0
    for verdict in Watch(parent, window, config.detect).feed(rows).verdicts:
        unlike = 0 if _condition(verdict) == present else unlike + 1
        if unlike >= _LASTING_WINDOWS:
            start = min(verdict.start + verdict.rows, len(rows) - keep)
    return start + after_onset(parent, rows[start:], keep, config)


def _present(parent: Model, rows: Rows, keep: int, config: Config) -> Verdict:
    return judge(parent, rows[-max(keep // 2, 1) :], config.window, config.detect)


def _condition(verdict: Verdict) -> str:
    return "drifted" if verdict.finding == "shifted" else verdict.finding
