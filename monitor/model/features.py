"""What a model reads: its features, and batches of rows laid out by them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

MAX_FEATURES = 8192
# A value beyond this size makes its row invalid, so that squares and their sums stay finite.
MAX_MAGNITUDE = 1e30

Matrix = NDArray[np.floating[Any]]

# Columns whose roles are not settled yet, by name. Each is (n,) float64 with NaN where missing, (n, width) float
# for a vector, (n,) datetime64, or (n,) object holding str or None. Booleans are the texts "true" and "false".
Table = Mapping[str, NDArray[Any]]

# "not_a_row" is no fault: the message is sound but carries no new row, as a Debezium delete does not.
Reason = Literal[
    "malformed",
    "too_large",
    "not_a_number",
    "not_finite",
    "out_of_range",
    "wrong_length",
    "no_features",
    "unknown_schema",
    "not_a_row",
]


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


class Problem(NamedTuple):
    """Why a row cannot be scored, and in which column, where one is to blame."""

    reason: Reason
    feature: str | None = None


@dataclass(frozen=True)
class Rows:
    """A batch with one row for each message or line, valid or not, in their order.

    `values` is (n, width), NaN where a value is missing and otherwise within MAX_MAGNITUDE. It is float32 when all
    the features are vectors and float64 otherwise. `categories` maps a column to (n,) objects, each str or None.
    What they hold at an index that is in `problems` means nothing.
    """

    values: Matrix
    categories: Mapping[str, NDArray[np.object_]] = field(default_factory=dict)
    problems: Mapping[int, Problem] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, part: slice) -> "Rows":
        start, stop, _ = part.indices(len(self))
        return Rows(
            self.values[start:stop],
            {name: column[start:stop] for name, column in self.categories.items()},
            {i - start: problem for i, problem in self.problems.items() if start <= i < stop},
        )

    def take(self, indices: NDArray[np.intp]) -> "Rows":
        return Rows(
            self.values[indices],
            {name: column[indices] for name, column in self.categories.items()},
            {new: self.problems[old] for new, old in enumerate(indices.tolist()) if old in self.problems},
        )

    def real_indices(self) -> NDArray[np.intp] | None:
        """Where the rows are, if some entries are no row at all, such as a deletion. Otherwise None."""
        others = [i for i, problem in self.problems.items() if problem.reason == "not_a_row"]
        return np.delete(np.arange(len(self)), others) if others else None

    def valid_mask(self) -> NDArray[np.bool_]:
        mask = np.ones(len(self), dtype=bool)
        mask[list(self.problems)] = False
        return mask

    def valid(self) -> "Rows":
        if not self.problems:
            return self
        mask = self.valid_mask()
        return Rows(self.values[mask], {name: column[mask] for name, column in self.categories.items()})

    @staticmethod
    def concat(parts: Sequence["Rows"]) -> "Rows":
        starts = np.cumsum([0, *map(len, parts)]).tolist()
        return Rows(
            np.concatenate([part.values for part in parts]),
            {name: np.concatenate([part.categories[name] for part in parts]) for name in parts[0].categories},
            {at + i: problem for at, part in zip(starts, parts, strict=False) for i, problem in part.problems.items()},
        )
