"""Follows a topic as a member of a consumer group."""

import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from monitor.config.kafka import KafkaConfig
from monitor.errors import DriftmonError, Unavailable
from monitor.schema.messages import Messages
from monitor.schema.rows import Problem
from monitor.sources.base import Backlog, Polled
from monitor.sources.kafka.adapters import open_client, open_fetcher
from monitor.sources.kafka.client import Client, Positions, in_background
from monitor.sources.kafka.dead_letters import dead_letters
from monitor.sources.kafka.errors import NoSuchTopic
from monitor.sources.kafka.group import GroupMember
from monitor.sources.kafka.reader import PastTheEnd
from monitor.sources.kafka.starts import Starts
from monitor.sources.rate_limit import Budget

RETRY_SECONDS = 1.0
CLOSE_SECONDS = 3.0


class KafkaSource:
    """Keeps its membership and its place through all that can be retried.

    It connects afresh, and goes back to the commits, only when no broker answers or an error cannot be retried.
    """

    def __init__(self, config: KafkaConfig, budget: Budget | None = None) -> None:
        self._config, self._budget = config, budget
        self._starts = Starts(config)
        self._member: GroupMember | None = None
        self._failure: tuple[DriftmonError, float] | None = None  # what ended the last membership, and when to retry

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

    def decoded(self, messages: int, rows: int) -> None:
        if self._budget:
            self._budget.observe(messages, rows)

    def reject(self, messages: Messages, problems: Mapping[int, Problem]) -> None:
        if (topic := self._config.dead_letter_topic) and problems:
            with self._connected() as member:
                client = member.client
            client.send(topic, dead_letters(self._config.topic, messages, problems))

    def backlog(self) -> Backlog:
        with self._connected() as member:
            backlog = member.backlog()
        if member.prober.outage:
            return Backlog(None, backlog.offline, outage=member.prober.outage)
        if self._failure and not member.assigned:
            return Backlog(None, outage=str(self._failure[0]))
        return backlog

    def close(self) -> None:
        if self._member:
            self._member.send()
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
            if isinstance(error, NoSuchTopic):
                self._starts.group_is_old()
            self._failure = type(error)(str(error)), time.monotonic() + RETRY_SECONDS
            self._disconnect(0)
            raise

    def _connect(self) -> GroupMember:
        client = open_client(self._config, member=True)
        with ExitStack() as on_failure:
            on_failure.callback(in_background, client.close, 0)
            self._check_topics(client)
            fetcher = open_fetcher(self._config, live=True)
            on_failure.pop_all()
        self._member = GroupMember(self._config, client, fetcher, self._starts, self._budget)
        client.join(before_rebalance=self._member.send)
        return self._member

    def _check_topics(self, client: Client) -> None:
        client.leaders()
        if self._config.dead_letter_topic:
            try:
                client.leaders(self._config.dead_letter_topic)
            except NoSuchTopic as error:
                raise Unavailable(str(error)) from None  # which says nothing of the watched topic's age

    def _disconnect(self, wait: float) -> None:
        member, self._member = self._member, None
        if member:
            in_background(member.close, wait)
