"""Where reading begins in partitions that have no commit."""

import time

from monitor.config.kafka import KafkaConfig
from monitor.sources.kafka.client import EARLIEST, LATEST, Client, Positions
from monitor.sources.kafka.offsets import available_offsets


class Starts:
    """This outlives connections.

    `start` is for a new group only. A partition that was added later, or a topic that was made again, holds nothing
    but rows that came after the group did, so it is read from its beginning.
    """

    def __init__(self, config: KafkaConfig) -> None:
        self.void: set[int] = set()  # partitions whose commit is past their end
        self._latest: dict[int, int] | None = None if config.start == "latest" else {}
        self._offline_since: dict[int, int] = {}  # for those whose end could not be asked for, when that was

    def group_is_old(self) -> None:
        self._latest = {}

    def choose(self, client: Client, partitions: list[int], committed: Positions) -> dict[int, tuple[int, str]]:
        """A partition that is offline is left out."""
        if committed:
            self.group_is_old()
        elif self._latest is None:
            now = int(time.time() * 1000)
            self._latest = available_offsets(client, partitions, LATEST)
            self._offline_since = {partition: now for partition in partitions if partition not in self._latest}
        missing = [p for p in partitions if p not in committed or p in self.void]
        self._offline_since = {p: since for p, since in self._offline_since.items() if p not in committed}
        offsets = available_offsets(client, [p for p in missing if p not in self._offline_since], EARLIEST)
        offsets |= (self._latest or {}) | self._back_online(client)
        return {partition: (offsets[partition], "") for partition in missing if partition in offsets}

    def _back_online(self, client: Client) -> dict[int, int]:
        """These begin with the first record since the group did."""
        ends = available_offsets(client, self._offline_since, LATEST)
        firsts = available_offsets(client, ends, min(self._offline_since.values(), default=0))
        return {partition: min(first, ends[partition]) for partition, first in firsts.items()}
