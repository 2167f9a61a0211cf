"""JSON messages.

A reader made for the shape of recent messages takes those that it can. Each of the others goes, alone, through the
general reader, which gives the same answer for any message that both accept.
"""

import json
from typing import Any

import msgspec

from monitor.formats.framing import is_framed, unframed
from monitor.formats.json_fast import NumberReader, Shape, VectorReader
from monitor.formats.records import Draft, RecordDecoder
from monitor.schema.cells import Invalid
from monitor.schema.features import Features
from monitor.schema.limits import MAX_MESSAGE_BYTES
from monitor.schema.names import leaves
from monitor.schema.rows import Rows

# The shape is checked this often, in case the order of the keys has changed; and much sooner if most messages miss it.
_RELEARN_AFTER, _MISS_WEIGHT = 100_000, 500
_SAMPLES = 8


def parse_json(value: bytes) -> Any:
    value = unframed(value)
    try:
        try:
            return msgspec.json.decode(value)
        except msgspec.DecodeError:
            # Python's own encoder writes bare NaN and Infinity, which only its own parser takes.
            return json.loads(value.decode("utf-8-sig"))
    except ValueError:
        raise Invalid("malformed") from None
    except RecursionError:
        raise Invalid("too_large") from None


class JsonDecoder:
    def __init__(self, features: Features, root: str | None = None) -> None:
        self._features = features
        self._general = RecordDecoder(parse_json, features, root)
        self._shape: Shape | None = None
        self._reader: NumberReader | VectorReader | None = None
        self._wear = _RELEARN_AFTER

    def decode(self, values: list[bytes]) -> Rows:
        if self._wear >= _RELEARN_AFTER and values:
            self._learn(values)
        if self._reader and values:
            draft, left = self._reader.read(payloads(values))
        else:
            draft, left = Draft.blank(self._features, len(values)), list(range(len(values)))
        self._general.fill(draft, values, left)
        self._wear += len(values) + (_MISS_WEIGHT * len(left) if 2 * len(left) > len(values) else 0)
        return draft.finish(self._features)

    def _learn(self, values: list[bytes]) -> None:
        self._wear = 0
        shape = next(filter(None, map(self._shape_of, values[:: -max(1, len(values) // _SAMPLES)])), None)
        if shape and shape != self._shape:
            self._shape = shape
            self._reader = (VectorReader if shape.vectors else NumberReader).build(shape)

    def _shape_of(self, value: bytes) -> Shape | None:
        """None unless the message holds every feature."""
        features, names = self._features, self._general.names
        try:
            opened = self._general.open(value)
        except Invalid:
            return None
        if opened.converted:
            return None
        if type(opened.row) is list:
            return None if features.beside else Shape((), ((opened.path, features.width),), (), opened.guards, ())
        found = {
            ".".join(path): opened.path + path
            for path, _ in leaves(opened.row, names.__contains__)
            if ".".join(path) in names
        }
        keys = dict(zip(names.names, names.spelled_in(found), strict=True))
        if not all(keys[name] in found for name in features.required):
            return None
        paths = [found.get(key) or (*opened.path, *key.split(".")) for key in keys.values()]
        if len(set(paths)) < len(paths):
            return None
        numbers, vectors = len(features.numbers), len(features.vectors)
        return Shape(
            numbers=tuple(paths[:numbers]),
            vectors=tuple((path, width) for path, (_, width) in zip(paths[numbers:], features.vectors, strict=False)),
            beside=tuple(paths[numbers + vectors :]),
            guards=opened.guards,
            order=tuple(found.values()),
            optional=frozenset(path for name, path in zip(keys, paths, strict=True) if name in features.optional),
        )


def payloads(values: list[bytes]) -> list[bytes]:
    """What a shaped reader is given. It fails on an empty payload, which leaves that message to the general one."""
    if max(map(len, values)) > MAX_MESSAGE_BYTES:
        values = [value if len(value) <= MAX_MESSAGE_BYTES else b"" for value in values]
    return list(map(unframed, values)) if is_framed(values[0]) else values
