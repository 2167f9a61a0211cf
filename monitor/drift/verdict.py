"""What is said about a window. Every number here is finite."""

from typing import Literal

import msgspec

State = Literal["warming", "healthy", "shifted", "drifted", "broken", "stale"]


class Reading(msgspec.Struct, frozen=True):
    """One signal: its mean over the window's scored rows, its level in training, and the most that is normal."""

    value: float
    baseline: float
    limit: float


class Blame(msgspec.Struct, frozen=True):
    feature: str
    contribution: float  # share of the change, 0 to 1
    shift: float  # of the mean, in training standard deviations
    spread: float  # standard deviation over that in training
    missing: float  # share of rows


class Fault(msgspec.Struct, frozen=True):
    """Evidence that the input is broken rather than changed."""

    kind: Literal["invalid", "missing", "stuck", "rescaled"]
    feature: str | None
    detail: str


class Streak(msgspec.Struct, frozen=True):
    """All that patience remembers between windows. Small enough for an offset commit's metadata."""

    state: State = "warming"
    # For each of `shifted`, `drifted` and `broken`: how many windows in a row, up to the last, showed it.
    runs: dict[State, int] = {}


class Verdict(msgspec.Struct, frozen=True):
    start: int  # index of the window's first row in the stream
    rows: int  # valid or not
    scored: int
    readings: dict[str, Reading]  # `error`, `t2`, `residual`, and `category` if there are any; empty if none scored
    exceeded: tuple[str, ...]
    faults: tuple[Fault, ...]
    blame: tuple[Blame, ...]  # at most ten, the worst first
    finding: State  # of this window alone
    streak: Streak  # after this window

    @property
    def state(self) -> State:
        """The state with patience applied."""
        return self.streak.state
