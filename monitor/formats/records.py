"""Reads rows out of parsed messages, whatever their shape. JSON, Avro and Protobuf differ only in their parser."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.formats.envelope import Envelope, Parse
from monitor.schema.assemble import assemble
from monitor.schema.batch import Decoded, Indices
from monitor.schema.cells import PLAIN_NUMBERS, Invalid, number, number_or_boolean, sized_vector
from monitor.schema.features import Features
from monitor.schema.names import Names, flatten
from monitor.schema.rows import Problem


@dataclass(frozen=True)
class Draft:
    """What a reader took from some messages, before the values are checked."""

    values: NDArray[np.float64]
    beside: list[list[Any]]  # the cells of each category and output
    counts: Indices | None  # of rows in each message, unless it is one
    problems: dict[int, Problem] = field(default_factory=dict)

    def with_others(self, others: "Draft", indexes: list[int]) -> "Draft":
        """With the rows of more messages, which go at those rising indexes among all. This draft has no problems."""
        mine = np.ones(len(self.values), np.intp) if self.counts is None else self.counts
        theirs = np.ones(len(indexes), np.intp) if others.counts is None else others.counts
        before = np.array(indexes) - np.arange(len(indexes))  # how many of my messages come before each of theirs
        cuts = np.append(0, mine.cumsum())[before]
        ours = map(slice, [0, *cuts.tolist()], [*cuts.tolist(), None])
        ends = theirs.cumsum().tolist()
        pairs = list(zip(ours, map(slice, [0, *ends], [*ends, None]), strict=True))
        values = np.concatenate([part for a, b in pairs for part in (self.values[a], others.values[b])])
        beside = [
            list(chain.from_iterable(part for a, b in pairs for part in (first[a], second[b])))
            for first, second in zip(self.beside, others.beside, strict=True)
        ]
        shifts = np.repeat(cuts, theirs).tolist()
        problems = {row + shifts[row]: problem for row, problem in others.problems.items()}
        return Draft(values, beside, np.insert(mine, before, theirs), problems)

    def finish(self, features: Features) -> Decoded:
        rows = assemble(features, self.values, dict(zip(features.beside, self.beside, strict=True)), self.problems)
        return Decoded.of(rows, self.counts)


def as_record(row: Any) -> dict[str, Any] | list[Any]:
    if type(row) not in (dict, list):
        raise Invalid(row.reason if isinstance(row, Invalid) else "malformed")
    record: dict[str, Any] | list[Any] = row
    return record


class RecordDecoder:
    def __init__(self, parse: Parse, features: Features, root: str | None) -> None:
        self.features = features
        self.names = Names(features.columns)
        self.envelope = Envelope(parse, root, features.widths, features.width)
        self._readers = [number_or_boolean if name in features.spellings else number for name in features.numbers]
        self._no_cells = [None] * len(features.beside)

    def decode(self, values: list[bytes]) -> Decoded:
        return self.read(values).finish(self.features)

    def read(self, values: list[bytes]) -> Draft:
        out, data = np.empty(self.features.width), bytearray()
        beside: list[Sequence[Any]] = []
        counts, problems = [], {}
        for value in values:
            try:
                rows = self.envelope.open(value).rows
            except Invalid as invalid:
                rows = [Invalid(invalid.reason)]  # without its traceback, which would keep the parsed message alive
            counts.append(len(rows))
            for row in rows:
                try:
                    beside.append(self._fill(out, as_record(row)))
                except Invalid as invalid:
                    problems[len(beside)] = Problem(invalid.reason, invalid.feature)
                    beside.append(self._no_cells)
                    out.fill(np.nan)
                data += out.data
        columns = [[cells[i] for cells in beside] for i in range(len(self._no_cells))]
        matrix = np.frombuffer(data).reshape(-1, len(out))
        return Draft(matrix, columns, np.array(counts, np.intp), problems)

    def _fill(self, out: NDArray[np.float64], row: dict[str, Any] | list[Any]) -> Sequence[Any]:
        """Writes the row's values to `out`, and returns its other cells."""
        features, at = self.features, len(self.features.numbers)
        if isinstance(row, list):
            if len(row) == at == len(out):
                self._numbers(out, row)
            else:
                out[:] = sized_vector(row, len(out))
            return self._no_cells
        fields = flatten(row, self.names)
        cells = list(map(fields.get, self.names.spelled_in(fields)))
        self._numbers(out, cells[:at])
        for (name, width), cell in zip(features.vectors, cells[at:], strict=False):
            try:
                out[at : at + width] = sized_vector(cell, width)
            except Invalid as invalid:
                raise Invalid(invalid.reason, name) from None
            at += width
        return cells[len(features.widths) :]

    def _numbers(self, out: NDArray[np.float64], cells: Sequence[Any]) -> None:
        if PLAIN_NUMBERS.issuperset(map(type, cells)):
            try:
                out[: len(cells)] = cells
                return
            except OverflowError:
                pass
        for column, cell in enumerate(cells):
            try:
                out[column] = cell if type(cell) is float else self._readers[column](cell)
            except Invalid as invalid:
                raise Invalid(invalid.reason, self.features.numbers[column]) from None
