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

# Columns whose roles are not inferred yet, by name. Each is (n,) float64 with NaN where missing, (n, width) float
# for a vector, (n,) datetime64, or (n,) object holding str or None. Booleans are the texts "true" and "false".
Table = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Features:
    """The columns of a row. Its matrix holds the numbers in order, then each vector."""

    numbers: tuple[str, ...] = ()
    vectors: tuple[tuple[str, int], ...] = ()  # name, width
    categories: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()  # the numeric ones, which stay outside the matrix; any other is a category
    optional: tuple[str, ...] = ()  # every output: each may be absent or unreadable, and its row is still valid
    # Numbers and categories that held only truth values, and so take any spelling of one: name, true, false.
    booleans: tuple[tuple[str, str, str], ...] = ()

    @cached_property
    def names(self) -> tuple[str, ...]:
        """A name for each column of the matrix."""
        return self.numbers + tuple(f"{name}[{i}]" for name, width in self.vectors for i in range(width))

    @property
    def width(self) -> int:
        return len(self.names)

    @cached_property
    def widths(self) -> dict[str, int]:
        """The columns that fill the matrix, in its order, each with its width; 0 for a number."""
        return dict.fromkeys(self.numbers, 0) | dict(self.vectors)

    @cached_property
    def spellings(self) -> dict[str, tuple[str, str]]:
        """How each boolean column spelled true and false in training."""
        return {name: (true, false) for name, true, false in self.booleans}

    @property
    def beside(self) -> tuple[str, ...]:
        """The columns that are read beside the matrix."""
        return self.categories + self.outputs

    @property
    def columns(self) -> tuple[str, ...]:
        """All that are read: the numbers, the vectors, the categories and the outputs."""
        return (*self.widths, *self.beside)

    @property
    def required(self) -> tuple[str, ...]:
        return tuple(name for name in self.columns if name not in self.optional)

    @property
    def projected(self) -> "Features":
        """Only what a projection reads."""
        return Features(self.numbers, self.vectors, booleans=self.booleans)
