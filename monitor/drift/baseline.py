"""What normal looks like, measured on rows that the model did not see."""

from dataclasses import dataclass
from itertools import pairwise

FOLDS = 5


def folds(n: int) -> list[slice]:
    """Contiguous parts of `n` rows in time order, each to be held out once."""
    count = min(FOLDS, n)
    return [slice(start, stop) for start, stop in pairwise(n * i // count for i in range(count + 1))]


@dataclass(frozen=True)
class Baseline:
    rows: int
