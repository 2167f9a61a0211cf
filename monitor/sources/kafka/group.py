"""One membership of the consumer group: its partitions and their commits."""

import time
from collections.abc import Collection, Sequence
from contextlib import suppress

from monitor.config.kafka import KafkaConfig
from monitor.errors import Unavailable
from monitor.schema.messages import NO_MESSAGES
from monitor.sources.base import COMMIT_SECONDS, Backlog, Polled
from monitor.sources.kafka.client import Client, Fetcher, Positions
from monitor.sources.kafka.errors import Retriable
from monitor.sources.kafka.offsets import available_offsets
from monitor.sources.kafka.probe import Probed, Prober
from monitor.sources.kafka.reader import Reader
from monitor.sources.kafka.starts import Starts
from monitor.sources.rate_limit import Budget


class GroupMember:
    """Rides out every error that can be retried. After one that it raises, it is of no more use."""

    def __init__(
        self, config: KafkaConfig, client: Client, fetcher: Fetcher, starts: Starts, budget: Budget | None
    ) -> None:
        self.client = client
        self.prober = Prober(client, config)
        self.assigned = False  # whether it has ever taken up an assignment
        self._fetcher, self._starts, self._budget = fetcher, starts, budget
        self._partitions: Sequence[int] = ()  # a new object for each assignment
        self._offered: Sequence[int] | None = None  # an assignment that is still to be taken up
        self._commits: dict[int, tuple[int, str]] = {}  # for each partition in hand whose start is known
        self._on_record: Positions = {}  # what the coordinator was last seen to hold of those
        self._send_at: float | None = None
        self._sent_at = time.monotonic()
        self._ends: dict[int, int] | None = None
        self._moved: dict[int, tuple[int | None, float]] = {}  # each partition's position, and when it last kept up
        self.rewind()

    def poll(self, timeout: float) -> Polled:
        deadline = time.monotonic() + timeout
        self._maintain()
        while True:
            polled = Polled(NO_MESSAGES)
            if not self.client.poll(timeout):
                self._offered = self.client.take_assignment()
            elif self._offered is None:
                polled = self._reader.poll(timeout)
            if self._offered is not None:
                return self._take_up(self._offered, timeout)
            if len(polled.messages) or polled.skipped or (timeout := deadline - time.monotonic()) <= 0.01:
                return polled

    def commit(self, positions: Positions) -> None:
        self._commits |= {p: position for p, position in positions.items() if p in self._commits}
        self._send_at = self._sent_at + COMMIT_SECONDS
        self._send_when_due()

    def send(self) -> None:
        """All that the coordinator is not known to hold, so that a commit lost to a failover is sent again."""
        self._send_at, self._sent_at = None, time.monotonic()
        if unsent := self._unrecorded():
            self.client.commit(unsent)

    def rewind(self) -> None:
        self._fetcher.restart()
        self._reader = Reader(self._fetcher, self._offsets, self._committed_offsets(), self._budget)

    def backlog(self) -> Backlog:
        self._maintain()
        now, offline, lags = time.monotonic(), self.prober.offline, self._reader.lags(self._ends or {})
        for partition in self._partitions:
            position = self._reader.position(partition)
            before = self._moved.setdefault(partition, (position, now))[0]
            waits = partition in offline or (lags.get(partition) and not self._reader.holds(partition))
            if position != before or not waits:
                self._moved[partition] = position, now
        stalled = max((now - self._moved[partition][1] for partition in self._partitions), default=0)
        return Backlog(None if self._ends is None else sum(lags.values()), offline, stalled)

    def close(self) -> None:
        self.prober.finish()
        try:
            self.client.close()
        finally:
            self._fetcher.close()

    def _maintain(self) -> None:
        if (probed := self.prober.poll(self._partitions)) and probed.partitions is self._partitions:
            self._ends = (self._ends or {}) | probed.ends if self.assigned else None
            self._check_commits(probed)
            if self._offered is None and probed.ends.keys() - self._commits.keys():
                self._offered = self._partitions  # one that was offline at the last assignment can now be given a start
        self._send_when_due()

    def _send_when_due(self) -> None:
        # One at a time. While a replica of the offsets is dead each takes seconds, and heartbeats queue behind them.
        if self._send_at is not None and time.monotonic() >= self._send_at and not self.client.committing:
            self.send()

    def _committed_offsets(self) -> dict[int, int]:
        return {partition: offset for partition, (offset, _) in self._commits.items()}

    def _unrecorded(self) -> Positions:
        return {p: position for p, position in self._commits.items() if self._on_record.get(p) != position}

    def _offsets(self, partitions: Collection[int], milliseconds: int) -> dict[int, int]:
        return available_offsets(self.client, [p for p in partitions if not self.prober.failing(p)], milliseconds)

    def _take_up(self, partitions: Sequence[int], timeout: float) -> Polled:
        with suppress(Retriable):
            return self._start(partitions)
        time.sleep(timeout)
        return Polled(NO_MESSAGES)

    def _start(self, partitions: Sequence[int]) -> Polled:
        # Starts are committed for the whole topic at once, so no other member takes its share for newly added.
        everything = sorted({*self.client.leaders(), *partitions})
        committed = self.client.committed(everything)
        if partitions is self._partitions:  # with no rebalance, these are newer
            committed |= self._commits
        self._starts.void &= set(partitions)
        if starts := self._starts.choose(self.client, everything, committed):
            self.client.commit(starts)
        known = {p: position for p, position in committed.items() if p not in self._starts.void} | starts
        on_record = self._await_commits(partitions) if starts else committed
        self._starts.void -= starts.keys()
        self._commits = {partition: known[partition] for partition in partitions if partition in known}
        self._on_record = {partition: on_record[partition] for partition in partitions if partition in on_record}
        self._partitions, self._offered, self._ends, self.assigned = list(partitions), None, None, True
        self.prober.hurry()
        self.rewind()
        notes = {partition: known.get(partition, (0, ""))[1] for partition in partitions}
        return Polled(NO_MESSAGES, 0, notes, self._committed_offsets(), partial=len(partitions) < len(everything))

    def _await_commits(self, partitions: Sequence[int]) -> Positions:
        """The start of a new group cannot be chosen a second time, so give its commit a moment to arrive."""
        deadline = time.monotonic() + COMMIT_SECONDS
        while not (committed := self.client.committed(partitions)) and partitions and time.monotonic() < deadline:
            time.sleep(COMMIT_SECONDS / 50)
        return committed

    def _check_commits(self, probed: Probed) -> None:
        """Deleting a topic deletes its commits, which shows even if it was made again between two probes."""
        if probed.committed is None or not self._commits:
            return
        if self._on_record and not probed.committed:
            self._starts.group_is_old()
            raise Unavailable("the group's commits are gone: the topic was deleted and made again")
        self._on_record = probed.committed
        if self._unrecorded():
            self._send_at = self._sent_at + COMMIT_SECONDS
