"""Reads a topic back by offset, outside any group."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from monitor.config.kafka import KafkaConfig
from monitor.errors import Unavailable
from monitor.schema.messages import Messages
from monitor.sources.kafka.adapters import open_client
from monitor.sources.kafka.client import EARLIEST, LATEST, Client, in_background
from monitor.sources.merge import BATCH_ROWS

_FETCH_SECONDS = 0.5
_CLOSE_SECONDS = 2.0


class KafkaReplay:
    def __init__(self, config: KafkaConfig) -> None:
        self._config = config
        self._client: Client | None = None

    def extent(self, since: float | None = None, until: float | None = None) -> dict[int, range]:
        with self._connected() as client:
            partitions = sorted(client.partitions())
            ends = client.offsets(partitions, LATEST)
            starts = client.offsets(partitions, EARLIEST if since is None else _milliseconds(since))
            stops = ends if until is None else client.offsets(partitions, _milliseconds(until))
        stops = {p: min(stops.get(p, end), end) for p, end in ends.items()}
        return {p: range(min(starts.get(p, stops[p]), stops[p]), stops[p]) for p in partitions}

    def read(self, partition: int, spans: Sequence[range]) -> Iterator[Messages]:
        for span in spans:
            while span:
                messages, span = self._read_some(partition, span)
                yield from (messages[at : at + BATCH_ROWS] for at in range(0, len(messages), BATCH_ROWS))

    def close(self) -> None:
        client, self._client = self._client, None
        if client:
            in_background(client.close, _CLOSE_SECONDS)

    def _read_some(self, partition: int, span: range) -> tuple[Messages, range]:
        """Some messages from the start of `span`, and the rest of it. Offsets that are not there are passed over."""
        deadline = time.monotonic() + 2 * self._config.timeout
        with self._connected() as client:
            while time.monotonic() < deadline:
                for chunk in client.fetch({partition: span}, _FETCH_SECONDS, behind=True):
                    if chunk.out_of_range:
                        first = client.offsets([partition], EARLIEST)[partition]
                        return chunk.messages, range(first if first > span.start else span.stop, span.stop)
                    if chunk.span or chunk.end <= span.start:
                        return chunk.messages, range(chunk.span.stop, min(span.stop, chunk.end))
            client.partitions()  # which knows the cause of an outage
            raise Unavailable(f"partition {partition} of {self._config.topic!r} gives nothing at offset {span.start}")

    @contextmanager
    def _connected(self) -> Iterator[Client]:
        try:
            if self._client is None:
                self._client = open_client(self._config, member=False)
                self._client.partitions()
            yield self._client
        except Unavailable:
            self.close()
            raise


def _milliseconds(seconds: float) -> int:
    return max(0, math.ceil(round(seconds * 1000, 2)))
