"""What normal looks like, measured on rows that the model did not see."""

from typing import TYPE_CHECKING, TypeVar, Union

from msgspec import field

from monitor.arrays import Array
from monitor.detection.limits import ControlChart
from monitor.detection.profile import FeatureProfile
from monitor.detection.quadratic_forms import Whitening
from monitor.detection.signals import SIGNALS
from monitor.detection.signals.base import Signal
from monitor.detection.signals.category import COMMON, Category
from monitor.detection.signals.category_mix import CategoryMix
from monitor.detection.stored import Stored

if TYPE_CHECKING:
    AnySignal = Signal
else:
    AnySignal = Union[SIGNALS]  # noqa: UP007

_S = TypeVar("_S", bound=Signal)


class Baseline(Stored, frozen=True):
    """Nothing here depends on the window or alarm settings, so those change without a refit."""

    whitening: Whitening = field(name="whitening")
    signals: tuple[AnySignal, ...] = field(name="signals")
    # (m, width), in the features' own units: the first fit's slow block means, about their mean. Refits pass them on.
    block_means: Array = field(name="block_means")
    profile: FeatureProfile = field(name="profile")
    # The share of gaps in each feature, then in each category, then of invalid rows: overall, and in windows.
    gap_shares: Array = field(name="gap_shares")
    gaps: ControlChart = field(name="gaps")
    sample_errors: Array = field(name="sample_errors")  # of at most 2,000 held-out rows, uncapped

    def category_shares(self, column: str) -> dict[str, float]:
        """The training shares of a category's commonest values."""
        if category := self.signal(Category):
            at = category.names.index(column)
            known, shares = category.known[at], category.limits.centre[-1, at]
        else:
            mixes = self.signal(CategoryMix)
            assert mixes
            known, shares = next((mix.known, mix.shares) for mix in mixes.mixes if mix.column == column)
        return dict(zip(known[:COMMON], shares.tolist(), strict=False))

    def signal(self, kind: type[_S]) -> _S | None:
        return next((signal for signal in self.signals if isinstance(signal, kind)), None)
