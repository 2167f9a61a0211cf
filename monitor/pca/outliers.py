"""Finds the handful of wild rows that would otherwise steer the scale and the axes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from monitor.arrays import Array, Mask, blocks, squared_lengths

# In multiples of the reach, the distance from the median within which all but a handful of the rows lie.
_WILD_CELL = 5
_WILD_ROW = 4
# A column that mostly holds one value lives on its bursts, so it reaches at least this many typical bursts.
_BURSTS = 20


@dataclass(frozen=True, eq=False)
class OutlierScreen:
    median: Array  # (width,)
    reach: Array  # (width,); infinite where the column gives no measure
    furthest: float  # the most that a cell of a tame row is off, in reaches
    longest: float  # the most that the squares of those offsets add up to

    def offsets(self, values: Array) -> Array:
        """Each cell's distance from the median, in reaches; zero where it is missing."""
        offsets: Array = values - self.median
        with np.errstate(over="ignore"):
            offsets /= self.reach
        return np.fmax(np.abs(offsets, out=offsets), 0, out=offsets)

    def wild(self, values: Array) -> Mask:
        wild = np.zeros(len(values), dtype=bool)
        for block in blocks(*values.shape):
            offsets = self.offsets(values[block])
            wild[block] = squared_lengths(offsets) > self.longest
            if offsets.max() > self.furthest:
                wild[block] |= offsets.max(axis=1) > self.furthest
        return wild


def sample_size(width: int) -> int:
    """Enough rows to place the 99th percentile, and fewer where sorting them all would slow a fit."""
    return min(max((1 << 18) // width, 1024), 4096)


def screen_outliers(rows: Array) -> OutlierScreen:
    """Learns from a sample of the rows. Under twenty rows there is no telling a wild one, and none is."""
    columns = np.array(rows.T, order="C")
    columns.sort()  # NaN goes last
    counts = len(rows) - np.isnan(columns).sum(axis=1)
    median = np.nan_to_num(_at(columns, counts // 2))
    distances = np.abs(columns - median[:, None])
    distances.sort()
    reach = _at(distances, counts - 1 - _handful(counts))
    bursts = np.count_nonzero(distances > 0, axis=1)
    sparse = 2 * bursts < counts
    reach = np.where(sparse, np.maximum(reach, _BURSTS * _at(distances, counts - 1 - bursts // 2)), reach)
    cells = OutlierScreen(median, np.where(reach > 0, reach, np.inf), np.inf, np.inf)
    offsets, handful = cells.offsets(rows), int(_handful(np.array(len(rows))))
    # Among many heavy-tailed columns most rows are far out in one of them, and that is no handful.
    furthest = max(float(np.sort(offsets.max(axis=1))[-1 - 2 * handful]), _WILD_CELL)
    longest = _WILD_ROW**2 * max(float(np.sort(squared_lengths(offsets))[-1 - handful]), 1)
    return OutlierScreen(median, cells.reach, furthest, longest)


def _handful(counts: NDArray[np.intp]) -> NDArray[np.intp]:
    return np.maximum(counts // 100, np.minimum(counts // 20, 10))


def _at(columns: Array, positions: NDArray[np.intp]) -> Array:
    return columns[np.arange(len(columns)), positions]
