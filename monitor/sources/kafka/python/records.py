"""Reads the records of a whole fetch at once.

kafka-python builds several objects for each record. Here Python only steps from one record to the next, and numpy
reads the fields of them all. The layout is in Kafka's documentation, under "Message Format".
"""

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import accumulate, chain, pairwise

import numpy as np
from kafka.record.util import decode_varint
from numpy.typing import NDArray

from monitor.schema.messages import Messages
from monitor.sources.kafka.client import SCHEMA_HEADER, Chunk, Headers, Integers, original, stamped
from monitor.sources.kafka.python.record_batches import Batches

log = logging.getLogger(__name__)

_SCHEMA_HEADER = SCHEMA_HEADER.encode()
# A record begins with its length, doubled, seven bits to a byte. This is its whole size by its first two bytes, or 0
# where the length takes more. Looking it up takes half as long as working it out.
_RECORD_SIZES = [[1 + low // 2] * 256 for low in range(128)]
_RECORD_SIZES += [[*range(2 + low // 2, 2 + 128 * 64, 64), *[0] * 128] for low in range(128)]


def read_records(fetched: Sequence[Batches], originals: bool = False) -> list[Chunk]:
    """Each partition's chunk, with its messages."""
    try:
        some = any(each.bodies for each in fetched)
        parts = _messages(fetched, originals) if some else [each.chunk.messages for each in fetched]
    except (IndexError, ValueError):
        if len(fetched) > 1:
            return [chunk for each in fetched for chunk in read_records([each], originals)]
        chunk = fetched[0].chunk
        where = f"partition {chunk.partition} from offset {chunk.span.start} to {chunk.span.stop}"
        log.warning("skipping %s: malformed records", where)
        return [replace(chunk, unreadable=len(chunk.span))]
    return [replace(each.chunk, messages=part) for each, part in zip(fetched, parts, strict=True)]


def _messages(fetched: Sequence[Batches], originals: bool) -> list[Messages]:
    bodies = [body for each in fetched for body in each.bodies]
    body, heads = b"".join(bodies), np.fromiter(chain.from_iterable(each.heads for each in fetched), np.int64)
    data, counts = np.frombuffer(body, np.uint8), heads[::4]
    starts = _starts(body, accumulate(map(len, bodies)))
    if len(starts) != counts.sum():
        raise ValueError
    first_offsets, first_times, own_times = (heads[i::4].repeat(counts) for i in (1, 2, 3))
    owners = np.arange(len(fetched)).repeat([len(each.bodies) for each in fetched]).repeat(counts)
    places = np.array([(each.chunk.partition, each.chunk.span.start, each.chunk.span.stop) for each in fetched])
    partitions, least, bound = places.T.take(owners, axis=1)
    lengths, fields = _varints(data, starts)
    time_deltas, at = _varints(data, fields + 1)
    offset_deltas, at = _varints(data, at)
    key_sizes, keys = _varints(data, at)
    sizes, at = _varints(data, keys + np.maximum(key_sizes, 0))
    offsets, stamps = first_offsets + offset_deltas, first_times + time_deltas * own_times
    live = (sizes >= 0) & (offsets >= least) & (offsets < bound)  # a tombstone has no size
    values = _values(body, at[live], (at + sizes)[live], (fields + lengths)[live])
    if originals:
        _attach(values, body, np.stack([keys, key_sizes, at + sizes, fields + lengths])[:, live])
    messages = stamped(partitions[live], values, offsets[live], stamps[live])
    edges = owners[live].searchsorted(np.arange(len(fetched) + 1)).tolist()
    return [messages[start:stop] for start, stop in pairwise(edges)]


def _values(body: bytes, starts: Integers, stops: Integers, ends: Integers) -> list[bytes]:
    """A record's headers lie between the stop of its value and its end."""
    values = [body[start:stop] for start, stop in zip(starts.data, stops.data, strict=True)]
    headed = np.flatnonzero(np.frombuffer(body, np.uint8)[stops])
    for i, start, end in zip(headed.tolist(), stops[headed].tolist(), ends[headed].tolist(), strict=True):
        if body.find(_SCHEMA_HEADER, start, end) >= 0:
            values[i] = (dict(_headers(body[start:end])).get(SCHEMA_HEADER) or b"") + values[i]
    return values


def _attach(values: list[bytes], body: bytes, fields: Integers) -> None:
    """`fields` has, for each value, where its key starts, the key's size, and where its headers start and end."""
    chosen = np.flatnonzero((fields[1] >= 0) | (fields[3] - fields[2] > 1))
    for i, key, size, start, end in zip(chosen.tolist(), *fields[:, chosen].tolist(), strict=True):
        headers = partial(_headers, body[start:end]) if end - start > 1 else list
        values[i] = original(values[i], body[key : key + size] if size >= 0 else None, headers, end - start)


def _starts(body: bytes, batch_ends: Iterable[int]) -> Integers:
    """Where each record begins."""
    starts, at, sizes = [], 0, _RECORD_SIZES
    for end in batch_ends:
        while at < end:
            starts.append(at)
            if size := sizes[body[at]][body[at + 1]]:
                at += size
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


def _headers(data: bytes) -> Headers:
    """Those that are whole. Brokers do not check them all, and a dead letter must be made whatever they hold."""
    found: list[bytes | None] = []
    with suppress(IndexError, ValueError):
        count, at = decode_varint(data, 0)
        for _ in range(2 * count):
            size, at = decode_varint(data, at)
            found.append(data[at : (at := at + size)] if size >= 0 else None)
    return [((name or b"").decode(errors="replace"), text) for name, text in zip(found[::2], found[1::2], strict=False)]
