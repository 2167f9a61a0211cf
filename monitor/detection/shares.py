"""Control charts for shares of a window's rows, which are roughly normal on a square-root scale."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.arrays import Array
from monitor.detection.limits import ControlChart

_MOST_WINDOWS = 500  # these give a spread to 3%


def share_chart(rows: NDArray[Any], shares: Callable[[NDArray[Any]], Array]) -> ControlChart:
    """`shares` takes m windows of the rows, as (m, size, ...), to (m, series)."""

    def windows(size: int) -> Array:
        count = len(rows) // size
        whole = rows[len(rows) - count * size :].reshape(count, size, *rows.shape[1:])
        return np.sqrt(shares(whole[:: -(-count // _MOST_WINDOWS)]))

    return ControlChart.measure(len(rows), windows)


def few_rows(size: int) -> float:
    """A share just short of three rows, or of all the rows of a tiny window. Fewer than that prove nothing."""
    return (min(size, 3) - 0.5) / size
