"""The record reader, against batches that kafka-python's own builder wrote."""

import numpy as np
import pytest
from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.legacy_records import LegacyRecordBatchBuilder
from kafka.record.util import calc_crc32c

from monitor.sources.base import NO_END
from monitor.sources.kafka.python.record_batches import MAX_BATCH_BYTES, read_batches
from monitor.sources.kafka.python.records import read_records

THEN = 1_700_000_000_000


def batch(first, records, codec=0):
    """`records` are (offset delta, time, key, value, headers)."""
    builder = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, 1 << 30)
    for record in records:
        builder.append(*record)
    return first.to_bytes(8) + bytes(builder.build())[8:]


def plain(first, *values, codec=0):
    return batch(first, [(i, THEN, None, value, []) for i, value in enumerate(values)], codec)


def read(data, span=range(NO_END), size=1 << 30):
    return read_records([read_batches(0, span, NO_END, data, [], size)])[0]


@pytest.mark.parametrize("codec", range(5))
def test_records_of_every_shape_are_read_as_written(codec):
    random, data, expected, first = np.random.default_rng(codec), b"", [], 2**40

    def blob():
        return None if random.random() < 0.2 else random.bytes(int(2 ** random.uniform(0, 15)) - 1) * 2

    for _ in range(12):
        deltas = np.cumsum(random.integers(1, 300, random.integers(1, 30))).tolist()  # with gaps, as after compaction
        times = (THEN + random.integers(-(10**11), 10**9, len(deltas))).tolist()
        headers = [[("h", blob())] * int(random.integers(3)) for _ in deltas]
        records = [(delta, time, blob(), blob(), h) for delta, time, h in zip(deltas, times, headers, strict=True)]
        data += batch(first, records, codec)
        expected += [(first + delta, time / 1000, value) for delta, time, _, value, _ in records if value is not None]
        first += deltas[-1] + 1
    chunk = read(data + plain(first, b"cut short")[:-1])
    assert list(zip(chunk.messages.offsets, chunk.messages.times, chunk.messages.values, strict=True)) == expected
    assert (chunk.span.stop, chunk.unreadable) == (first, 0)


def test_reading_keeps_to_its_span_and_its_size():
    data = plain(0, b"a", b"b") + plain(2, b"c", b"d") + plain(4, b"e")
    assert (read(data, range(1, 3)).messages.values, read(data, range(1, 3)).span) == ([b"b", b"c"], range(1, 3))
    assert (read(data, size=1).messages.values, read(data, size=1).span) == ([b"a", b"b"], range(2))


def test_a_damaged_byte_costs_its_batch_and_never_gives_a_wrong_value():
    before, middle, after = plain(0, b"a"), plain(1, b"b", b"c", b"d"), plain(4, b"e")
    for at in range(17, len(middle)):  # the checksum, and all that it covers
        chunk = read(before + middle[:at] + bytes([middle[at] ^ 0x55]) + middle[at + 1 :] + after)
        assert (chunk.messages.values, chunk.span, chunk.unreadable) == ([b"a", b"e"], range(5), 3), at


def test_a_batch_that_expands_past_the_limit_or_is_ancient_is_skipped(caplog):
    ancient = LegacyRecordBatchBuilder(1, 0, 1 << 20)
    ancient.append(1, THEN, None, b"old")
    chunk = read(plain(0, bytes(MAX_BATCH_BYTES), codec=4) + bytes(ancient.build()) + plain(2, b"new"))
    assert (chunk.messages.values, chunk.unreadable) == ([b"new"], 2)
    assert "over the limit of 64 MiB" in caplog.text


def test_compressed_and_plain_batches_may_share_a_fetch():
    data = plain(0, b"a") + plain(1, b"b" * 999, b"c", codec=4) + plain(3, b"d")
    assert read(data).messages.values == [b"a", b"b" * 999, b"c", b"d"]


def test_the_partitions_of_a_fetch_stay_apart_even_beside_a_record_that_overruns_its_batch():
    overrun = bytearray(plain(0, b"x"))
    overrun[61] += 2 * 20  # its length, though the checksum will be right
    overrun[17:21] = calc_crc32c(overrun[21:]).to_bytes(4)
    given = {7: (range(1, 9), plain(0, b"a", b"b")), 2: (range(9), b""), 4: (range(5, 6), plain(5, b"c", b"d"))}
    for others, skipped in [({}, 0), ({3: (range(9), bytes(overrun) + plain(1, b"y"))}, 2)]:
        chunks = read_records([read_batches(p, span, 9, data, [], 99) for p, (span, data) in (others | given).items()])
        found = [(c.partition, c.messages.partitions.tolist(), c.messages.values) for c in chunks if len(c.messages)]
        assert found == [(7, [7], [b"b"]), (4, [4], [b"c"])]
        assert sum(chunk.unreadable for chunk in chunks) == skipped
