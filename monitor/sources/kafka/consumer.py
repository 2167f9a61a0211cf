"""Follows a topic as a member of a consumer group."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from monitor.config.kafka import KafkaConfig
from monitor.errors import DriftmonError, Unavailable
from monitor.schema.messages import Messages
from monitor.schema.rows import Problem
from monitor.sources.base import Polled
from monitor.sources.kafka.adapters import open_client
from monitor.sources.kafka.client import Positions, in_background
from monitor.sources.kafka.dead_letters import dead_letters
from monitor.sources.kafka.errors import NoSuchTopic
from monitor.sources.kafka.group import GroupMember, Starts
from monitor.sources.kafka.reader import PastTheEnd
from monitor.sources.rate_limit import Budget

log = logging.getLogger(__name__)

RETRY_SECONDS = 1.0
CLOSE_SECONDS = 3.0


class KafkaSource:
    """Every failure is met the same way: drop the connection, make a new one, and go back to the commits."""

    def __init__(self, config: KafkaConfig, budget: Budget | None = None) -> None:
        self._config, self._budget = config, budget
        self._starts = Starts(config)
        self._member: GroupMember | None = None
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
                member.client.send(topic, dead_letters(self._config.topic, messages, problems))

    def lag(self) -> int:
        with self._connected() as member:
            return member.lag()

    def close(self) -> None:
        self._disconnect(CLOSE_SECONDS)

    @contextmanager
    def _connected(self) -> Iterator[GroupMember]:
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

    def _connect(self) -> GroupMember:
        client = open_client(self._config, member=True)
        self._member = GroupMember(client, self._starts, self._budget)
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


def _leave(member: GroupMember, commit: bool) -> None:
    try:
        if commit:
            member.send()
    except Unavailable as error:
        log.warning("the last commit was lost, so its rows will be judged again: %s", error)
    member.client.close()
