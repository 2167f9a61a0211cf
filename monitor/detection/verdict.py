"""What is said about a window. Every number here is finite."""

from typing import Literal

import msgspec

State = Literal["warming", "healthy", "shifted", "drifted", "broken", "stale"]


class Reading(msgspec.Struct, frozen=True):
    """One signal: its statistic for the window, its level in training, and the most that is normal."""

    value: float
    baseline: float
    limit: float
    additive: bool = True  # a mean over rows, which replicas pool by averaging; others pool by their share tests

    @property
    def over(self) -> bool:
        return self.value > self.limit


class ShareTest(msgspec.Struct, frozen=True):
    """A share of the window's rows that is outside its control limits."""

    signal: str
    feature: str  # empty where it is about whole rows
    test: str  # such as "below 12.5"
    share: float
    baseline: float
    limit: float  # the one that was crossed
    linear: bool = True  # replicas' shares average to the topic's


class FeatureSummary(msgspec.Struct, frozen=True):
    feature: str
    shift: float  # of the mean, in training standard deviations
    spread: float  # standard deviation over that in training
    missing: float  # share of rows


class CategoryShare(msgspec.Struct, frozen=True):
    feature: str
    value: str
    share: float
    baseline: float


class SegmentFinding(msgspec.Struct, frozen=True):
    """A segment that is over its limit."""

    column: str
    value: str
    rows: int  # in this window
    score: float  # a z-score, as the `segments` signal reports
    features: tuple[str, ...]  # that moved within it
    detail: str  # a sentence that names the segment


class Blame(msgspec.Struct, frozen=True):
    """A feature that moved."""

    feature: str
    contribution: float  # share of the change, 0 to 1
    shift: float  # of the mean, in training standard deviations; for a category, the share of rows that changed
    spread: float  # standard deviation over that in training
    missing: float  # share of rows
    signal: str = ""  # that named it
    detail: str = ""  # a sentence that names the feature, and says what happened in its own units


FaultKind = Literal[
    "invalid", "missing", "stuck", "rescaled", "spike", "swapped", "duplicates", "zero_vectors", "norm", "version"
]


class Fault(msgspec.Struct, frozen=True):
    """Evidence that the input is broken rather than changed."""

    kind: FaultKind
    feature: str | None
    detail: str  # a sentence that names the feature
    value: float = 0.0  # the value that is stuck or spikes, the factor of a scale, or else the share of rows affected


class Streak(msgspec.Struct, frozen=True):
    """All that hysteresis remembers between windows. Small enough for an offset commit's metadata."""

    state: State = "warming"
    # How many windows in a row, up to the last, showed each state. Any unhealthy window shows `shifted`.
    runs: dict[State, int] = {}
    easing: int = 0  # how many windows in a row were milder than `state`


class Verdict(msgspec.Struct, frozen=True):
    start: int  # index of the window's first row in the stream
    rows: int  # valid or not
    scored: int
    readings: dict[str, Reading]  # by signal, `error` first; empty if no row was scored
    exceeded: tuple[str, ...]
    faults: tuple[Fault, ...]
    blame: tuple[Blame, ...]  # at most ten, the guiltiest first
    finding: State  # of this window alone
    streak: Streak  # after this window
    tests: tuple[ShareTest, ...] = ()  # the worst first
    features: tuple[FeatureSummary, ...] = ()  # moved or not
    categories: tuple[CategoryShare, ...] = ()  # moved or not
    segments: tuple[SegmentFinding, ...] = ()  # the worst first
    segments_left_out: int = 0  # over their limits too, and not listed
    untracked_rows: int = 0  # of new segments, for which there was no room

    @property
    def in_segments_only(self) -> bool:
        """A few segments have changed, and not the rest. No refit is the answer to that."""
        rows = sum(each.rows for each in self.segments if each.column == self.segments[0].column)
        few = bool(self.segments) and not self.segments_left_out and rows <= self.scored / 2
        return few and "error" not in self.exceeded

    @property
    def state(self) -> State:
        """The state after hysteresis."""
        return self.streak.state

    @property
    def top_features(self) -> tuple[str, ...]:
        """The faulty features, then the blamed ones."""
        faulty = [fault.feature for fault in self.faults if fault.feature]
        return tuple(dict.fromkeys(faulty + [blame.feature for blame in self.blame]))[:10]

    def describe(self) -> str:
        """One sentence on this window alone."""
        if self.faults:
            details = list(dict.fromkeys(fault.detail for fault in self.faults))
            return "; ".join(details[:3] + ([f"and {len(details) - 3} more"] if len(details) > 3 else []))
        name = self.exceeded[0] if self.exceeded else "error"
        reading = self.readings[name]
        if not self.exceeded:
            return f"{name} {reading.value:.3g}, limit {reading.limit:.3g}"
        over = f"{name} {reading.value:.3g} is over its limit of {reading.limit:.3g} (baseline {reading.baseline:.3g})"
        who, what = (
            [each.detail for each in self.segments[:3]],
            [each.detail or each.feature for each in self.blame[:3]],
        )
        details = who + what if self.in_segments_only else what + who
        more = len(self.segments[3:]) + self.segments_left_out
        return ". ".join([over, *dict.fromkeys(details), *([f"{more:,} more segments are over"] if more else [])])
