"""Hysteresis: from the findings of single windows to a state that a team can page on."""

from monitor.detection.verdict import State, Streak

_MILDEST_FIRST: tuple[State, ...] = ("healthy", "shifted", "drifted", "broken")


def advance(streak: Streak, finding: State, exceeded: tuple[str, ...], patience: int) -> Streak:
    """A state is entered after `patience` windows in a row that show it, and left after as many that are milder.

    Any unhealthy window counts towards `shifted`, so findings that alternate cannot hold back an alert.
    """
    shown: dict[State, bool] = {
        "healthy": finding == "healthy",
        "shifted": finding != "healthy",
        "drifted": "error" in exceeded,
        "broken": finding == "broken",
    }
    runs = {state: streak.runs.get(state, 0) + 1 for state, seen in shown.items() if seen}
    state = streak.state if streak.state in _MILDEST_FIRST else "healthy"
    easing = streak.easing + 1 if _rank(finding) < _rank(state) else 0
    lasting = max((state for state, run in runs.items() if run >= patience), key=_rank, default=None)
    if lasting == "healthy" or (lasting and _rank(lasting) > _rank(state)):
        return Streak(lasting, runs)
    if easing >= patience:
        return Streak(lasting or "shifted", runs)
    return Streak(state, runs, easing)


def _rank(state: State) -> int:
    return _MILDEST_FIRST.index(state)
