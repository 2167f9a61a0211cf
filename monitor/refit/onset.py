"""Where a change began: the first window of the streak that shows it. A refit learns from there on."""

from typing import NamedTuple

from monitor.detection.verdict import State, Streak, Verdict

_CHANGES: tuple[State, ...] = ("drifted", "shifted")


class Onset(NamedTuple):
    """The start of a streak: its record time, and its offsets in the partitions that one replica holds."""

    time: float | None
    offsets: dict[int, int]


def rising(streak: Streak) -> State | None:
    """The worst change that the streak shows, or is on its way to showing."""
    return next((state for state in _CHANGES if streak.state == state or streak.runs.get(state)), None)


def next_onset(onset: Onset | None, before: Streak, verdict: Verdict, window_start: Onset) -> Onset | None:
    """The onset once a window is judged. A shift that becomes a drift begins again, and a broken window has none."""
    change = rising(verdict.streak)
    if verdict.finding == "broken" or not change:
        return None
    return window_start if onset is None or change == "drifted" != rising(before) else onset
