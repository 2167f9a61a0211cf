"""How much confluent-kafka may fetch at once."""

import json

import pytest

from monitor.sources.kafka.client import FETCH_BYTES
from monitor.sources.kafka.confluent.fetch_size import FetchSize


def wanted(size, intervals):
    """Each interval has the bytes that were received, and what they expanded to."""
    chooser, received, expanded = FetchSize(size), 0, 0
    for more, made in intervals:
        received, expanded = received + more, expanded + made
        chooser.observe(json.dumps({"rx_bytes": received, "rxmsg_bytes": expanded}))
    return chooser.wanted


@pytest.mark.parametrize(
    "size, intervals, expected",
    [
        (4096, [(50 << 20, 50 << 20)], FETCH_BYTES),
        (4096, [(1 << 20, 1 << 20)] * 2, 1 << 20),
        (4096, [(1 << 20, 1 << 20), (900, 0)] * 5, 4096),  # bursts
        (4096, [(50 << 20, 5000 << 20)] * 2, 4 * FETCH_BYTES // 100),
        (FETCH_BYTES, [(1 << 20, 1 << 30)], 4 * FETCH_BYTES // 1024),
        (FETCH_BYTES, [(1 << 20, 7 << 20), (900, 0)], FETCH_BYTES),
    ],
)
def test_it_grows_with_steady_traffic_and_shrinks_with_compression(size, intervals, expected):
    assert wanted(size, intervals) == expected
