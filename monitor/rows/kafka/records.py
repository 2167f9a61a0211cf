"""Reads Kafka's record batches (format 2) a fetch at a time.

kafka-python builds several objects for each record. Here Python only steps from one record to the next, and numpy
reads the fields of them all at once. The layout is in Kafka's documentation, under "Message Format".
"""

import io
import logging
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import lz4.frame  # type: ignore[import-untyped]
import numpy as np
import snappy  # type: ignore[import-untyped]
import zstandard
from kafka.codec import snappy_decode
from kafka.record.util import calc_crc32c, decode_varint
from numpy.typing import NDArray

from monitor.rows.kafka.client import SCHEMA_HEADER, Chunk, stamped
from monitor.rows.source import NO_MESSAGES, Messages

log = logging.getLogger(__name__)

MAX_BATCH_BYTES = 64 << 20  # once decompressed

Integers = NDArray[np.int64]

_FRAME = struct.Struct(">qi4xb")  # first offset, length of the rest, format
_HEADER = struct.Struct(
    ">17xIHiqqq6xi"
)  # checksum, attributes, last offset delta, first and last time, producer, count
_LENGTH_END, _CHECKED_FROM = 12, 21
_LAST_DELTA, _COUNT = slice(23, 27), slice(57, 61)
_CODEC, _LOG_APPEND_TIME, _TRANSACTIONAL, _CONTROL = 7, 8, 16, 32
_SCHEMA_HEADER = SCHEMA_HEADER.encode()
_DECOMPRESS: dict[int, Callable[[memoryview], bytes]] = {
    1: lambda data: zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(data, MAX_BATCH_BYTES + 1),
    2: lambda data: snappy_decode(bytes(data)),  # which cannot expand by more than about 20 times
    3: lambda data: lz4.frame.LZ4FrameFile(io.BytesIO(data)).read(MAX_BATCH_BYTES + 1),
    4: lambda data: zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read(MAX_BATCH_BYTES + 1),
}


class _Unreadable(Exception):
    pass


class Aborted(NamedTuple):
    first_offset: int
    producer: int


def read_chunk(partition: int, span: range, end: int, data: bytes, aborted: Iterable[Aborted], size: int) -> Chunk:
    """The messages of `span` in fetched bytes. Stops after the batch that brings them to `size`, decompressed."""
    bodies: list[bytes | range] = []
    heads: list[tuple[int, int, int, int]] = []
    transactions = _Transactions(aborted)
    position, unreadable = span.start, 0
    for first, after, batch, place in _batches(data):
        if first >= span.stop or size <= 0:
            position = max(position, min(first, span.stop))
            break
        try:
            _, attributes, _, first_time, last_time, producer, count = _checked_header(batch)
            if not (attributes & (_TRANSACTIONAL | _CONTROL) and transactions.hides(first, attributes, producer)):
                codec = attributes & _CODEC
                bodies.append(body := _decompressed(batch, codec) if codec else place[_HEADER.size :])
                appended = attributes & _LOG_APPEND_TIME
                heads.append((count, first, last_time if appended else first_time, not appended))
                size -= len(body)
        except _Unreadable as why:
            log.warning("skipping the batch at partition %d, offset %d: %s", partition, first, why)
            # Its header may be what is wrong, so trust the smaller of the two figures that it gives for its length.
            after = max(min(after, first + int.from_bytes(batch[_COUNT])), position + 1)
            unreadable += len(range(max(first, position), min(after, span.stop)))
        position = max(position, min(after, span.stop))
    span = range(span.start, position)
    try:
        messages = _messages(partition, span, *_gathered(data, bodies), np.array(heads)) if bodies else NO_MESSAGES
    except (IndexError, ValueError):
        log.warning("skipping partition %d from offset %d to %d: malformed records", partition, span.start, span.stop)
        return Chunk(partition, span, end, unreadable=len(span))
    return Chunk(partition, span, end, messages, unreadable)


def first_batch(data: bytes) -> tuple[int, int]:
    """Its first offset, and its size in bytes."""
    return int.from_bytes(data[:8]), _LENGTH_END + int.from_bytes(data[8:_LENGTH_END])


class _Transactions:
    def __init__(self, aborted: Iterable[Aborted]) -> None:
        self._ahead = sorted(aborted, reverse=True)
        self._aborting: set[int] = set()

    def hides(self, offset: int, attributes: int, producer: int) -> bool:
        """Whether a batch is a marker, or belongs to an aborted transaction. Ask in the order of the log."""
        while self._ahead and self._ahead[-1].first_offset <= offset:
            self._aborting.add(self._ahead.pop().producer)
        if attributes & _CONTROL:
            self._aborting.discard(producer)
            return True
        return producer in self._aborting


