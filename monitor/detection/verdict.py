"""What is said about a window. Every number here is finite."""

from typing import Literal

import msgspec

State = Literal["warming", "healthy", "shifted", "drifted", "broken", "stale"]


class Reading(msgspec.Struct, frozen=True):
    """One signal: its mean over the window's scored rows, its level in training, and the most that is normal."""

    value: float
    baseline: float
    limit: float

    @property
    def over(self) -> bool:
        return self.value > self.limit


class Blame(msgspec.Struct, frozen=True):
    feature: str
    contribution: float  # share of the change, 0 to 1
    shift: float  # of the mean, in training standard deviations; for a category, the share of rows that changed
    spread: float  # standard deviation over that in training
    missing: float  # share of rows


class Fault(msgspec.Struct, frozen=True):
    """Evidence that the input is broken rather than changed."""

    kind: Literal["invalid", "missing", "stuck", "rescaled"]
    feature: str | None
    detail: str  # a sentence that names the feature
    value: float = 0.0  # the share that is invalid or missing, the value it is stuck at, or the factor of its scale


class Streak(msgspec.Struct, frozen=True):
    """All that patience remembers between windows. Small enough for an offset commit's metadata."""

    state: State = "warming"
    # How many windows in a row, up to the last, showed each state. Any unhealthy window shows `shifted`.
    runs: dict[State, int] = {}
    easing: int = 0  # how many windows in a row were milder than `state`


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

    @property
    def top_features(self) -> tuple[str, ...]:
        """The faulty features, then the blamed ones."""
        faulty = [fault.feature for fault in self.faults if fault.feature]
        return tuple(dict.fromkeys(faulty + [blame.feature for blame in self.blame]))[:10]

    def describe(self) -> str:
        """One sentence on this window alone."""
        if self.faults:
            more = [f"and {len(self.faults) - 3} more"] if len(self.faults) > 3 else []
            return "; ".join([fault.detail for fault in self.faults[:3]] + more)
        name = self.exceeded[0] if self.exceeded else "error"
        reading = self.readings[name]
        if not self.exceeded:
            return f"{name} {reading.value:.3g}, limit {reading.limit:.3g}"
        blamed = [each for each in self.blame[:3] if each.contribution >= self.blame[0].contribution / 5]
        return (
            f"{name} {reading.value:.3g} is over its limit of {reading.limit:.3g} (baseline {reading.baseline:.3g}); "
            f"blame: {', '.join(map(_moved, blamed))}"
        )


def _moved(blame: Blame) -> str:
    if abs(blame.shift) > 1 and abs(blame.shift) >= blame.spread - 1:
        return f"{blame.feature} ({blame.shift:+.3g} SD)"
    return blame.feature if 2 / 3 < blame.spread < 1.5 else f"{blame.feature} ({blame.spread:.3g}x the spread)"
