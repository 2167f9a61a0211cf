"""Reads every field of Avro or Protobuf messages a column at a time, for a fit that has no model."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from monitor.arrays import Mask
from monitor.formats.binary_fields import Field, NestedRecord, NumberArray
from monitor.formats.binary_rows import RowFinder, Unsure, fields_of, groups
from monitor.schema.limits import MAX_EMPTY_CELLS, MAX_FIELDS
from monitor.schema.names import KeyPath, Names
from monitor.schema.wrappers import holds_wrapper


class BinaryColumns:
    """The general reader names and orders the columns, so the first row with each field, and without, is `left` too."""

    def __init__(self, finder: RowFinder, values: list[bytes]) -> None:
        self.left = np.ones(len(values), np.bool_)
        self._parts: list[dict[str, list[Any]]] = []
        self._owners: list[list[int]] = []  # for each row of each part, the index of its message
        for rows, alike in groups(values):
            with suppress(Unsure), np.errstate(invalid="ignore"):  # for the cast of a signalling NaN
                part, self.left[rows] = _read(finder.find(alike))
                self._parts.append(part)
                self._owners.append(np.arange(len(values))[rows].tolist())

    def among(self, columns: Mapping[str, list[Any]], owners: list[int]) -> dict[str, list[Any]]:
        """All the rows in order, given the columns of the messages that were left, and the message of each row."""
        messages = np.array([*owners, *chain.from_iterable(self._owners)], np.intp)
        kept = np.flatnonzero(~self.left[messages] | (np.arange(len(messages)) < len(owners)))
        order = kept[messages[kept].argsort(kind="stable")].tolist()
        joined, names = {name: list(cells) for name, cells in columns.items()}, Names(columns)
        for part, rows in zip(self._parts, self._owners, strict=True):
            for cells, key in zip(joined.values(), names.spelled_in(part), strict=True):
                cells += part.get(key) or [None] * len(rows)
        return {name: list(map(cells.__getitem__, order)) for name, cells in joined.items()}


def _read(row: Field) -> tuple[dict[str, list[Any]], Mask]:
    left, columns, kinds = row.payloads.left, {}, [row.present]
    for name, field, within in _fields(row, ()):
        if left.all() or len(kinds) // 2 >= min(MAX_FIELDS, MAX_EMPTY_CELLS // len(left)):
            raise Unsure
        kinds += [field.present, within & ~field.present]
        if not isinstance(field, NestedRecord):
            columns[name] = field.arrays() if isinstance(field, NumberArray) else field.cells()
    shown = np.array(kinds) & ~left
    left[shown.argmax(axis=1)[shown.any(axis=1)]] = True
    return columns, left


def _fields(record: Field, at: KeyPath) -> Iterator[tuple[str, Field, Mask]]:
    """Each with its dotted name, and the messages that have the record around it."""
    fields = fields_of(record, at)
    if at and holds_wrapper(fields):
        record.payloads.leave(record.present)
        return
    for key, field in fields.items():
        yield ".".join((*at, key)), field, record.present
        if isinstance(field, NestedRecord) and field.present.any():
            yield from _fields(field, (*at, key))
