"""Reads rows out of parsed messages, whatever their shape. JSON, Avro and Protobuf differ only in their parser."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from monitor.formats.envelope import UNCHANGED, Envelope, Opened
from monitor.schema.assemble import assemble
from monitor.schema.cells import PLAIN_NUMBERS, Invalid, number, number_or_boolean, sized_vector
from monitor.schema.features import Features
from monitor.schema.limits import MAX_MESSAGE_BYTES
from monitor.schema.names import Names, flatten
from monitor.schema.rows import Problem, Rows

# Bytes to dicts, lists and scalars. Raises Invalid for a bad message.
Parse = Callable[[bytes], Any]


@dataclass(frozen=True)
class Draft:
    """A batch that is being filled in."""

    values: NDArray[np.float64]
    beside: list[list[Any]]  # the cells of each category and output
    problems: dict[int, Problem] = field(default_factory=dict)

    @classmethod
    def blank(cls, features: Features, rows: int) -> Self:
        return cls(np.full((rows, features.width), np.nan), [[None] * rows for _ in features.beside])

    def finish(self, features: Features) -> Rows:
        return assemble(features, self.values, dict(zip(features.beside, self.beside, strict=True)), self.problems)


def open_message(value: bytes, parse: Parse, envelope: Envelope) -> Opened:
    if len(value) > MAX_MESSAGE_BYTES:
        raise Invalid("too_large")
    opened = envelope.open(parse(value))
    if type(opened.row) not in (dict, list):
        raise Invalid("malformed")
    return opened


class RecordDecoder:
    def __init__(self, parse: Parse, features: Features, root: str | None) -> None:
        self.features = features
        self.names = Names(features.columns)
        self._parse = parse
        self._readers = [number_or_boolean if name in features.spellings else number for name in features.numbers]
        self._envelope = Envelope(root, self.names.names)

    def decode(self, values: list[bytes]) -> Rows:
        draft = Draft.blank(self.features, len(values))
        self.fill(draft, values, range(len(values)))
        return draft.finish(self.features)

    def open(self, value: bytes) -> Opened:
        return open_message(value, self._parse, self._envelope)

    def fill(self, draft: Draft, values: list[bytes], indexes: Iterable[int]) -> None:
        for index in indexes:
            try:
                row = self.open(values[index]).row
                if type(row) is list:
                    draft.values[index] = sized_vector(row, self.features.width)
                else:
                    fields = flatten(row, self.names.__contains__)
                    self._fill_row(draft, index, list(map(fields.get, self.names.spelled_in(fields))))
            except Invalid as invalid:
                draft.problems[index] = Problem(invalid.reason)

    def _fill_row(self, draft: Draft, index: int, cells: list[Any]) -> None:
        out, at = draft.values[index], len(self.features.numbers)
        problem = self._numbers(out, cells[:at])
        for (name, width), cell in zip(self.features.vectors, cells[at:], strict=False):
            try:
                out[at : at + width] = sized_vector(cell, width)
            except Invalid as invalid:
                problem = problem or Problem("not_a_row" if cell == UNCHANGED else invalid.reason, name)
            at += width
        for column, cell in zip(draft.beside, cells[len(cells) - len(draft.beside) :], strict=True):
            column[index] = cell
        if problem:
            draft.problems[index] = problem

    def _numbers(self, out: NDArray[np.float64], cells: Sequence[Any]) -> Problem | None:
        if PLAIN_NUMBERS.issuperset(map(type, cells)):
            try:
                out[: len(cells)] = cells
                return None
            except OverflowError:
                pass
        for column, cell in enumerate(cells):
            try:
                out[column] = cell if type(cell) is float else self._readers[column](cell)
            except Invalid as invalid:
                return Problem(invalid.reason, self.features.numbers[column])
        return None
