"""Gathers messages into columns, for a fit that has no model to say what they hold."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np
import simdjson

from monitor.formats.envelope import LIVE, MARKERS, SNAPSHOT, Envelope, Opened
from monitor.formats.json import parse_json, payloads
from monitor.formats.json_structs import MISFITS, message_struct
from monitor.formats.records import Parse, open_message
from monitor.schema.cells import Invalid
from monitor.schema.coerce import Faults, FlatRecord, record_columns
from monitor.schema.names import UNNAMED, KeyPath, Spellings, flatten, leaves

MessageLayout = tuple[tuple[KeyPath, bool], ...]  # each field of a message, and whether it holds a vector

_NO_OBJECT = int | float | str | bool | list[Any] | None
_ENVELOPE_KEYS = {"op", "payload", *MARKERS}  # with one of these, whether a message is a row depends on its values


def collect_columns(values: list[bytes], parse: Parse, root: str | None) -> tuple[Mapping[str, list[Any]], Faults]:
    """The fields of messages as columns, and the messages that are left out. Snapshot rows are good for training."""
    envelope, spellings = Envelope(root, operations=(*LIVE, SNAPSHOT)), Spellings()
    records: list[FlatRecord] = []
    faults: Faults = {}
    alike, is_json = None, parse is parse_json
    bare = payloads(values) if values and is_json else values
    for index, (value, payload) in enumerate(zip(values, bare, strict=True)):
        if alike and (cells := alike.read(payload)):
            records.append(cells)
            continue
        try:
            opened = open_message(value, parse, envelope)
            records.append(spellings.unify({UNNAMED: opened.row} if type(opened.row) is list else flatten(opened.row)))
        except Invalid as invalid:
            faults[index] = invalid.reason
            continue
        if len(records) == 1 and is_json:
            alike = _like(opened, spellings.names)
    return record_columns(records, [name for name in spellings.names if name not in MARKERS]), faults


class _Alike:
    """Reads the JSON messages that have no field but those of a layout, to the cells that the general way gives."""

    def __init__(self, layout: MessageLayout) -> None:
        kinds = {path: msgspec.Raw if is_vector else _NO_OBJECT for path, is_vector in layout}
        message, self._cells, paths = message_struct(kinds, dict.fromkeys(kinds), closed=True)
        self._decode: Callable[[bytes], Any] = msgspec.json.Decoder(message).decode
        places = {path: place for place, path in enumerate(paths)}
        self._ordered = None if paths == list(kinds) else itemgetter(*map(places.get, kinds))
        self._vectors = [place for place, (_, is_vector) in enumerate(layout) if is_vector]
        self._parser, self._width = simdjson.Parser(), len(layout)

    def read(self, payload: bytes) -> tuple[Any, ...] | None:
        if len(payload) < self._width:  # the general way counts how sparse such rows are
            return None
        try:
            cells = self._cells(self._decode(payload))
            cells = self._ordered(cells) if self._ordered else cells
            for place in self._vectors:
                cells = (*cells[:place], self._vector(bytes(cells[place])), *cells[place + 1 :])
        except (*MISFITS, AttributeError, RuntimeError, TypeError, ValueError):
            return None
        return cells

    def _vector(self, text: bytes) -> Any:
        array: Any = self._parser.parse(text)
        if text.find(b"[", 1) >= 0 or not len(array):
            raise ValueError
        return np.frombuffer(array.as_buffer(of_type="d"))


def _like(first: Opened, names: Collection[str]) -> _Alike | None:
    if first.path or type(first.row) is not dict or not _ENVELOPE_KEYS.isdisjoint(first.row):
        return None
    found = leaves(first.row, lambda name: False)
    layout = tuple((path, type(cell) is list and {*map(type, cell[:1])} in ({int}, {float})) for path, cell in found)
    with suppress(ValueError):  # for a key that msgspec cannot match
        return _Alike(layout) if layout and [".".join(path) for path, _ in layout] == list(names) else None
    return None
