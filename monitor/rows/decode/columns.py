"""Gathers messages into columns, and lays columns out as a model's rows."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from monitor.model.features import Features, Matrix, Problem, Rows
from monitor.model.reading.cells import Invalid, number
from monitor.model.reading.convert import Column, Faults, convert, record_columns, vector_column
from monitor.model.reading.names import UNNAMED, Spellings, flatten
from monitor.rows.decode.batch import assemble
from monitor.rows.decode.envelope import LIVE, MARKERS, SNAPSHOT, Envelope
from monitor.rows.decode.records import Parse, open_message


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
    return record_columns(records, [name for name in spellings.names if name not in MARKERS]), faults
