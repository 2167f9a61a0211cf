"""Finds the record batches (format 2) in the bytes that a fetch gave for one partition, and checks them."""

import io
import logging
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import lz4.frame  # type: ignore[import-untyped]
import snappy  # type: ignore[import-untyped]
import zstandard
from kafka.codec import snappy_decode
from kafka.record.util import calc_crc32c

from monitor.sources.kafka.client import Chunk

log = logging.getLogger(__name__)

MAX_BATCH_BYTES = 64 << 20  # once decompressed

Buffer = bytes | memoryview

_FRAME = struct.Struct(">qi")  # first offset, length of the rest
# Checksum, attributes, last offset delta, first and last time, producer, count.
_HEADER = struct.Struct(">17xIHiqqq6xi")
_LENGTH_END, _FORMAT, _CHECKED_FROM = 12, 16, 21
_LAST_DELTA, _COUNT = slice(23, 27), slice(57, 61)
_CODEC, _LOG_APPEND_TIME, _TRANSACTIONAL, _CONTROL = 7, 8, 16, 32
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


class Batches(NamedTuple):
    chunk: Chunk  # without its messages
    bodies: Sequence[Buffer] = ()  # the records of each batch
    heads: Sequence[int] = ()  # four for each: its count, first offset and time, and whether records add to that time


def read_batches(partition: int, span: range, end: int, data: bytes, aborted: Iterable[Aborted], size: int) -> Batches:
    """Those of `span`. Stops after the batch that brings them to `size`, decompressed."""
    bodies: list[Buffer] = []
    heads: list[int] = []
    transactions = _Transactions(aborted)
    position, unreadable = span.start, 0
    for first, batch in _whole_batches(data):
        if first >= span.stop or size <= 0:
            position = max(position, first)
            break
        try:
            attributes, last, first_time, last_time, producer, count = _checked_header(batch)
            if not (attributes & (_TRANSACTIONAL | _CONTROL) and transactions.hides(first, attributes, producer)):
                bodies.append(body := _body(batch, attributes & _CODEC))
                heads += (
                    (count, first, last_time, 0) if attributes & _LOG_APPEND_TIME else (count, first, first_time, 1)
                )
                size -= len(body)
            after = first + last + 1
        except _Unreadable as why:
            log.warning("skipping the batch at partition %d, offset %d: %s", partition, first, why)
            after = max(first + _least_length(batch), position + 1)
            unreadable += len(range(max(first, position), min(after, span.stop)))
        if after > position:
            position = after
    return Batches(
        Chunk(partition, range(span.start, min(position, span.stop)), end, unreadable=unreadable), bodies, heads
    )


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


def _whole_batches(data: bytes) -> Iterator[tuple[int, memoryview]]:
    """Each with its first offset. A fetch may end in part of one."""
    view, at, size = memoryview(data), 0, len(data)
    while at + _LENGTH_END <= size:
        first, length = _FRAME.unpack_from(data, at)
        start, at = at, at + _LENGTH_END + (length if length > 0 else 0)
        if at <= size:
            yield first, view[start:at]


def _checked_header(batch: memoryview) -> list[int]:
    if len(batch) < _HEADER.size or batch[_FORMAT] != 2:
        raise _Unreadable("it is not in the format of Kafka 0.11 and later")
    checksum, *header = _HEADER.unpack_from(batch)
    if calc_crc32c(batch[_CHECKED_FROM:]) != checksum:
        raise _Unreadable("its checksum is wrong")
    return header


def _least_length(batch: memoryview) -> int:
    """In offsets. Its header may be what is wrong, so trust the smaller of the two figures that it gives."""
    last = int.from_bytes(batch[_LAST_DELTA]) if len(batch) > _FORMAT and batch[_FORMAT] == 2 else 0
    return min(last + 1, int.from_bytes(batch[_COUNT]))


def _body(batch: memoryview, codec: int) -> Buffer:
    if not codec:
        return batch[_HEADER.size :]
    try:
        body = _DECOMPRESS[codec](batch[_HEADER.size :])
    except (KeyError, EOFError, RuntimeError, zlib.error, zstandard.ZstdError, snappy.UncompressError) as error:
        raise _Unreadable(f"it cannot be decompressed with codec {codec}: {error}") from None
    if len(body) > MAX_BATCH_BYTES:
        raise _Unreadable(f"decompressed, it is over the limit of {MAX_BATCH_BYTES >> 20} MiB")
    return body
