"""Reads rows out of parsed messages, whatever their shape. JSON, Avro and Protobuf differ only in their parser."""

from collections.abc import Sequence
from dataclasses import dataclass, field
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
        return Draft(matrix, columns, np.array(counts, np.intp), problems).finish(self.features)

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
