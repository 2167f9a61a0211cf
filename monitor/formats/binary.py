"""Avro and Protobuf messages.

Those of one schema are read together, a column at a time. Each that this leaves goes through the general reader, which
gives the same answer for any message that both accept.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.formats.binary_fields import Field
from monitor.formats.binary_rows import FEWEST_MESSAGES, BinaryParser, RowFinder, Unsure, fields_of, groups
from monitor.formats.records import Draft, RecordDecoder
from monitor.schema.batch import Decoded
from monitor.schema.cells import number, number_or_boolean
from monitor.schema.coerce import convert
from monitor.schema.features import Features
from monitor.schema.names import KeyPath


class BinaryDecoder:
    def __init__(self, parser: BinaryParser, features: Features, root: str | None) -> None:
        self._features = features
        self._general = RecordDecoder(parser, features, root)
        self._finder = RowFinder(parser, self._general.envelope, root, features.widths)

    def decode(self, values: list[bytes]) -> Decoded:
        if len(values) < FEWEST_MESSAGES:
            return self._general.decode(values)
        features, left = self._features, np.ones(len(values), np.bool_)
        matrix, beside = np.empty((len(values), features.width)), np.empty((len(features.beside), len(values)), object)
        for rows, alike in groups(values):
            with suppress(Unsure), np.errstate(invalid="ignore"):  # for the cast of a signalling NaN
                columns = self._columns(row := self._finder.find(alike))
                matrix[rows] = self._matrix(row, columns).T
                for cells, name in zip(beside, features.beside, strict=True):
                    cells[rows] = np.fromiter(columns[name].cells(), object) if name in columns else None
                left[rows] = row.payloads.left
        if not left.any():
            return Draft(matrix, beside.tolist(), None).finish(features)
        others = self._general.read(list(compress(values, left.tolist())))
        if left.all():
            return others.finish(features)
        draft = Draft(matrix[~left], beside[:, ~left].tolist(), None)
        return draft.with_others(others, np.flatnonzero(left).tolist()).finish(features)

    def _columns(self, row: Field) -> dict[str, Field]:
        """Those of the model's columns that the schema has."""
        names, found = self._general.names, dict(self._leaves(row, ()))
        return {
            name: found[key] for name, key in zip(names.names, names.spelled_in(found), strict=True) if key in found
        }

    def _leaves(self, record: Field, at: KeyPath) -> Iterator[tuple[str, Field]]:
        names, fields, prefix = self._general.names, fields_of(record, at), "".join(f"{key}." for key in at)
        for key in fields:
            if (name := prefix + key) in names:
                yield name, fields[key]
            elif names.reach(name):
                yield from self._leaves(fields[key], (*at, key))

    def _matrix(self, row: Field, columns: Mapping[str, Field]) -> NDArray[np.float64]:
        """(width, n), laid out so that what is written at once lies together."""
        features, at = self._features, 0
        matrix = np.empty((features.width, len(row.present)), order="F" if features.vectors else "C")
        for name, width in features.widths.items():
            part, field = matrix[at : (at := at + (width or 1))], columns.get(name)
            values = None if field is None else field.vectors(width) if width else self._numbers(name, field)
            part[:] = np.nan if values is None else values.T
            if field and field.present is not row.payloads.all:
                np.copyto(part, np.nan, where=~field.present)
        return matrix

    def _numbers(self, name: str, field: Field) -> NDArray[Any]:
        if (numbers := field.numbers()) is not None:
            return numbers
        cells = field.cells()
        places = {cell: place for place, cell in enumerate(set(cells))}
        numbers, faults = convert(list(places), number_or_boolean if name in self._features.spellings else number)
        chosen = np.fromiter(map(places.__getitem__, cells), np.intp, len(cells))
        if faults:
            field.payloads.leave(np.isin(chosen, list(faults)))
        return numbers[chosen]
