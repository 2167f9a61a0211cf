"""What `driftmon explain` finds. With `--json`, this is what it prints."""

from typing import Any, Literal

import msgspec

from monitor.detection.verdict import State

GroupKind = Literal["new", "surged", "repeated", "zero"]


class Position(msgspec.Struct, frozen=True, omit_defaults=True):
    """Of a row: its number in a file, from 0, or its message's place in the source."""

    row: int | None = None
    partition: int | None = None
    offset: int | None = None
    place: int = 0  # among the rows of its message
    time: float | None = None  # record time, in epoch seconds


class Bin(msgspec.Struct, frozen=True):
    """Shares of rows."""

    label: str
    before: float | None  # None where neither the model nor the rows that were read can say
    after: float


class MeanAndSd(msgspec.Struct, frozen=True):
    mean: float
    sd: float


class FeatureChange(msgspec.Struct, frozen=True):
    feature: str
    detail: str
    began: Position
    histogram: tuple[Bin, ...]  # empty for a vector
    before: MeanAndSd | None = None  # of a number
    after: MeanAndSd | None = None


class Difference(msgspec.Struct, frozen=True):
    """A column that is unlike training over all the rows read, though no alert would have said so."""

    feature: str
    distance: float  # total variation, from 0 to 1
    histogram: tuple[Bin, ...]
    before: MeanAndSd | None = None  # of a number
    after: MeanAndSd | None = None


class Segment(msgspec.Struct, frozen=True):
    """Rows that changed, while those with the column's other values did not."""

    column: str
    value: str
    rows: int
    share: float  # of the incident's rows
    features: tuple[str, ...]  # whose change it carries; empty if it shows only in the reconstruction error


class Example(Position, frozen=True, omit_defaults=True, kw_only=True):
    fields: dict[str, Any]


class Group(msgspec.Struct, frozen=True):
    kind: GroupKind
    share: float
    share_before: float | None  # of a group that surged
    rows: int
    repeated: bool  # whether it is one row, many times
    examples: tuple[Example, ...]


class Explanation(msgspec.Struct, frozen=True, kw_only=True):
    version: str  # that the rows were compared with
    finding: State
    rows_read: int
    passing_windows: int  # that were unhealthy too briefly to alert, where there is no incident
    rows: int  # of the incident, or all that were read if none was found
    began: Position | None  # None if nothing changed
    from_first_row: bool  # so it may have begun before the rows that were read
    ended: Position | None  # None if it lasts to the newest row
    faults: tuple[str, ...]  # those of no single feature
    features: tuple[FeatureChange, ...] = ()
    differences: tuple[Difference, ...] = ()  # where there is no incident; the largest first
    segments: tuple[Segment, ...] = ()
    groups: tuple[Group, ...] = ()
    errors: tuple[Bin, ...] = ()  # the histogram of the reconstruction error
