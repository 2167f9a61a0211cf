"""Tells an idle topic from an outage, and an outage from a failover, by asking the cluster in the background."""

import logging
import time
from collections.abc import Collection, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field

from monitor.config.kafka import KafkaConfig
from monitor.errors import Unavailable
from monitor.sources.kafka.client import LATEST, NO_LEADER, Client, Positions, in_future
from monitor.sources.kafka.errors import Retriable, offline_partitions
from monitor.sources.kafka.offsets import ask_leaders

log = logging.getLogger(__name__)

PROBE_SECONDS = 5.0
_RETRY_SECONDS = 1.0
# In units of `timeout`, 5 s. A cluster takes 9 s to miss a dead broker (`broker.session.timeout.ms`), and as long
# again is left for electing leaders and loading the group. Any living broker answers for metadata meanwhile.
FAILOVER_TIMEOUTS = 4
_NO_BROKER_TIMEOUTS = 2


@dataclass(frozen=True)
class Probed:
    began: float
    partitions: Sequence[int]
    leaders: dict[int, int] = field(default_factory=dict)
    ends: dict[int, int] = field(default_factory=dict)  # of those partitions that answered
    committed: Positions | None = None  # None if the coordinator did not answer
    failure: Retriable | None = None  # why no broker answered


def probe(client: Client, partitions: Sequence[int]) -> Probed:
    began = time.monotonic()
    try:
        leaders = client.leaders()
    except Retriable as failure:
        return Probed(began, partitions, failure=failure)
    commits = in_future(lambda: client.committed(partitions or [0]))
    try:
        ends = ask_leaders(client, leaders, partitions, LATEST)
    finally:
        commits.exception()  # no call outlasts its probe
    with suppress(Retriable):
        return Probed(began, partitions, leaders, ends, commits.result())
    return Probed(began, partitions, leaders, ends)


class Prober:
    """Probes one at a time, and remembers how long each part of the cluster has been failing."""

    def __init__(self, client: Client, config: KafkaConfig) -> None:
        self.offline: tuple[int, ...] = ()
        self.outage: str | None = None  # why nothing can be read or committed, though a broker answers
        self._client, self._config = client, config
        self._running: Future[Probed] | None = None
        self._due_at = 0.0
        self._failing_since: dict[int | str, float] = {}  # a partition, "brokers" or "coordinator"

    def poll(self, partitions: Sequence[int]) -> Probed | None:
        """The result of a probe that has just ended. Raises Unavailable when it is time for new connections."""
        if self._running is None:
            if time.monotonic() >= self._due_at:
                self._running = in_future(lambda: probe(self._client, partitions))
            return None
        if not self._running.done():
            return None
        probed, self._running = self._running.result(), None
        self._assess(probed)
        wait = min(_RETRY_SECONDS if self._failing_since else PROBE_SECONDS, self._config.timeout)
        self._due_at = time.monotonic() + wait if probed.partitions is partitions else 0
        return probed

    def hurry(self) -> None:
        self._due_at = 0

    def failing(self, partition: int) -> bool:
        return partition in self._failing_since

    def finish(self) -> None:
        """A client must not be closed under a call."""
        if self._running:
            self._running.exception()

    def _assess(self, probed: Probed) -> None:
        failing: list[int | str] = [p for p in probed.partitions if p not in probed.ends]
        failing += ["coordinator"] * (probed.committed is None) + ["brokers"] * bool(probed.failure)
        self._failing_since = {part: self._failing_since.get(part, probed.began) for part in failing}
        if probed.failure and "brokers" in self._failing_for(_NO_BROKER_TIMEOUTS):
            raise Unavailable(str(probed.failure))
        lasting = self._failing_for(FAILOVER_TIMEOUTS)
        self._note_offline(tuple(p for p in probed.partitions if p in lasting or probed.leaders.get(p) == NO_LEADER))
        if probed.partitions and all(partition in lasting for partition in probed.partitions):
            self.outage = offline_partitions(self._config.topic, probed.partitions)
        elif "coordinator" in lasting:
            self.outage = f"the coordinator of the group {self._config.group_id!r} does not answer: brokers are down"
        else:
            self.outage = None

    def _failing_for(self, timeouts: int) -> Collection[int | str]:
        before = time.monotonic() - timeouts * self._config.timeout
        return {part for part, since in self._failing_since.items() if since <= before}

    def _note_offline(self, offline: tuple[int, ...]) -> None:
        if offline and offline != self.offline:
            log.warning("%s", offline_partitions(self._config.topic, offline))
        elif self.offline and not offline:
            log.info("no partition is offline any more")
        self.offline = offline
