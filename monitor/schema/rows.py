"""Rows laid out by a model's features, with the problems of those that cannot be scored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.schema.features import Matrix

# "not_a_row" is no fault: the message is sound but carries no new row, as a Debezium delete or a model's response.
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


class Problem(NamedTuple):
    """Why a row cannot be scored, and in which column, where one is to blame."""

    reason: Reason
    feature: str | None = None


@dataclass(frozen=True)
class Rows:
    """Rows, valid or not, in their order.

    `values` is (n, width), NaN where a value is missing and otherwise within MAX_MAGNITUDE. It is float32 when all
    the features are vectors and float64 otherwise. `categories` maps a column to (n,) objects, each str or None, and
    `outputs` to (n,) float64, NaN where absent.
    What they hold at an index that is in `problems` means nothing.
    """

    values: Matrix
    categories: Mapping[str, NDArray[np.object_]] = field(default_factory=dict)
    problems: Mapping[int, Problem] = field(default_factory=dict)
    outputs: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, part: slice) -> "Rows":
        start, stop, _ = part.indices(len(self))
        problems = {i - start: problem for i, problem in self.problems.items() if start <= i < stop}
        return self._at(slice(start, stop), problems)

    def take(self, indices: NDArray[np.intp]) -> "Rows":
        found = np.flatnonzero(~self.valid_mask()[indices]).tolist() if self.problems else ()
        return self._at(indices, {new: self.problems[int(indices[new])] for new in found})

    def skipped(self) -> list[int]:
        """The entries that stand for no row."""
        return [i for i, problem in self.problems.items() if problem.reason == "not_a_row"]

    def _at(self, index: slice | NDArray[Any], problems: Mapping[int, Problem]) -> "Rows":
        return Rows(
            self.values[index],
            {name: column[index] for name, column in self.categories.items()},
            problems,
            {name: column[index] for name, column in self.outputs.items()},
        )

    def valid_mask(self) -> NDArray[np.bool_]:
        mask = np.ones(len(self), dtype=bool)
        mask[list(self.problems)] = False
        return mask

    def valid(self) -> "Rows":
        return self._at(self.valid_mask(), {}) if self.problems else self

    @staticmethod
    def concat(parts: Sequence["Rows"]) -> "Rows":
        starts = np.cumsum([0, *map(len, parts)]).tolist()
        return Rows(
            np.concatenate([part.values for part in parts]),
            {name: np.concatenate([part.categories[name] for part in parts]) for name in parts[0].categories},
            {at + i: problem for at, part in zip(starts, parts, strict=False) for i, problem in part.problems.items()},
            {name: np.concatenate([part.outputs[name] for part in parts]) for name in parts[0].outputs},
        )
