"""Avro and Protobuf messages.

Those of one schema are read together, a column at a time. Each that this might read differently goes through the
general reader instead, as do all of a batch that is too small to gain by it.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import compress
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from monitor.formats.binary_fields import Field
from monitor.formats.envelope import ENVELOPE_KEYS, Opened
from monitor.formats.framing import by_frame
from monitor.formats.inference_logs import PROTOCOL_KEYS
from monitor.formats.records import Draft, RecordDecoder
from monitor.schema.batch import Decoded
from monitor.schema.cells import Invalid, number, number_or_boolean
from monitor.schema.coerce import convert
from monitor.schema.features import Features
from monitor.schema.limits import MAX_DEPTH, MAX_FIELDS, MAX_NAME_LENGTH
from monitor.schema.names import KeyPath, Names, fold

FEWEST_MESSAGES = 40
_MOST_MESSAGES = 4096  # at a time, which keeps the cursors in the cache
_SAMPLES = 4
_fold = lru_cache(MAX_FIELDS)(fold)


class BinaryParser(Protocol):
    def __call__(self, value: bytes) -> Any: ...

    def scan(self, values: list[bytes], sample: bytes) -> Field:
        """Of messages that have one frame. `sample` is one of them that parses."""


class _Unsure(Exception):
    """The schema lets the general reader find the columns in more than one way."""


class BinaryDecoder:
    def __init__(self, parser: BinaryParser, features: Features, root: str | None) -> None:
        self._parser, self._features, self._root = parser, features, root.split(".") if root else []
        self._general = RecordDecoder(parser, features, root)
        self._numeric = Names(features.widths)

    def decode(self, values: list[bytes]) -> Decoded:
        if len(values) < FEWEST_MESSAGES:
            return self._general.decode(values)
        matrix, left = np.empty((len(values), self._features.width)), np.ones(len(values), np.bool_)
        beside = np.empty((len(self._features.beside), len(values)), object)
        for rows, alike in _groups(values):
            with suppress(_Unsure), np.errstate(invalid="ignore"):  # casting a signalling NaN
                message, columns = self._columns(alike)
                matrix[rows] = self._matrix(message, columns).T
                for cells, name in zip(beside, self._features.beside, strict=True):
                    cells[rows] = np.fromiter(columns[name].cells(), object) if name in columns else None
                left[rows] = message.payloads.left
        if not left.any():
            return Draft(matrix, beside.tolist(), None).finish(self._features)
        others = self._general.read(list(compress(values, left.tolist())))
        draft = Draft(matrix[~left], beside[:, ~left].tolist(), None)
        return draft.with_others(others, np.flatnonzero(left).tolist()).finish(self._features)

    def _columns(self, values: list[bytes]) -> tuple[Field, dict[str, Field]]:
        """The messages, and those of the model's columns that they have."""
        sample, opened = self._sample(values)
        message = self._parser.scan(values, sample)
        found = dict(self._leaves(self._row(message, opened), ()))
        names = self._general.names
        spelled = zip(names.names, names.spelled_in(found), strict=True)
        return message, {name: found[key] for name, key in spelled if key in found}

    def _sample(self, values: list[bytes]) -> tuple[bytes, Opened]:
        for value in values[:: -(len(values) // _SAMPLES)]:
            with suppress(Invalid):
                opened = self._general.envelope.open(value)
                if not (opened.request or opened.embedded or opened.typed) and type(opened.rows[0]) is dict:
                    return value, opened
        raise _Unsure

    def _row(self, message: Field, opened: Opened) -> Mapping[str, Field]:
        """The row's fields. It leaves the messages whose envelope would not be opened as the sample's was."""
        changes = [(*path[:-1], "after") for path in opened.guards if path[-1] == "op"]
        records: dict[KeyPath, Mapping[str, Field]] = {}
        for path in dict.fromkeys(end[:at] for end in (opened.path, *changes) for at in range(len(end) + 1)):
            if path and path[-1] not in records[path[:-1]]:
                raise _Unsure
            record = records[path[:-1]][path[-1]] if path else message
            message.payloads.leave(~record.present)
            records[path] = _unambiguous(record.fields())
            if _may_be_envelope({key for key in records[path] if (*path, key) not in opened.guards}):
                raise _Unsure
        for path, allowed in opened.guards.items():
            if path[-1] not in records.get(path[:-1], ()):
                raise _Unsure
            message.payloads.leave(np.array([cell not in allowed for cell in records[path[:-1]][path[-1]].cells()]))
        if 0 < len(self._root) < len(opened.path) and fold(self._root[0]) in map(_fold, records[()]):
            raise _Unsure
        self._leave_requests(message, records[opened.path])
        return records[opened.path]

    def _leave_requests(self, message: Field, row: Mapping[str, Field]) -> None:
        """A row is no request if each of a request's keys in it holds features, or if it has one under another key."""
        numeric, keys = self._numeric, PROTOCOL_KEYS.intersection(row)
        if "ndarray" not in keys and all(map(numeric.reach, keys)):
            return
        doubtful = message.payloads.all
        for key in row:
            if doubtful.any() and key not in keys and (key in numeric or numeric.reach(key)):
                doubtful = doubtful & ~row[key].present
        message.payloads.leave(doubtful)

    def _leaves(self, fields: Mapping[str, Field], at: KeyPath) -> Iterator[tuple[str, Field]]:
        names, prefix = self._general.names, "".join(f"{key}." for key in at)
        for key in fields:
            if (name := prefix + key) in names:
                yield name, fields[key]
            elif names.reach(name):
                if len(at) + 1 >= MAX_DEPTH or len(name) >= MAX_NAME_LENGTH:
                    raise _Unsure
                yield from self._leaves(_unambiguous(fields[key].fields()), (*at, key))

    def _matrix(self, message: Field, columns: Mapping[str, Field]) -> NDArray[np.float64]:
        """(width, n)"""
        features, payloads, at = self._features, message.payloads, 0
        shape = features.width, len(payloads.all)
        matrix = np.empty(shape, order="F" if features.vectors else "C")
        for name, width in features.widths.items():
            part, field = matrix[at : (at := at + (width or 1))], columns.get(name)
            values = None if field is None else field.vectors(width) if width else self._numbers(name, field)
            part[:] = np.nan if values is None else values.T
            if field and field.present is not payloads.all:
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


def _groups(values: list[bytes]) -> Iterator[tuple[slice | list[int], list[bytes]]]:
    """Enough messages with one frame, and their indexes."""
    for indexes in by_frame(values):
        parts = -(-len(indexes) // _MOST_MESSAGES) if len(indexes) >= FEWEST_MESSAGES else 0
        for part in range(parts):
            rows = slice(len(indexes) * part // parts, len(indexes) * (part + 1) // parts)
            if isinstance(indexes, range):
                yield rows, values[rows]
            else:
                yield indexes[rows], [values[index] for index in indexes[rows]]


def _may_be_envelope(keys: set[str]) -> bool:
    """`op` and `payload` mean something only beside certain other fields."""
    if "op" in keys and keys & {"after", "before", "source"}:
        return True
    return {"schema", "payload"} <= keys or bool((keys & ENVELOPE_KEYS) - PROTOCOL_KEYS - {"op", "payload"})


def _unambiguous(fields: Mapping[str, Field]) -> Mapping[str, Field]:
    """No name may be taken for another, for a path, or for the branch of a union in Avro's JSON encoding."""
    folded = set(map(_fold, fields))
    if len(folded) < len(fields) or "map" in folded or "." in "".join(folded):
        raise _Unsure
    return fields
