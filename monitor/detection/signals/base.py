"""What a signal is. Its fields are its reference: all that it learnt from training, as the artefact holds it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, NamedTuple, Self

from monitor.arrays import Array
from monitor.detection.limits import normal_quantile
from monitor.detection.stored import Stored
from monitor.detection.verdict import CategoryShare, Fault, FeatureSummary, Reading, SegmentFinding, ShareTest
from monitor.detection.window import Window
from monitor.pca.pca import Pca
from monitor.schema.features import Features
from monitor.schema.rows import Rows


@dataclass(frozen=True)
class Normal:
    """Valid rows in time order, to be taken as normal."""

    features: Features
    pca: Pca
    rows: Rows
    statistics: Array  # (3, n), under a model that did not see these rows
    floors: Array  # (3,): the least that each statistic counts for
    margins: Array  # (3,): room for a trend or a season that the rows did not span
    versioned_by: str | None = None
    segments: tuple[str, ...] = ()


class Tolerance(NamedTuple):
    rate: float  # of false alarms, for this signal alone
    min_rise: float


@lru_cache(maxsize=256)
def bonferroni(usual_rate: float, rate: float) -> Reading:
    """The usual reading of the worst of many z-scores, and its limit, from the rates for each one."""
    usual = round(normal_quantile(usual_rate), 4)
    return Reading(usual, usual, round(normal_quantile(rate), 4), additive=False)


@dataclass(frozen=True)
class Statistic:
    """What a signal found in a window."""

    reading: Reading
    tests: tuple[ShareTest, ...] = ()
    features: tuple[FeatureSummary, ...] = ()  # of columns that are not in the PCA
    categories: tuple[CategoryShare, ...] = ()
    segments: tuple[SegmentFinding, ...] = ()
    segments_left_out: int = 0
    untracked_rows: int = 0
    explained_by_mix: bool = False  # the window holds only some of the segments, and each is as it was


class Suspect(NamedTuple):
    feature: str
    weight: float  # about twice the Kullback-Leibler divergence of a row, so that signals can be compared
    detail: str
    shift: float | None = None  # where the window has none for this feature


class Signal(Stored, frozen=True, tag_field="signal"):
    name: ClassVar[str]
    title: ClassVar[str]
    # Suspects are asked for from 0 upwards: first of signals that look at a feature alone.
    indirection: ClassVar[int] = 0

    @classmethod
    def calibrate(cls, normal: Normal, anchor: Self | None) -> Self | None:
        """None where the signal does not apply. For a refit, `anchor` is this signal in the anchor model."""
        raise NotImplementedError

    def accept(self, normal: Normal) -> "Signal":
        """With limits that pass these rows too."""
        raise NotImplementedError

    def keep(self, window: Window, rows: Rows, statistics: Array) -> None:
        """Adds what it needs of these rows to the window's `kept` or `memory`. Most signals need only the sample."""

    def read(self, window: Window, tolerance: Tolerance) -> Statistic:
        raise NotImplementedError

    def expected(self, size: int, tolerance: Tolerance) -> Reading:
        """The reading of a typical training window of this size."""
        raise NotImplementedError

    def faults(self, window: Window, statistic: Statistic) -> Iterable[Fault]:
        """The signatures of broken input that it can tell. This and the rest are asked only when it is over."""
        return ()

    def excuses(self, fault: Fault, statistic: Statistic) -> bool:
        """Whether what a data-quality check found is part of a real change."""
        return False

    def suspects(self, window: Window, statistic: Statistic, named: Collection[str]) -> Iterable[Suspect]:
        """The features that moved, beyond those that are `named` already."""
        return ()
