"""Finds the row in Avro or Protobuf messages that have one schema, as columns.

The general reader opens one of them. Any other whose envelope it might open differently is left to it.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Protocol, runtime_checkable

import numpy as np

from monitor.formats.binary_fields import Field
from monitor.formats.envelope import ENVELOPE_KEYS, Envelope, Opened
from monitor.formats.framing import by_frame
from monitor.formats.inference_logs import PROTOCOL_KEYS
from monitor.schema.cells import Invalid
from monitor.schema.limits import MAX_DEPTH, MAX_NAME_LENGTH
from monitor.schema.names import KeyPath, Names, fold

FEWEST_MESSAGES = 40  # with one schema; the general reader is quicker for fewer
_MOST_MESSAGES = 4096  # at a time, which keeps the cursors in the cache
_SAMPLES = 8


@runtime_checkable
class BinaryParser(Protocol):
    def __call__(self, value: bytes) -> Any: ...

    def scan(self, values: list[bytes], sample: bytes) -> Field:
        """Of messages that have one frame. `sample` is one of them that parses."""


class Unsure(Exception):
    """All of these messages are for the general reader."""


def groups(values: list[bytes]) -> Iterator[tuple[slice | list[int], list[bytes]]]:
    """The indexes of enough messages with one frame, and those messages."""
    for indexes in by_frame(values) if values else ():
        parts = -(-len(indexes) // _MOST_MESSAGES) if len(indexes) >= FEWEST_MESSAGES else 0
        for part in range(parts):
            rows = slice(len(indexes) * part // parts, len(indexes) * (part + 1) // parts)
            if isinstance(indexes, range):
                yield rows, values[rows]
            else:
                yield indexes[rows], [values[index] for index in indexes[rows]]


def fields_of(record: Field, path: KeyPath = ()) -> Mapping[str, Field]:
    """No name may be taken for another, for a path, or for the branch of a union in Avro's JSON encoding."""
    if len(path) >= MAX_DEPTH or len(".".join(path)) >= MAX_NAME_LENGTH:
        raise Unsure
    folded = set(map(fold, fields := record.fields()))
    if len(folded) < len(fields) or "map" in folded or "." in "".join(folded):
        raise Unsure
    return fields


class RowFinder:
    """`root` and `names` are those that the envelope was given."""

    def __init__(self, parser: BinaryParser, envelope: Envelope, root: str | None, names: Iterable[str]) -> None:
        self._parser, self._envelope = parser, envelope
        self._root, self._names = root.split(".") if root else [], Names(names)

    def find(self, values: list[bytes]) -> Field:
        sample, opened = self._sample(values)
        records = _envelopes(self._parser.scan(values, sample), opened)
        for path, allowed in opened.guards.items():
            if path[:-1] not in records or (field := records[path[:-1]].fields().get(path[-1])) is None:
                raise Unsure
            field.payloads.leave(np.array([cell not in allowed for cell in field.cells()]))
        # The root may start at the message or inside its envelope, whichever has it.
        if 0 < len(self._root) < len(opened.path) and fold(self._root[0]) in map(fold, records[()].fields()):
            raise Unsure
        self._leave_requests(row := records[opened.path])
        return row

    def _sample(self, values: list[bytes]) -> tuple[bytes, Opened]:
        for value in values[:: -(len(values) // _SAMPLES)]:
            with suppress(Invalid):
                opened = self._envelope.open(value)
                if not (opened.request or opened.embedded or opened.typed) and type(opened.rows[0]) is dict:
                    return value, opened
        raise Unsure

    def _leave_requests(self, row: Field) -> None:
        """A row is no request if each of a request's keys in it holds features, or if it has one under another key."""
        names, fields, doubtful = self._names, row.fields(), row.present
        keys = PROTOCOL_KEYS.intersection(fields)
        if "ndarray" not in keys and all(map(names.reach, keys)):
            return
        for key in fields:
            if doubtful.any() and key not in keys and (key in names or names.reach(key)):
                doubtful = doubtful & ~fields[key].present
        row.payloads.leave(doubtful)


def _envelopes(message: Field, opened: Opened) -> dict[KeyPath, Field]:
    """The records that were looked into to open the sample. A message that lacks one is left."""
    changes = [(*path[:-1], "after") for path in opened.guards if path[-1] == "op"]
    records: dict[KeyPath, Field] = {}
    for path in dict.fromkeys(end[:at] for end in (opened.path, *changes) for at in range(len(end) + 1)):
        record = records[path[:-1]].fields().get(path[-1]) if path else message
        if record is None or _may_be_envelope({key for key in fields_of(record) if (*path, key) not in opened.guards}):
            raise Unsure
        message.payloads.leave(~record.present)
        if message.payloads.left.all():
            raise Unsure
        records[path] = record
    return records


def _may_be_envelope(keys: set[str]) -> bool:
    """`op` and `payload` mean something only beside certain other fields."""
    if "op" in keys and keys & {"after", "before", "source"}:
        return True
    return {"schema", "payload"} <= keys or bool((keys & ENVELOPE_KEYS) - PROTOCOL_KEYS - {"op", "payload"})
