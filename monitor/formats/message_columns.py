"""Gathers messages into columns, for a fit that has no model to say what they hold."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np
import simdjson

from monitor.errors import InputError
from monitor.formats.binary_columns import BinaryColumns
from monitor.formats.binary_rows import BinaryParser, RowFinder
from monitor.formats.envelope import ENVELOPE_KEYS, LIVE, MARKERS, SNAPSHOT, Envelope, Opened, Parse
from monitor.formats.json import payloads
from monitor.formats.json_arrays import ARRAY_MISFITS, flat_buffer, nestings
from monitor.formats.json_shape import is_as_written
from monitor.formats.json_structs import MISFITS, message_struct
from monitor.formats.json_text import parse_json
from monitor.formats.records import as_record
from monitor.schema.cells import Invalid
from monitor.schema.coerce import FlatRecord, record_columns
from monitor.schema.column_types import DATE
from monitor.schema.names import UNNAMED, KeyPath, Spellings, flatten, leaves
from monitor.schema.rows import Reason
from monitor.wording import listed

MessageLayout = tuple[tuple[KeyPath, bool], ...]  # each field of a message, and whether it holds a vector

_EVENT_TIME = "cloudevent.time"  # no feature, but it shows the order of the rows
_NO_OBJECT = int | float | str | bool | list[Any] | None


class Collected(NamedTuple):
    columns: Mapping[str, list[Any]]
    rows: int  # in the columns
    faults: list[tuple[int, Reason]]  # for each unreadable message or row, the index of the message
    typed: bool  # the messages carry their schema
    skipped: int  # messages that hold no row
    note: str  # on a first message that could be read in two ways


def collect_columns(values: list[bytes], parse: Parse, root: str | None, names: Sequence[str] = ()) -> Collected:
    """`names` are the recipe's `columns`. Snapshot rows are good for training."""
    envelope, spellings = Envelope(parse, root, names, operations=(*LIVE, SNAPSHOT)), Spellings()
    records: list[FlatRecord] = []
    faults: list[tuple[int, Reason]] = []
    headings: dict[tuple[str, ...], None] = {}
    alike, is_json, typed, skipped, note = None, parse is parse_json, False, 0, ""
    bare = payloads(values) if values and is_json else values
    binary = BinaryColumns(RowFinder(parse, envelope, root, names), values) if isinstance(parse, BinaryParser) else None
    owners: list[int] = []  # of the records that the general way gives
    for index in np.flatnonzero(binary.left).tolist() if binary else range(len(values)):
        if alike and (cells := alike.read(bare[index])):
            records.append(cells)
            continue
        try:
            opened = envelope.open(values[index])
        except Invalid as invalid:
            if invalid.reason == "not_a_row":
                skipped += 1
            else:
                faults.append((index, invalid.reason))
            continue
        note = note if records else _ambiguity(opened)
        time = {_EVENT_TIME: opened.time} if type(opened.time) is str and DATE.fullmatch(opened.time) else {}
        for row in opened.rows:
            try:
                row = as_record(row)
                fields = {UNNAMED: row} if isinstance(row, list) else flatten(row)
                records.append(spellings.unify(fields | time if time else fields))
                owners.append(index)
            except Invalid as invalid:
                faults.append((index, invalid.reason))
        typed |= opened.typed
        if opened.request and opened.rows and (opened.request.columns or type(opened.rows[0]) is list):
            headings[opened.request.columns or (UNNAMED,)] = None
        elif len(records) == 1 and is_json:
            alike = _like(opened, spellings.names)
    _check_one_kind(list(headings))
    columns = record_columns(records, [name for name in spellings.names if name not in MARKERS])
    rows = len(records)
    if binary and not binary.left.all():
        columns, rows = binary.among(columns, owners), rows + int(np.count_nonzero(~binary.left))
    return Collected(columns, rows, faults, typed, skipped, note)


