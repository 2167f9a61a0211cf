"""What normal looks like, measured on rows that the model did not see."""

from dataclasses import dataclass
from itertools import pairwise

from monitor.arrays import Array
from monitor.detection.categories import Category
from monitor.detection.levels import Levels
from monitor.detection.limits import ControlChart
from monitor.detection.profile import FeatureProfile
from monitor.detection.quadratic_forms import Shrinkage

FOLDS = 5


def folds(n: int) -> list[slice]:
    """Contiguous parts of `n` rows in time order, each to be held out once."""
    count = min(FOLDS, n)
    return [slice(start, stop) for start, stop in pairwise(n * i // count for i in range(count + 1))]


@dataclass(frozen=True, eq=False)
class Baseline:
    """Nothing here depends on the window or alarm settings, so those change without a refit."""

    levels: Levels
    damping: Shrinkage
    # (m, width), in the features' own units: where the first fit's rows wandered about their mean. Refits pass it on.
    course: Array
    columns: FeatureProfile
    categories: tuple[Category, ...]
    # The share of gaps in each feature, then in each category, then of invalid rows: overall, and in windows.
    gap_shares: Array
    gaps: ControlChart
    sample_errors: Array  # of at most 2,000 held-out rows, uncapped
