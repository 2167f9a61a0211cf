"""One connection's time in the consumer group: its partitions, where they start, and their commits."""

import time

from monitor.config.kafka import KafkaConfig
from monitor.errors import Unavailable
from monitor.schema.messages import NO_MESSAGES
from monitor.sources.base import COMMIT_SECONDS, Polled
from monitor.sources.kafka.client import EARLIEST, LATEST, Client, Positions
from monitor.sources.kafka.reader import Reader
from monitor.sources.rate_limit import Budget

PROBE_SECONDS = 6.0


class Starts:
    """Where reading begins in partitions that have no commit. This outlives connections.

    `start` is for a new group only. A partition that was added later, or a topic that was made again, holds nothing
    but rows that came after the group did, so it is read from its beginning.
    """

    def __init__(self, config: KafkaConfig) -> None:
        self._latest: dict[int, int] | None = None if config.start == "latest" else {}
        self.void: set[int] = set()  # partitions whose commit is past their end

    def group_is_old(self) -> None:
        self._latest = {}

    def choose(self, client: Client, partitions: list[int], committed: Positions) -> dict[int, tuple[int, str]]:
        if committed:
            self.group_is_old()
        elif self._latest is None:
            self._latest = client.offsets(partitions, LATEST)
        missing = [p for p in partitions if p not in committed or p in self.void]
        offsets = client.offsets(missing, EARLIEST) | (self._latest or {})
        return {partition: (offsets[partition], "") for partition in missing}


class GroupMember:
    """After any error it is of no more use."""

    def __init__(self, client: Client, starts: Starts, budget: Budget | None) -> None:
        self.client, self._starts, self._budget = client, starts, budget
        self._commits: dict[int, tuple[int, str]] = {}  # for each partition in hand
        self._unsent: dict[int, tuple[int, str]] = {}
        self._sent_at = self._probed_at = time.monotonic()
        self._on_record = False  # whether the broker was seen to hold commits for the partitions in hand
        self.rewind()

    def poll(self, timeout: float) -> Polled:
        deadline = time.monotonic() + timeout
        self._send_when_due()
        if time.monotonic() - self._probed_at >= PROBE_SECONDS:
            self.lag()
        while True:
            polled = self._reader.poll(timeout)
            if (partitions := self.client.take_assignment()) is not None:
                return Polled(NO_MESSAGES, assigned=self._take_up(partitions))
            if len(polled.messages) or polled.skipped or (timeout := deadline - time.monotonic()) <= 0.01:
                return polled

    def commit(self, positions: Positions) -> None:
        held = {partition: position for partition, position in positions.items() if partition in self._commits}
        self._commits |= held
        self._unsent |= held
        self._send_when_due()

    def send(self) -> None:
        if self._unsent:
            unsent, self._unsent, self._sent_at = self._unsent, {}, time.monotonic()
            self.client.commit(unsent)

    def rewind(self) -> None:
        self._reader = Reader(self.client, {p: offset for p, (offset, _) in self._commits.items()}, self._budget)

    def lag(self) -> int:
        led = self.client.partitions()
        self._check_commits()
        ends = self.client.offsets([partition for partition in self._commits if led.get(partition)], LATEST)
        if self._commits and not ends:
            raise Unavailable("none of the partitions in hand has a leader")
        self._probed_at = time.monotonic()
        return self._reader.lag(ends)

    def _send_when_due(self) -> None:
        if time.monotonic() - self._sent_at >= COMMIT_SECONDS:
            self.send()

    def _take_up(self, partitions: list[int]) -> dict[int, str]:
        # Starts are committed for the whole topic at once, so no other member takes its share for newly added.
        everything = sorted({*self.client.partitions(), *partitions})
        committed = self.client.committed(everything)
        self._starts.void &= set(partitions)
        self._unsent = self._starts.choose(self.client, everything, committed)
        self._commits = {partition: (committed | self._unsent)[partition] for partition in partitions}
        self.send()
        self._starts.void.clear()
        self._on_record = False
        self._check_commits()
        self.rewind()
        return {partition: note for partition, (_, note) in self._commits.items()}

    def _check_commits(self) -> None:
        """Deleting a topic deletes its commits, which shows even if it was made again between two looks."""
        if self._commits and self.client.committed(list(self._commits)):
            self._on_record = True
            self._starts.group_is_old()
        elif self._on_record:
            raise Unavailable("the group's commits are gone: the topic was deleted and made again")
