"""Cross-validation in time order, and the correction that makes held-out statistics speak for the final model."""

from itertools import pairwise

import numpy as np

from monitor.arrays import Array

FOLDS = 5  # each fold's model has four fifths of the rows, and costs one more decomposition
_BLOCKS = 50  # ten to a fold
_SHORTEST_BLOCK = 10


def folds(n: int) -> list[slice]:
    """Contiguous parts of `n` rows in time order, each to be held out once."""
    count = min(FOLDS, n)
    return [slice(start, stop) for start, stop in pairwise(n * i // count for i in range(count + 1))]


def for_final_model(held_out: Array, in_sample: Array, folds: int, novelty: float) -> Array:
    """Held-out statistics, brought down by what the final model knows and the folds' models did not.

    Both arrays are (3, n) and positive. A stretch that cost over `novelty` times the usual to hold out was unlike all
    other rows. The final model has learnt it, and left as it is that one event would set the limits.
    With 200 features on 1,000 rows, it brought the misses of a shift of 0.3 SD from 99% to 83%.
    """
    starts, lengths = _blocks(held_out.shape[1])
    costs = np.add.reduceat(held_out, starts, axis=1) / np.add.reduceat(in_sample, starts, axis=1)
    # Where eigenvalues nearly tie at the cut, the folds' models may keep other axes, and score lower by chance. The
    # final model will not do better on new rows than on its own.
    lower = np.minimum(np.median(costs, axis=1, keepdims=True), 1)
    held_out, costs = held_out / lower, costs / lower
    usual = np.median(costs, axis=1, keepdims=True)
    # A fit errs by as much below the truth on its own rows as above it on new ones, in proportion to 1 / rows.
    fewer = folds / (folds - 1)
    optimism = (usual - 1) / (usual + fewer)
    more_rows = (1 + optimism) / (1 + fewer * optimism)
    corrected: Array = held_out * more_rows * np.repeat(np.minimum(novelty * usual / costs, 1), lengths, axis=1)
    return corrected


def last_step(statistics: Array) -> int:
    """The row after a step in level that explains most of a statistic's variation, or 0 if there is none."""
    starts, lengths = _blocks(statistics.shape[1])
    count = len(starts)
    if count < _BLOCKS:
        return 0
    levels = np.add.reduceat(np.log(statistics), starts, axis=1) / lengths
    levels -= levels.mean(axis=1, keepdims=True)
    before = np.arange(1, count - 3)
    between = levels.cumsum(axis=1)[:, before - 1] ** 2 * count / (before * (count - before))
    explained = (between / ((levels**2).sum(axis=1, keepdims=True) + 1e-12)).max(axis=0)
    # The block beside the step may hold rows from both sides.
    return int(starts[before[explained.argmax()] + 1]) if explained.max() > 0.6 else 0


def _blocks(rows: int) -> tuple[list[int], list[int]]:
    count = min(max(rows // _SHORTEST_BLOCK, 1), _BLOCKS)
    edges = np.arange(count + 1) * rows // count
    return edges[:-1].tolist(), np.diff(edges).tolist()
