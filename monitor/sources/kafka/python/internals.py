"""All that driftmon uses of kafka-python beyond its documented API. Each part names the defect that it avoids.

tests/sources/test_kafka_internals.py fails when the library changes under any of them.
"""

import logging
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from kafka import TopicPartition, errors
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector
from kafka.protocol.metadata import FindCoordinatorRequest

from monitor.config.kafka import KafkaConfig
from monitor.errors import InputError
from monitor.sources.kafka.client import NO_LEADER
from monitor.sources.kafka.errors import explained
from monitor.sources.kafka.python.frames import receive_in_frames
from monitor.sources.kafka.python.settings import client_settings

# The library logs every retry as an error, and whole requests, passwords included, when debugging.
logging.getLogger("kafka").setLevel(logging.CRITICAL)

_LOOKUP_SECONDS = 0.1
_VAGUE = errors.KafkaTimeoutError | errors.NodeNotReadyError | errors.KafkaConnectionError


def retriable(error: BaseException) -> bool:
    others = errors.KafkaTimeoutError | errors.Cancelled | errors.CommitFailedError | errors.RebalanceInProgressError
    return isinstance(error, errors.RetriableError | errors.UnknownBrokerIdError | others)


class _Manager(KafkaConnectionManager):  # type: ignore[misc]
    failure: str | None = None
    _looked_up = False

    def send(self, request: Any, node_id: Any = None, request_timeout_ms: float | None = None) -> Any:
        """Defect: while the group's coordinator is down, the library looks it up again and again with no pause."""
        if isinstance(request, FindCoordinatorRequest):
            pause, self._looked_up = self._looked_up * _LOOKUP_SECONDS, True
            return self.call_soon(self._send_later, pause, request, node_id)
        return super().send(request, node_id, request_timeout_ms)

    async def _send_later(self, pause: float, request: Any, node: Any) -> Any:
        await self._net.sleep(pause)
        return await super().send(request, node)

    async def _connect(self, node: Any, conn: Any, **options: Any) -> None:
        conn.close_future.add_errback(self._failed, node)
        receive_in_frames(conn)
        await super()._connect(node, conn, **options)

    def _failed(self, node: Any, error: BaseException) -> None:
        """Defects: the cause of a failed connection is only logged, and its socket stays open in the traceback."""
        traceback.clear_frames(error.__traceback__)
        # The attempt that a deadline cuts short tells less than those before it.
        timed_out = isinstance(error, errors.KafkaTimeoutError | errors.RequestTimedOutError)
        if not (self.closed or (self.failure and timed_out)):
            self.failure = f"{node.host}:{node.port}: {_describe(error)}"


class Connections:
    """One consumer, producer or admin client, as `client`, and a way to send requests over its connections."""

    def __init__(self, kind: Any, config: KafkaConfig, **settings: Any) -> None:
        self._config, self._timeout_ms = config, config.timeout * 1000
        self._manager: Any = None
        self._joining: Any = None
        try:
            with self.explaining():
                try:
                    self.client = kind(kafka_client=self._net_client, **client_settings(config, kind, settings))
                except InputError:
                    raise
                except (errors.KafkaConfigurationError, ValueError) as error:
                    raise InputError(f"kafka-python refuses `source.kafka.options`: {error}") from None
        except BaseException:
            self.close()  # Defect: a constructor that fails leaves its thread and sockets behind.
            raise

    def send(self, request: Any, node: int) -> Any:
        """Gives a future."""
        return self._manager.call_soon(self._manager.send, request, node)

    def ask(self, request: Any, node: int | None = None) -> Any:
        """Defects: the consumer's own look-ups wait with no deadline, or raise KeyError where there is no leader."""
        future = self._manager.call_soon(self._ask_any_broker, request) if node is None else self.send(request, node)
        answer = self._wait(future)
        self._manager.failure = None
        return answer

    def leader(self, partition: int) -> int:
        """As the library last heard."""
        leader = self._manager.cluster.leader_for_partition(TopicPartition(self._config.topic, partition))
        return NO_LEADER if leader is None else int(leader)

    def refresh(self, wait: bool = False) -> None:
        """Have the library look up the topic's partitions and leaders again."""
        self._manager.cluster.set_topics([self._config.topic])
        update = self._manager.cluster.request_update()
        if wait:
            self._wait(update)

    @property
    def must_rejoin(self) -> bool:
        group = self.client._coordinator
        return self._joining is None and bool(group.rejoining or group.need_rejoin())

    def poll_group(self, timeout: float, rejoin: bool) -> None:
        """The group's part of the consumer's `poll`, whose other part is the library's own fetcher.

        Defects: a join that ends between two polls is begun again, which can keep a whole group rebalancing, and a
        leader's is forgotten if its reason was a new partition. So a join runs to its end on the library's thread.
        """
        group = self.client._coordinator
        if rejoin:
            group.request_rejoin()
            self._joining = self._manager.call_soon(group.ensure_active_group_async)
        if joining := self._joining:
            with suppress(errors.KafkaError):
                self._manager.run(self._manager.wait_for, joining, timeout * 1000)
            if joining.is_done:
                self._joining = None
                if joining.failed():
                    raise joining.exception
        else:
            group._invoke_completed_offset_commit_callbacks()
            group.poll_heartbeat()

    def committed(self, partitions: Sequence[Any]) -> Any:
        """The consumer's `committed` takes a request, and a whole timeout, for each partition."""
        return self.client._coordinator.fetch_committed_offsets(partitions, self._timeout_ms)

    def close(self) -> None:
        if self._manager:
            self._built.close()

    @contextmanager
    def explaining(self, topic: str | None = None) -> Iterator[None]:
        try:
            yield
        except errors.KafkaError as error:
            cause = self._manager.failure if self._manager and isinstance(error, _VAGUE) else None
            raise explained(self._config, cause or _describe(error), topic, retriable(error)) from None

    def _net_client(self, **settings: Any) -> Any:
        selector = NetworkSelector(**settings)
        self._manager = _Manager(selector, **settings)
        # Defect: the option of this name is ignored, so a mistyped topic would be created.
        self._manager.cluster.config["allow_auto_create_topics"] = False
        self._built = KafkaNetClient(selector, self._manager)
        return self._built

    async def _ask_any_broker(self, request: Any) -> Any:
        """Tries each broker, since one that is down is no outage."""
        first = self._manager.least_loaded_node()
        *nodes, last = sorted((broker.node_id for broker in self._manager.cluster.brokers()), key=lambda n: n != first)
        for node in nodes:
            with suppress(errors.RetriableError, errors.KafkaTimeoutError):
                return await self._manager.wait_for(self._manager.send(request, node), self._timeout_ms / 3)
        return await self._manager.send(request, last)

    def _wait(self, future: Any) -> Any:
        return self._manager.run(self._manager.wait_for, future, self._timeout_ms)


def _describe(error: BaseException) -> str:
    return str(error) if type(error).__name__ in str(error) else f"{type(error).__name__}: {error}"
