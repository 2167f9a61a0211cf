"""Reads training tables that may be larger than memory."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from monitor.config.model import ModelConfig
from monitor.detection.cross_validation import folds
from monitor.errors import InputError
from monitor.schema.assemble import length, to_rows
from monitor.schema.batch import Indices
from monitor.schema.features import MAX_FEATURES, Matrix, Table
from monitor.schema.infer_roles import infer_roles
from monitor.schema.infer_types import TypedTable, TypeInference
from monitor.schema.names import Names
from monitor.schema.rows import Problem, Rows
from monitor.schema.time_order import order_notes, row_time, time_order, times_in

Tables = Callable[[], Iterable[Table]]

MEMORY_CELLS = 1 << 24
_STRETCHES = 32
_TEXT_CELLS = 8  # a short text takes about as much memory as this many numbers


class TrainingSet:
    """The roles of the columns, and all the rows or, past `cells`, long stretches spread evenly over them.

    Rows that carry their time are put in its order, since limits come from contiguous stretches.
    """

    def __init__(self, tables: Tables, recipe: ModelConfig, cells: int | None) -> None:
        self._tables = tables
        self._inference: TypeInference | None = None
        self._ranks: Indices | None = None  # each row's place in time, where that is not its place in the tables
        starts, pieces, self.count = _stretches(map(self._noted, tables()), cells)
        # Rows whose columns were all left out count as none, and `infer_roles` refuses them with the reasons.
        if not (self.count or (self._inference and self._inference.left_out)):
            raise InputError("there are no training rows")
        # A topic's rows are in the order that a watcher reads them in, whatever times they hold.
        live = self._inference is not None and self._inference.live
        time = row_time(pieces, Names(recipe.wanted))
        order: Indices | slice = slice(None)
        if time and not (time.in_order or live):
            pieces, positions = self._by_time(time.name, pieces)
            order = positions.argsort()
        else:
            spans = [at + np.arange(length(piece)) for at, piece in zip(starts, pieces, strict=True)]
            positions = np.concatenate(spans or [np.arange(0)])
        roles = infer_roles(pieces, recipe, self._inference, order if time else None)
        self.roles = roles if live else roles._replace(notes=[*roles.notes, *order_notes(time, pieces)])
        parts = [to_rows(piece, self.roles.features, narrow=False) for piece in pieces]
        self.as_given = parts[0] if len(parts) == 1 else Rows.concat(parts)
        self.rows = self.as_given if isinstance(order, slice) else self.as_given.take(order)
        self.invalid = Counter[Problem](self.rows.problems.values())
        self._edges = np.array([0, *(positions[order][fold.start] for fold in folds(len(self.rows))[1:])])

    def _noted(self, table: Table) -> Table:
        if isinstance(table, TypedTable):
            self._inference = table.inference
        return table

    def _by_time(self, name: str, pieces: list[Table]) -> tuple[list[Table], Indices]:
        """As many rows as are in `pieces`, in stretches of time, and the place in time of each."""
        kept = sum(map(length, pieces))
        whole = kept == self.count
        times = np.concatenate([times_in([table], name) for table in (pieces if whole else self._tables())])
        self._check_count(len(times))
        self._ranks = time_order(times).argsort()
        if whole:
            return pieces, self._ranks
        period = -(-len(times) // (_STRETCHES // 2))
        chosen = self._ranks % period < kept // (_STRETCHES // 2)
        pieces.clear()
        for start, table in self._numbered():
            mask = chosen[start : start + length(table)]
            pieces.append({key: column[mask] for key, column in table.items()})
        return list(filter(length, pieces)), self._ranks[chosen]

    def stream(self) -> Iterator[tuple[int, Matrix]] | None:
        """Every valid row, in blocks that each carry the index of their fold; None if all are in memory."""
        return None if len(self.rows) == self.count else self._stream()

    def _stream(self) -> Iterator[tuple[int, Matrix]]:
        self.invalid.clear()
        for start, table in self._numbered():
            rows = to_rows(table, self.roles.features, narrow=False)
            self.invalid.update(rows.problems.values())
            places = start + np.arange(len(rows)) if self._ranks is None else self._ranks[start : start + len(rows)]
            found = np.where(rows.valid_mask(), self._edges.searchsorted(places, "right") - 1, -1)
            for fold in np.unique(found[found >= 0]).tolist():
                yield fold, rows.values if (mask := found == fold).all() else rows.values[mask]

    def _numbered(self) -> Iterator[tuple[int, Table]]:
        """The tables again, each with the number of its first row. Rows that were added since are left."""
        start = 0
        for table in filter(length, self._tables()):
            if start < self.count:
                yield start, {name: column[: self.count - start] for name, column in table.items()}
            start += length(table)
        self._check_count(min(start, self.count))

    def _check_count(self, count: int) -> None:
        if count != self.count:
            raise InputError(f"the training rows changed while they were read: {self.count:,} became {count:,}")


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
