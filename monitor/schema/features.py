"""What a model reads: its features."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_FEATURES = 8192
# A value beyond this size makes its row invalid, so that squares and their sums stay finite.
MAX_MAGNITUDE = 1e30

Matrix = NDArray[np.floating[Any]]

# Columns whose roles are not settled yet, by name. Each is (n,) float64 with NaN where missing, (n, width) float
# for a vector, (n,) datetime64, or (n,) object holding str or None. Booleans are the texts "true" and "false".
Table = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Features:
    """The columns of a row. Its matrix holds the numbers in order, then each vector."""

    numbers: tuple[str, ...] = ()
    vectors: tuple[tuple[str, int], ...] = ()  # name, width
    categories: tuple[str, ...] = ()

    @cached_property
    def names(self) -> tuple[str, ...]:
        """A name for each column of the matrix."""
        return self.numbers + tuple(f"{name}[{i}]" for name, width in self.vectors for i in range(width))

    @property
    def width(self) -> int:
        return len(self.names)
