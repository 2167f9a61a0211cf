"""Follows a topic as a member of a consumer group."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from monitor.config.kafka import KafkaConfig
from monitor.errors import DriftmonError, Unavailable
from monitor.model.features import Problem
from monitor.rows.budget import Budget
from monitor.rows.kafka.causes import NoSuchTopic
from monitor.rows.kafka.client import EARLIEST, LATEST, Client, Positions, connect, in_background
from monitor.rows.kafka.letters import letters
from monitor.rows.kafka.reader import PastTheEnd, Reader
from monitor.rows.source import COMMIT_SECONDS, NO_MESSAGES, Messages, Polled

log = logging.getLogger(__name__)

PROBE_SECONDS = 6.0
RETRY_SECONDS = 1.0
CLOSE_SECONDS = 3.0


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


class Member:
    """One connection's time in the group. After any error it is of no more use."""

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


class KafkaSource:
    """Every failure is met the same way: drop the connection, make a new one, and go back to the commits."""

    def __init__(self, config: KafkaConfig, budget: Budget | None = None) -> None:
        self._config, self._budget = config, budget
        self._starts = Starts(config)
        self._member: Member | None = None
        self._failure: tuple[DriftmonError, float] | None = None

    def poll(self, timeout: float) -> Polled:
        with self._connected() as member:
            return member.poll(timeout)

    def commit(self, positions: Positions) -> None:
        if self._member:
            with self._connected() as member:
                member.commit(positions)

    def rewind(self) -> None:
        if self._member:
            self._member.rewind()

    def reject(self, messages: Messages, problems: Mapping[int, Problem]) -> None:
        if (topic := self._config.dead_letter_topic) and problems:
            with self._connected() as member:
                member.client.send(topic, letters(self._config.topic, messages, problems))

    def lag(self) -> int:
        with self._connected() as member:
            return member.lag()

    def close(self) -> None:
        self._disconnect(CLOSE_SECONDS)

    @contextmanager
    def _connected(self) -> Iterator[Member]:
        if self._failure and time.monotonic() < self._failure[1]:
            raise self._failure[0].with_traceback(None)
        try:
            try:
                yield self._member or self._connect()
            except PastTheEnd as past:
                self._starts.void.add(past.partition)
                raise Unavailable(f"partition {past.partition} was cut short or made again: starting it over") from None
        except DriftmonError as error:
            self._failure = type(error)(str(error)), time.monotonic() + RETRY_SECONDS
            self._disconnect(0)
            raise

    def _connect(self) -> Member:
        client = connect(self._config, member=True)
        self._member = Member(client, self._starts, self._budget)
        try:
            client.partitions()
        except NoSuchTopic:
            self._starts.group_is_old()
            raise
        if self._config.dead_letter_topic:
            client.partitions(self._config.dead_letter_topic)
        client.join(before_rebalance=self._member.send)
        return self._member

    def _disconnect(self, wait: float) -> None:
        member, self._member = self._member, None
        if member:
            in_background(lambda: _leave(member, commit=wait > 0), wait)


def _leave(member: Member, commit: bool) -> None:
    try:
        if commit:
            member.send()
    except Unavailable as error:
        log.warning("the last commit was lost, so its rows will be judged again: %s", error)
    member.client.close()
