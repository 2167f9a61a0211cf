"""What each feature looked like in training: enough to describe a change, and to tell broken from changed."""

from typing import Self

import numpy as np
from msgspec import field
from msgspec.structs import replace
from numpy.typing import NDArray

from monitor.arrays import Array, Mask, blocks, sample
from monitor.detection.stored import Stored
from monitor.pca.pca import Pca

# How far outside its range in training a feature must be to count as broken rather than changed: past any growth
# between two windows, and short of the 60, 100 and 1,000 of common changes of units.
UNIT_FACTOR = 20

_OFTEN = 0.5  # two rows at random agree as often as if one value had this share
_BLOCK = 32  # rows to a median
_MOST_CELLS = 1 << 20


class FeatureProfile(Stored, frozen=True):
    """Each array is (width,). `mean` and `deviation` are in the model's scaled units, the magnitudes in raw ones."""

    mean: Array = field(name="mean")
    deviation: Array = field(name="deviation")  # zero for a constant
    longest_run: Array = field(name="stillest")  # of one value, in rows; infinite where long runs are normal
    # The range of the median magnitude over short blocks; zero and infinite for a sparse feature.
    smallest: Array = field(name="smallest")
    largest: Array = field(name="largest")
    # Scaled: how far from the mean all but one value in 200 lie; infinite for a sparse feature.
    reach: Array = field(name="reach")

    @classmethod
    def measure(cls, values: Array, tame: Mask, pca: Pca) -> Self:
        """From valid rows in time order. Only the `tame` ones count towards the mean and the deviation."""
        runs = _longest_runs(values)
        # A feature that changed only a few times has not shown how long it can rest.
        longest_run = np.where((runs > max(len(values) / 20, 1)) | pca.constant, np.inf, runs)
        mean, deviation = _moments(values, tame, pca)
        smallest, largest = _magnitudes(values, pca)
        rows = np.random.default_rng(0).permutation(sample(values, max(_MOST_CELLS // 4 // values.shape[1], 400)))
        away = np.abs(pca.scaled(rows) - mean)
        reach = np.maximum(np.quantile(away, 0.995, axis=0, method="higher"), 3 * deviation)
        reach = np.where(np.isinf(largest + longest_run), np.inf, reach)
        # A feature that often has one value can have it in every row of a real subpopulation.
        often = (rows[1:] == rows[:-1]).mean(axis=0) > _OFTEN**2 if len(rows) > _BLOCK else False
        return cls(mean, deviation, np.where(often, np.inf, longest_run), smallest, largest, reach)

    def wild(self, scaled: Array, columns: slice | NDArray[np.intp]) -> Mask:
        """Which scaled values of these columns lie as far out as a sentinel, or a value in another unit."""
        return np.abs(scaled - self.mean[columns]) > UNIT_FACTOR * self.reach[columns]

    def at_least(self, other: "FeatureProfile") -> Self:
        return replace(
            self,
            longest_run=np.maximum(self.longest_run, other.longest_run),
            smallest=np.minimum(self.smallest, other.smallest),
            largest=np.maximum(self.largest, other.largest),
            reach=np.where(np.isinf(other.reach), np.inf, self.reach),
        )


def _moments(values: Array, tame: Mask, pca: Pca) -> tuple[Array, Array]:
    step = max(min(values.size // (2 * _MOST_CELLS), len(values) // 2000), 1)
    values, tame = values[::step], tame[::step]
    count, total, squares = np.zeros((3, values.shape[1]))
    for block in blocks(*values.shape):
        part = values[block][tame[block]]
        scaled = pca.scaled(part)
        count += len(part) - np.isnan(part).sum(axis=0)
        total += scaled.sum(axis=0)
        squares += np.einsum("ij,ij->j", scaled, scaled)
    mean = total / np.maximum(count, 1)
    deviation = np.sqrt(np.maximum(squares / np.maximum(count, 1) - mean**2, 0))
    return mean, np.where(deviation > 1e-6 * np.abs(mean), deviation, 0) * ~pca.constant


def _longest_runs(values: Array) -> Array:
    """A gap does not end a run, and is not part of its length."""
    longest = np.ones(values.shape[1])
    repeats = np.zeros(values.shape[1], dtype=bool)
    for block in blocks(*values.shape):
        part = values[max(block.start - 1, 0) : block.stop]
        repeats |= ((part[1:] == part[:-1]) | np.isnan(part[1:])).any(axis=0)
    for index in np.flatnonzero(repeats):
        column = values[:, index].copy()
        column = column[~np.isnan(column)]
        changes = np.flatnonzero(column[1:] != column[:-1])
        longest[index] = max(np.diff(changes, prepend=-1, append=len(column) - 1).max(), 1)
    return longest


def _magnitudes(values: Array, pca: Pca) -> tuple[Array, Array]:
    size = min(_BLOCK, len(values))
    count = len(values) // size
    most = max(_MOST_CELLS // (size * values.shape[1]), 32)
    stretches = values[: count * size].reshape(count, size, -1)[:: -(-count // most)]
    # Sorting puts the gaps last.
    ordered = np.sort(np.abs(stretches).transpose(0, 2, 1), axis=2)
    middle = (size - np.isnan(ordered).sum(axis=2, keepdims=True)) // 2
    medians = np.take_along_axis(ordered, middle, axis=2)[..., 0].astype(np.float64)
    sparse = ((medians > 0).sum(axis=0) <= (medians == 0).sum(axis=0)) | pca.constant
    return np.where(sparse, 0, np.fmin.reduce(medians)), np.where(sparse, np.inf, np.fmax.reduce(medians))