def _batches(data: bytes) -> Iterator[tuple[int, int, memoryview, range]]:
    """Each whole batch, after its first offset and the one past its last, then its place. The last may be cut off."""
    view, at = memoryview(data), 0
    while at + _FRAME.size <= len(data):
        first, length, version = _FRAME.unpack_from(data, at)
        stop = at + _LENGTH_END + max(length, 0)
        if stop > len(data):
            return
        batch = view[at:stop]
        yield first, first + 1 + (int.from_bytes(batch[_LAST_DELTA]) if version == 2 else 0), batch, range(at, stop)
        at = stop


def _checked_header(batch: memoryview) -> tuple[int, ...]:
    if len(batch) < _HEADER.size or batch[_FRAME.size - 1] != 2:
        raise _Unreadable("it is not in the format of Kafka 0.11 and later")
    header = _HEADER.unpack_from(batch)
    if calc_crc32c(batch[_CHECKED_FROM:]) != header[0]:
        raise _Unreadable("its checksum is wrong")
    return header


def _decompressed(batch: memoryview, codec: int) -> bytes:
    try:
        body = _DECOMPRESS[codec](batch[_HEADER.size :])
    except (KeyError, EOFError, RuntimeError, zlib.error, zstandard.ZstdError, snappy.UncompressError) as error:
        raise _Unreadable(f"it cannot be decompressed with codec {codec}: {error}") from None
    if len(body) > MAX_BATCH_BYTES:
        raise _Unreadable(f"decompressed, it is over the limit of {MAX_BATCH_BYTES >> 20} MiB")
    return body


def _gathered(data: bytes, bodies: list[bytes | range]) -> tuple[bytes, list[range]]:
    """One buffer, and the parts of it that hold records. A body that is a range lies in `data`."""
    places = [body for body in bodies if isinstance(body, range)]
    if len(places) == len(bodies):
        return data, places
    joined = b"".join(data[body.start : body.stop] if isinstance(body, range) else body for body in bodies)
    return joined, [range(len(joined))]


def _messages(partition: int, span: range, body: bytes, places: list[range], heads: Integers) -> Messages:
    """`heads` has a row for each batch in `body`: its count, first offset and time, and whether records add to that."""
    data = np.frombuffer(body, np.uint8)
    first_offsets, first_times, own_times = heads[:, 1:].repeat(heads[:, 0], axis=0).T
    starts = _starts(body, places)
    if len(starts) != len(first_offsets):
        raise ValueError
    lengths, fields = _varints(data, starts)
    time_deltas, at = _varints(data, fields + 1)
    offset_deltas, at = _varints(data, at)
    key_sizes, at = _varints(data, at)
    sizes, at = _varints(data, at + np.maximum(key_sizes, 0))
    offsets = first_offsets + offset_deltas
    live = (sizes >= 0) & (offsets >= span.start) & (offsets < span.stop)  # a tombstone has no size
    at, stops, ends = at[live], (at + sizes)[live], (fields + lengths)[live]
    values = [body[start:stop] for start, stop in zip(at.tolist(), stops.tolist(), strict=True)]
    headed = np.flatnonzero(data[stops])
    for i, start, end in zip(headed.tolist(), stops[headed].tolist(), ends[headed].tolist(), strict=True):
        if body.find(_SCHEMA_HEADER, start, end) >= 0:
            values[i] = _schema_id(body, start) + values[i]
    stamps = first_times + time_deltas * own_times
    return stamped(partition, values, offsets[live], stamps[live])


def _starts(body: bytes, places: list[range]) -> Integers:
    """Where each record begins. It begins with its length, doubled, seven bits to a byte."""
    starts = []
    for place in places:
        at, end = place.start, place.stop
        while at < end:
            starts.append(at)
            if (low := body[at]) < 128:
                at += 1 + (low >> 1)
            elif (high := body[at + 1]) < 128:
                at += (low >> 1) + (high << 6) - 62
            else:
                length, at = decode_varint(body, at)
                at += abs(length)
        if at != end:
            raise ValueError
    return np.fromiter(starts, np.int64, len(starts))


def _varints(data: NDArray[np.uint8], at: Integers) -> tuple[Integers, Integers]:
    """The zigzag varint at each position, and the position after it."""
    byte = data[at].astype(np.int64)
    value, at, shift = byte & 127, at + 1, 7
    while np.count_nonzero(more := byte >> 7):
        byte = data.take(at, mode="clip") * more
        value |= (byte & 127) << shift
        at, shift = at + more, shift + 7
        if shift > 70:
            raise ValueError
    return (value >> 1) ^ -(value & 1), at


def _schema_id(body: bytes, at: int) -> bytes:
    count, at = decode_varint(body, at)
    found = []
    for _ in range(2 * count):
        size, at = decode_varint(body, at)
        found.append(body[at : (at := at + max(size, 0))])
    return dict(zip(found[::2], found[1::2], strict=True)).get(_SCHEMA_HEADER, b"")
