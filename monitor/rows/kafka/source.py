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
from monitor.rows.kafka.client import Positions, connect, in_background
from monitor.rows.kafka.letters import letters
from monitor.rows.kafka.member import Member, Starts
from monitor.rows.kafka.reader import PastTheEnd
from monitor.rows.source import Messages, Polled

log = logging.getLogger(__name__)

RETRY_SECONDS = 1.0
CLOSE_SECONDS = 3.0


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
