"""The confluent-kafka loop of a tuned script."""

import ctypes
import gc
import time
from collections.abc import Callable
from functools import partial

from confluent_kafka import Consumer

from bench.speed.peers.drain import DEADLINE_SECONDS, report

BATCH = 1000
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def report_batches(handle: Callable[[list], int]) -> None:
    """`handle` takes a batch of messages, and gives the number that it could read."""
    for threshold, size in ((_MMAP_THRESHOLD, 32 << 20), (_TRIM_THRESHOLD, 64 << 20)):  # as the watcher sets them
        ctypes.CDLL(None).mallopt(threshold, size)
    gc.set_threshold(20 * BATCH)
    report(partial(_drain, handle))


def _drain(handle: Callable[[list], int], broker: str, topic: str, group: str, messages: int) -> int:
    settings = {"auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 10, "enable.metrics.push": False}
    consumer = Consumer({"bootstrap.servers": broker, "group.id": group} | settings)
    consumer.subscribe([topic])
    seen, read, deadline = 0, 0, time.monotonic() + DEADLINE_SECONDS
    while seen < messages and time.monotonic() < deadline:
        if batch := consumer.consume(min(BATCH, messages - seen), 0.5):
            seen, read = seen + len(batch), read + handle(batch)
    consumer.close()
    return read
