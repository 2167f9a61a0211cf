"""Reads whole columns, from a table file or gathered from messages, as numbers and vectors."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.errors import InputError
from monitor.model.features import Features, Matrix, Problem, Reason, Rows
from monitor.rows.decode.batch import assemble
from monitor.rows.decode.cells import PLAIN_NUMBERS, Invalid, number
from monitor.rows.decode.envelope import LIVE, MARKERS, SNAPSHOT, Envelope
from monitor.rows.decode.limits import MAX_EMPTY_CELLS
from monitor.rows.decode.names import UNNAMED, Spellings, flatten
from monitor.rows.decode.records import Parse, open_message, sized_vector

# (n,) or (n, width) floats, (n,) datetime64, or a list of cells that have yet to be read.
Column = NDArray[Any] | list[Any]
Faults = dict[int, Reason]


def convert(cells: Column, read: Callable[[Any], float]) -> tuple[NDArray[np.float64], Faults]:
    """(n,) numbers, NaN where `read` fails."""
    if read is number:
        if isinstance(cells, np.ndarray) and cells.ndim == 1 and cells.dtype.kind == "f":
            return cells.astype(np.float64, copy=False), {}
        if PLAIN_NUMBERS.issuperset(map(type, cells)):
            try:
                return np.fromiter(cells, np.float64, len(cells)), {}
            except OverflowError:
                pass
    values = np.full(len(cells), np.nan)
    return values, _fill(values, cells, read)


def vector_column(cells: Column, width: int) -> tuple[Matrix, Faults]:
    if isinstance(cells, np.ndarray) and cells.shape[1:] == (width,):
        return cells, {}
    values = np.full((len(cells), width), np.nan)
    return values, _fill(values, cells, lambda cell: sized_vector(cell, width))


def _fill(values: NDArray[np.float64], cells: Column, read: Callable[[Any], Any]) -> Faults:
    faults = {}
    for row, cell in enumerate(cells):
        try:
            values[row] = read(cell)
        except Invalid as invalid:
            faults[row] = invalid.reason
    return faults


def columns_to_rows(columns: Sequence[Column], features: Features) -> Rows:
    """`columns` are the numbers, then the vectors, then the categories."""
    numbers, vectors = columns[: len(features.numbers)], columns[len(features.numbers) :]
    read: list[tuple[str, Matrix, Faults]]
    read = [(name, *convert(cells, number)) for name, cells in zip(features.numbers, numbers, strict=True)]
    read += [(name, *vector_column(cells, w)) for (name, w), cells in zip(features.vectors, vectors, strict=False)]
    problems: dict[int, Problem] = {}
    for name, _, faults in read:
        for row, reason in faults.items():
            problems.setdefault(row, Problem(reason, name))
    blocks = [values for _, values, _ in read]
    if numbers:  # stacked as rows and then turned, which is several times faster than filling columns
        blocks[: len(numbers)] = [np.ascontiguousarray(np.array(blocks[: len(numbers)]).T)]
    categories = {name: list(cells) for name, cells in zip(features.categories, columns[len(read) :], strict=True)}
    return assemble(features, blocks[0] if len(blocks) == 1 else np.hstack(blocks), categories, problems)


def gather(values: Iterable[bytes], parse: Parse, root: str | None) -> tuple[Mapping[str, list[Any]], Faults]:
    """The fields of messages as columns, and the messages that are left out. Snapshot rows are good for training."""
    envelope, spellings = Envelope(root, operations=(*LIVE, SNAPSHOT)), Spellings()
    records: list[Mapping[str, Any]] = []
    faults: Faults = {}
    for index, value in enumerate(values):
        try:
            row = open_message(value, parse, envelope).row
            records.append(spellings.unify({UNNAMED: row} if type(row) is list else flatten(row)))
        except Invalid as invalid:
            faults[index] = invalid.reason
    _check_density(len(records), len(spellings.names), sum(map(len, records)))
    columns = {name: [record.get(name) for record in records] for name in spellings.names if name not in MARKERS}
    # An object that is null in some messages is no column of its own.
    for parent in {name.rpartition(".")[0] for name in columns if "." in name} & columns.keys():
        if columns[parent].count(None) == len(records):
            del columns[parent]
    return columns, faults


def _check_density(rows: int, fields: int, cells: int) -> None:
    """Rows whose keys are data, such as ids, would make a table far larger than the input."""
    if rows * fields > max(MAX_EMPTY_CELLS, 100 * cells):
        raise InputError(
            f"{rows:,} rows have {fields:,} different fields between them, and under 1% of those are filled in; "
            "features need the same names in each row"
        )
