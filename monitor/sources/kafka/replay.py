"""Reads a topic back by offset, outside any group."""

import logging
import math
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

from monitor.config.kafka import KafkaConfig
from monitor.errors import Unavailable
from monitor.schema.messages import Messages
from monitor.sources.kafka.adapters import open_client, open_fetcher
from monitor.sources.kafka.client import EARLIEST, LATEST, NO_LEADER, Client, Fetcher, in_background
from monitor.sources.kafka.errors import Retriable, offline_partitions
from monitor.sources.kafka.offsets import ask_leaders
from monitor.sources.kafka.probe import FAILOVER_TIMEOUTS
from monitor.sources.merge import BATCH_ROWS

log = logging.getLogger(__name__)

_FETCH_SECONDS = 0.5
_RETRY_SECONDS = 0.25
_CLOSE_SECONDS = 2.0


class KafkaReplay:
    """Waits out a failover or a quota. A partition that stays offline is an error, since its rows would be missed."""

    def __init__(self, config: KafkaConfig) -> None:
        self._config = config
        self._failover = FAILOVER_TIMEOUTS * config.timeout
        self._client: Client | None = None
        self._fetcher: Fetcher | None = None

    def extent(self, since: float | None = None, until: float | None = None) -> dict[int, range]:
        with self._connected() as client:
            partitions = sorted(self._leaders(client))
            ends = self._offsets(client, partitions, LATEST)
            starts = self._offsets(client, partitions, EARLIEST if since is None else _milliseconds(since))
            stops = ends if until is None else self._offsets(client, partitions, _milliseconds(until))
        return {p: range(min(starts[p], stops[p], ends[p]), min(stops[p], ends[p])) for p in partitions}

    def read(self, partition: int, spans: Sequence[range]) -> Iterator[Messages]:
        for span in spans:
            while span:
                messages, span = self._read_some(partition, span)
                yield from (messages[at : at + BATCH_ROWS] for at in range(0, len(messages), BATCH_ROWS))

    def close(self) -> None:
        opened, self._client, self._fetcher = (self._client, self._fetcher), None, None
        for close in [each.close for each in opened if each]:
            in_background(close, _CLOSE_SECONDS)

    def _leaders(self, client: Client) -> dict[int, int]:
        """The cluster has answered before, so a request that fails may only have gone to a dying broker."""
        deadline = time.monotonic() + self._failover - self._config.timeout
        while time.monotonic() < deadline:
            with suppress(Retriable):
                return client.leaders()
            time.sleep(_RETRY_SECONDS)
        return client.leaders()

    def _offsets(self, client: Client, partitions: Collection[int], milliseconds: int) -> dict[int, int]:
        deadline, warned = time.monotonic() + self._failover, False
        found: dict[int, int] = {}
        while True:
            leaders = self._leaders(client)
            found |= ask_leaders(client, leaders, [p for p in partitions if p not in found], milliseconds)
            if not (missing := [partition for partition in partitions if partition not in found]):
                return found
            if time.monotonic() >= deadline:
                raise Unavailable(offline_partitions(self._config.topic, missing))
            if not warned and (warned := any(leaders.get(partition) == NO_LEADER for partition in missing)):
                log.warning(
                    "%s. Waiting for up to %.0f s", offline_partitions(self._config.topic, missing), self._failover
                )
            time.sleep(_RETRY_SECONDS)

    def _offset(self, client: Client, partition: int, milliseconds: int) -> int:
        return self._offsets(client, [partition], milliseconds)[partition]

    def _read_some(self, partition: int, span: range) -> tuple[Messages, range]:
        """Some messages from the start of `span`, and the rest of it. Offsets that are not there are passed over."""
        with self._connected() as client:
            fetcher = self._fetcher = self._fetcher or open_fetcher(self._config, live=False)
            began = time.monotonic()
            while time.monotonic() < max(began, fetcher.throttled_until) + self._failover:
                for chunk in fetcher.fetch({partition: span}, _FETCH_SECONDS, behind=True):
                    if chunk.out_of_range and (first := self._offset(client, partition, EARLIEST)) > span.start:
                        return chunk.messages, range(first, span.stop)
                    if chunk.span:
                        return chunk.messages, range(chunk.span.stop, span.stop)
                    # A new leader's end may trail for a moment, in a fetch. Asked outright, it never does.
                    if chunk.end <= span.start and self._offset(client, partition, LATEST) <= span.start:
                        return chunk.messages, span[:0]
            if not ask_leaders(client, client.leaders(), [partition], LATEST):
                raise Unavailable(offline_partitions(self._config.topic, [partition]))
            raise Unavailable(f"partition {partition} of {self._config.topic!r} gives nothing at offset {span.start}")

    @contextmanager
    def _connected(self) -> Iterator[Client]:
        try:
            if self._client is None:
                self._client = open_client(self._config, member=False)
                self._client.leaders()
            yield self._client
        except Unavailable:
            self.close()
            raise


def _milliseconds(seconds: float) -> int:
    return max(0, math.ceil(round(seconds * 1000, 2)))
