"""Finds the fields of many Protobuf messages at once: each step takes every cursor past one field, whichever it is.

A number is sound if it ends within its message. What a length-delimited field holds is for the library to check.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
from google.protobuf.descriptor import FieldDescriptor as Type
from numpy.typing import NDArray

from monitor.arrays import Mask
from monitor.formats.binary_fields import (
    ByteString,
    Converted,
    Field,
    FixedWidth,
    Integer,
    NestedRecord,
    NumberArray,
    Payloads,
    zigzag,
)
from monitor.schema.batch import Indices
from monitor.schema.cells import Moment

TIMESTAMP, WRAPPERS = "google.protobuf.Timestamp", "google/protobuf/wrappers.proto"

_Spans = tuple[Mask, Indices, Indices]  # the messages that have one, where it starts and where it ends

_VARINT, _I64, _LEN, _GROUP, _I32 = 0, 1, 2, 3, 5  # the wire types
_FIXED = {
    Type.TYPE_DOUBLE: "<f8",
    Type.TYPE_FLOAT: "<f4",
    Type.TYPE_FIXED64: "<u8",
    Type.TYPE_FIXED32: "<u4",
    Type.TYPE_SFIXED64: "<i8",
    Type.TYPE_SFIXED32: "<i4",
}
_DELIMITED = (Type.TYPE_STRING, Type.TYPE_BYTES, Type.TYPE_MESSAGE)
_INTEGERS = {Type.TYPE_INT32: np.int32, Type.TYPE_INT64: np.int64, Type.TYPE_UINT32: np.uint32}
_UNKNOWN_SIZE = 255
_FEW_FIELDS = 8  # in a message; cutting out more takes longer than parsing all of it
_SPARE_STEPS = 64  # for the items of repeated fields, and for fields that the descriptor lacks


def scan_protobuf(payloads: Payloads, descriptor: Any, parses: Callable[[bytes], bool]) -> Field:
    payloads.leave(payloads.starts > payloads.ends)
    fields = _Fields(payloads, descriptor, payloads.all, payloads.starts, payloads.ends)
    if fields.delimited:
        _check(payloads, fields.delimited, parses)
    return NestedRecord(payloads, payloads.all, lambda: fields)


def _check(payloads: Payloads, delimited: list[_Spans], parses: Callable[[bytes], bool]) -> None:
    """Fields put end to end are a message too, which is sound if each is. Only if it is not are they told apart."""

    def cut(spans: list[_Spans]) -> Iterator[bytes]:
        for present, starts, ends in spans:
            kept = present & ~payloads.left
            yield from map(payloads.data.__getitem__, map(slice, starts[kept].tolist(), ends[kept].tolist()))

    whole = [(payloads.all, payloads.starts, payloads.ends)]
    few = sum(np.count_nonzero(present) for present, *_ in delimited) <= _FEW_FIELDS * len(payloads.all)
    if not parses(b"".join(cut(delimited if few else whole))):
        rows = np.flatnonzero(~payloads.left)
        payloads.left[rows] = [not parses(payload) for payload in cut(whole)]


def _message(payloads: Payloads, descriptor: Any, present: Mask, at: Indices, ends: Indices) -> Field:
    find = cache(partial(_Fields, payloads, descriptor, present, at, ends))
    if descriptor.full_name == TIMESTAMP:
        return _Timestamp(payloads, present, find)
    return find()["value"] if descriptor.file.name == WRAPPERS else NestedRecord(payloads, present, find)


@dataclass
class _Timestamp(Field):
    find: Callable[[], Mapping[str, Field]]

    def cells(self) -> list[Any]:
        parts = zip(self.find()["seconds"].cells(), self.find()["nanos"].cells(), strict=True)
        return [None if seconds is None else timestamp(seconds, nanos) for seconds, nanos in parts]


def timestamp(seconds: int, nanos: int) -> Moment:
    return Moment(seconds * 10**6 + nanos // 1000, 1e-6)


@cache
def _tags() -> tuple[NDArray[Any], NDArray[Any]]:
    """For the first two bytes of a field, its tag (0 if that is longer), and the size of a number if they tell it."""
    second, first = np.divmod(np.arange(1 << 16), 256)
    short, ended = first < 0x80, second < 0x80
    tags = np.where(short, first, (first & 0x7F | second << 7) * (ended & (second > 0)))
    wire = np.where(tags > 7, tags & 7, -1)
    cases = [wire == _I64, wire == _I32, (wire == _VARINT) & short & ended]
    sizes = np.select(cases, [10 - short, 6 - short, 2], _UNKNOWN_SIZE)
    sizes[0] = 0  # a cursor that has finished rests on the zeros before the messages
    return tags.astype(np.uint16), sizes.astype(np.uint8)


@lru_cache(64)
def _slots(descriptor: Any) -> NDArray[np.uint16]:
    """For the first two bytes of a field, 1 + its index in the descriptor, or 0 for one that a parser passes over."""
    slots = np.zeros(1 << 14, np.uint16)
    for field in descriptor.fields:
        for wire in (_wire_type(field), _LEN) if _is_repeated(field) else (_wire_type(field),):
            if (tag := field.number << 3 | wire) < len(slots):
                slots[tag] = 1 + field.index
    return slots.take(_tags()[0])


def _wire_type(field: Any) -> int:
    if field.type in _FIXED:
        return _I64 if _FIXED[field.type].endswith("8") else _I32
    return _LEN if field.type in _DELIMITED else _GROUP if field.type == Type.TYPE_GROUP else _VARINT


def _is_repeated(field: Any) -> bool:
    return bool(field.is_repeated if hasattr(field, "is_repeated") else field.label == Type.LABEL_REPEATED)


class _Fields(Mapping[str, Field]):
    """A field that was not sent is at position 0, where the buffer's zeros spell the default of every type."""

    def __init__(self, payloads: Payloads, descriptor: Any, present: Mask, at: Indices, ends: Indices) -> None:
        self._payloads, self._present, self._declared = payloads, present, descriptor.fields_by_name
        self._names = [field.name for field in descriptor.fields]
        self._starts = np.zeros((1 + len(self._names), len(at)), np.intp)  # by slot, of the last tag
        self._steps: list[NDArray[np.uint16]] = []  # the slots that each step met
        self.delimited: list[_Spans] = []
        self._walk(_slots(descriptor), at * (present & (at < ends) & ~payloads.left), ends)

    def _walk(self, slots: NDArray[np.uint16], at: Indices, ends: Indices) -> None:
        rows, starts = np.arange(len(at)), self._starts.reshape(-1)
        while np.count_nonzero(at) and len(self._steps) < len(self._names) + _SPARE_STEPS:
            heads = self._payloads.read(at, "<u2").astype(np.intp)
            self._steps.append(met := slots.take(heads))
            if (met == met[0]).all():
                self._starts[met[0]] = at
            else:
                starts[met * np.intp(len(at)) + rows] = at
            sizes = _tags()[1].take(heads)
            unknown = sizes == _UNKNOWN_SIZE
            at = np.where(unknown, self._past(at, heads, unknown), at + sizes) if unknown.any() else at + sizes
            if (finished := at >= ends).any():
                self._payloads.leave(at > ends)
                at[finished] = 0
        self._payloads.leave(at > 0)

    def _past(self, at: Indices, heads: Indices, present: Mask) -> Indices:
        """The end of a varint or of a length-delimited field. A group, or a tag of three bytes, is left."""
        payloads, tags = self._payloads, _tags()[0].take(heads)
        delimited = present & (tags & 7 == _LEN)
        payloads.leave(present & ((tags < 8) | ~(delimited | (tags & 7 == _VARINT))))
        values, after = payloads.varint(at + 1 + (tags > 0x7F), present)
        ends: Indices = (after + payloads.length(values * delimited)) * ~payloads.left
        if delimited.any():
            self.delimited.append((delimited, at, ends))
        return ends

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, name: str) -> Field:
        payloads, field = self._payloads, self._declared[name]
        starts = self._starts[1 + field.index]
        present = starts > 0 if field.has_presence else self._present
        at = starts + (1 if field.number < 16 else 2)
        if (oneof := field.containing_oneof) and len(oneof.fields) > 1:  # the last to be sent clears the others
            payloads.leave(np.count_nonzero(self._starts[[1 + other.index for other in oneof.fields]], axis=0) > 1)
        if _is_repeated(field) or field.type == Type.TYPE_MESSAGE:
            return self._composite(field, present, at)
        if field.type in _FIXED:
            return FixedWidth(payloads, present, at, _FIXED[field.type])
        values, at = payloads.varint(at, present)
        if field.type not in _DELIMITED:
            return _integer(payloads, field, present, values)
        written = ByteString(payloads, present, at, payloads.length(values))
        return Converted(payloads, present, written, _text) if field.type == Type.TYPE_STRING else written

    def _composite(self, field: Any, present: Mask, at: Indices) -> Field:
        """A message or a packed array. One that is sent in several pieces would be merged, and is left."""
        payloads, slot = self._payloads, 1 + field.index
        if _is_repeated(field) and field.type not in _FIXED:
            return Field(payloads, present)
        sent = self._starts[slot] > 0
        pieces = np.count_nonzero(np.array(self._steps).reshape(-1, len(at)) == slot, axis=0)
        payloads.leave((pieces > 1) | (sent & (payloads.byte(self._starts[slot]) & 7 != _LEN)))
        values, at = payloads.varint(at, sent)
        sizes = payloads.length(values)
        if field.type == Type.TYPE_MESSAGE:
            return _message(payloads, field.message_type, present, at, at + sizes)
        return NumberArray(payloads, present, at, sizes // np.dtype(_FIXED[field.type]).itemsize, _FIXED[field.type])


def _integer(payloads: Payloads, field: Any, present: Mask, values: NDArray[np.uint64]) -> Field:
    match field.type:
        case Type.TYPE_BOOL:
            return Converted(payloads, present, Integer(payloads, present, values), bool)
        case Type.TYPE_ENUM:
            numbers, known = values.astype(np.int32), field.enum_type.values_by_number
            if field.enum_type.is_closed:  # a parser passes over a value that it does not know
                payloads.leave(present & ~np.isin(numbers, list(known)))
            return Converted(payloads, present, Integer(payloads, present, numbers), partial(enum_name, field))
        case Type.TYPE_SINT32 | Type.TYPE_SINT64:
            kind = np.uint32 if field.type == Type.TYPE_SINT32 else np.uint64
            return Integer(payloads, present, zigzag(values.astype(kind).astype(np.uint64)))
    return Integer(payloads, present, values.astype(_INTEGERS.get(field.type, np.uint64)))


def enum_name(field: Any, number: int) -> str | int:
    return getattr(field.enum_type.values_by_number.get(number), "name", number)


def _text(data: bytes) -> str | bytes:
    """Only proto2 lets a string be other than UTF-8, and the library then gives its bytes."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data
