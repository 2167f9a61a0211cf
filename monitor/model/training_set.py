"""Reads training tables that may be larger than memory."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from monitor.config.model import ModelConfig
from monitor.detection.baseline import folds
from monitor.errors import InputError
from monitor.schema.assemble import length, to_rows
from monitor.schema.features import MAX_FEATURES, Matrix, Table
from monitor.schema.infer_roles import infer_roles
from monitor.schema.infer_types import TypedTable, TypeInference
from monitor.schema.rows import Problem, Rows

Tables = Callable[[], Iterable[Table]]

MEMORY_CELLS = 1 << 24
_STRETCHES = 32
_TEXT_CELLS = 8  # a short text takes about as much memory as this many numbers


class TrainingSet:
    """The roles of the columns, and all the rows or, past `cells`, long stretches spread evenly over them."""

    def __init__(self, tables: Tables, recipe: ModelConfig, cells: int | None) -> None:
        self._tables = tables
        self._settler: TypeInference | None = None
        starts, pieces, self.count = _stretches(map(self._noted, tables()), cells)
        # Rows whose columns were all left out count as none, and `infer_roles` refuses them with the reasons.
        if not (self.count or (self._settler and self._settler.left_out)):
            raise InputError("there are no training rows")
        self.roles = infer_roles(pieces, recipe, self._settler)
        parts = [to_rows(piece, self.roles.features, narrow=False) for piece in pieces]
        self.rows = parts[0] if len(parts) == 1 else Rows.concat(parts)
        self.invalid = Counter[Problem](self.rows.problems.values())
        positions = np.concatenate([start + np.arange(len(part)) for start, part in zip(starts, parts, strict=True)])
        self._edges = [int(positions[fold.start]) for fold in folds(len(self.rows))]

    def _noted(self, table: Table) -> Table:
        if isinstance(table, TypedTable):
            self._settler = table.inference
        return table

    def stream(self) -> Iterator[tuple[int, Matrix]] | None:
        """Every valid row, in blocks that each carry the index of their fold; None if all are in memory."""
        return None if len(self.rows) == self.count else self._stream()

    def _stream(self) -> Iterator[tuple[int, Matrix]]:
        start, ends = 0, [*self._edges[1:], self.count]
        self.invalid.clear()
        for table in self._tables():
            rows = to_rows(table, self.roles.features, narrow=False)
            self.invalid.update(rows.problems.values())
            for fold in range(bisect_right(self._edges, start) - 1, len(ends)):
                yield fold, rows[max(self._edges[fold] - start, 0) : max(ends[fold] - start, 0)].valid().values
            start += len(rows)
        if start < self.count:
            raise InputError(f"the training rows changed while they were read: {self.count:,} became {start:,}")


def _stretches(tables: Iterable[Table], cells: int | None) -> tuple[list[int], list[Table], int]:
    """Pieces of the tables, the index of each one's first row, and the number of rows in all.

    Keeps every `stride`-th stretch, and doubles the stride whenever that is too many.
    """
    kept: dict[int, Table] = {}
    count, size, stride = 0, 0, 1
    for table in filter(length, tables):
        size = size or max((cells or 1 << 62) // row_cells(table) // _STRETCHES, 2)
        end = count + length(table)
        while end > size * stride * _STRETCHES:
            stride *= 2
            kept = {at: piece for start, whole in kept.items() for at, piece in _cut(whole, start, size, stride)}
        kept.update(_cut(table, count, size, stride))
        count = end
    return list(kept), list(kept.values()), count


def _cut(table: Table, start: int, size: int, stride: int) -> Iterator[tuple[int, Table]]:
    if stride == 1:
        yield start, table
        return
    for at in range(start - start % (size * stride), start + length(table), size * stride):
        first, stop = max(at - start, 0), at + size - start
        if stop > 0:
            # A view would keep the whole table alive.
            yield start + first, {name: column[first:stop].copy() for name, column in table.items()}


def row_cells(table: Table) -> int:
    """What a row costs to hold. Very wide rows count as the widest allowed, and are refused by the roles."""
    cells = sum(_TEXT_CELLS if column.dtype == object else column[:1].nbytes // 8 for column in table.values())
    return min(max(cells, 16), MAX_FEATURES)