def skipped_note(count: int) -> str:
    return (
        f"{count:,} message(s) were skipped as responses or deletes. If their `outputs` or `predictions` are the "
        "features, name that field in `model.columns` or `source.root`."
    )


def _ambiguity(opened: Opened) -> str:
    """Flat arrays of one length may be the vectors of one row, or the columns of many."""
    inputs = opened.nodes[-1].get("inputs") if type(opened.nodes[-1]) is dict else None
    if opened.request and opened.request.layout == "tensors" and len(opened.rows) > 1:
        if type(inputs) is list and all(type(t.get("shape")) is list and len(t["shape"]) == 1 for t in inputs):
            count = len(opened.rows)
            return f"Tensors of shape [{count}] were read as {count} rows. One row's vectors need shape [1, {count}]."
    elif not opened.request and type(inputs) is dict and len(inputs) > 1:
        lengths = {len(cells) if type(cells) is list else 0 for cells in inputs.values()}
        if len(lengths) == 1 and 0 not in lengths:
            return (
                "The arrays in `inputs` were read as the vectors of one row. If they are the columns of many, "
                f"list them in `model.columns`: {listed(list(inputs))}."
            )
    return ""


def _check_one_kind(headings: list[tuple[str, ...]]) -> None:
    for other in headings[1:]:
        if set(other).isdisjoint(headings[0]):
            raise InputError(
                f"some messages have the columns {listed(headings[0])}, and others {listed(other)}. If those are "
                "requests and responses, list a request's in `model.columns`; `x` stands for a row without names"
            )


class _Alike:
    """Reads the JSON messages that have no field but those of a layout, to the cells that the general way gives."""

    def __init__(self, layout: MessageLayout) -> None:
        kinds = dict(layout)
        self._decode, self._cells, paths = _struct_decoder(layout)
        places = {path: place for place, path in enumerate(paths)}
        self._ordered = None if paths == list(kinds) else itemgetter(*map(places.get, kinds))
        self._vectors = [place for place, (_, is_vector) in enumerate(layout) if is_vector]
        self._parser, self._width = simdjson.Parser(), len(layout)

    def read(self, payload: bytes) -> tuple[Any, ...] | None:
        if len(payload) < self._width:  # the general way counts how sparse such rows are
            return None
        try:
            cells: tuple[Any, ...] = self._cells(self._decode(payload))
            cells = self._ordered(cells) if self._ordered else cells
            for place in self._vectors:
                cells = (*cells[:place], self._vector(bytes(cells[place])), *cells[place + 1 :])
        except (*MISFITS, *ARRAY_MISFITS):
            return None
        return cells

    def _vector(self, text: bytes) -> Any:
        array: Any = self._parser.parse(text)
        return np.frombuffer(flat_buffer(array, len(array) or 1, nestings(text) > 0))


@lru_cache(8)
def _struct_decoder(layout: MessageLayout) -> tuple[Callable[[bytes], Any], Callable[[Any], Any], Sequence[KeyPath]]:
    """Each batch of a file asks for the same one, which takes milliseconds to make."""
    kinds = {path: msgspec.Raw if is_vector else _NO_OBJECT for path, is_vector in layout}
    message, cells, paths = message_struct(kinds, dict.fromkeys(kinds), closed=True)
    return msgspec.json.Decoder(message).decode, cells, paths


def _like(first: Opened, names: Collection[str]) -> _Alike | None:
    row = first.nodes[-1]
    if first.path or type(row) is not dict or not ENVELOPE_KEYS.isdisjoint(row):
        return None
    found = list(leaves(row))
    if not all(is_as_written(row, *leaf) for leaf in found):
        return None
    layout = tuple((path, type(cell) is list and {*map(type, cell[:1])} in ({int}, {float})) for path, cell in found)
    with suppress(ValueError):  # for a key that msgspec cannot match
        return _Alike(layout) if layout and [".".join(path) for path, _ in layout] == list(names) else None
    return None
