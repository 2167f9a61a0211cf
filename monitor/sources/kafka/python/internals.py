"""All that driftmon uses of kafka-python's private parts. Each names the defect that it avoids, or what it saves.

tests/sources/test_kafka_internals.py fails when the library changes under any of them.
"""

import logging
import ssl
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from socket import SO_RCVBUF, SO_RCVLOWAT, SOL_SOCKET
from typing import Any

import numpy as np
from kafka import TopicPartition, errors
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector
from kafka.protocol.metadata import FindCoordinatorRequest

from monitor.config.kafka import KafkaConfig
from monitor.errors import InputError
from monitor.sources.kafka.client import NO_LEADER
from monitor.sources.kafka.errors import explained
from monitor.sources.kafka.python.settings import client_settings

# The library logs every retry as an error, and whole requests, passwords included, when debugging.
logging.getLogger("kafka").setLevel(logging.CRITICAL)

_LOOKUP_SECONDS = 0.1
_SIZE_BYTES = 4
_LARGE = 1 << 16
_VAGUE = errors.KafkaTimeoutError | errors.NodeNotReadyError | errors.KafkaConnectionError


def may_retry(error: BaseException) -> bool:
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
            raise explained(self._config, cause or _describe(error), topic, may_retry(error)) from None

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


class _Frame:
    """One answer, as the decoder reads it. The library's own is filled with zeros first, and copied when read."""

    def __init__(self, size: int) -> None:
        self.buffer = np.empty(size, np.uint8).data
        self._at = 0

    def read(self, count: int | None = None) -> bytes | memoryview:
        """The decoder asks for all that follows the header."""
        part = self.buffer[self._at :][:count]
        self._at += len(part)
        return part if count is None and len(part) > _LARGE else bytes(part)

    def tell(self) -> int:
        return self._at

    def seek(self, at: int) -> None:
        self._at = at


class _Receiver:
    """Receives each answer straight into one buffer.

    The library reads 4 kB at a time, and copies an answer five times: up to a quarter of the watcher's CPU time.
    Defect: it also drops a broker's last words, such as why a login failed, when they come with its hanging up.
    """

    def __init__(self, socket: Any, parser: Any) -> None:
        self._socket, self._parser = socket, parser
        self._size = bytearray(_SIZE_BYTES)
        self._frame: _Frame | None = None  # None while its size is being read
        self._unfilled = memoryview(self._size)
        self._wake_bytes = 1

    def receive(self) -> tuple[list[_Frame], Exception | None]:
        """The answers that are now whole. A failure that follows them is met again by the next call."""
        frames: list[_Frame] = []
        error = None
        try:
            while count := self._socket.recv_into(self._unfilled):
                self._unfilled = self._unfilled[count:]
                while not self._unfilled:
                    frames += self._next_buffer()
            error = errors.KafkaConnectionError("socket disconnected")
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            self._set_wake_up()
        except errors.InvalidReceiveError as failure:
            return [], failure
        except OSError as failure:
            error = errors.KafkaConnectionError(failure)
        return frames, None if frames else error

    def decode(self, frames: list[_Frame]) -> list[Any]:
        return list(map(self._parser._process_response, frames))

    def _set_wake_up(self) -> None:
        """Wake when much of a large answer has come, not at each packet. TLS may already hold a little of the rest."""
        wanted = len(self._unfilled) - _LARGE
        if wanted > 1 or self._wake_bytes > 1:
            with suppress(OSError):  # the next read finds out if the socket is gone
                self._wake_bytes = max(min(wanted, self._socket.getsockopt(SOL_SOCKET, SO_RCVBUF) // 4), 1)
                self._socket.setsockopt(SOL_SOCKET, SO_RCVLOWAT, self._wake_bytes)

    def _next_buffer(self) -> list[_Frame]:
        if (whole := self._frame) is not None:
            self._frame, self._unfilled = None, memoryview(self._size)
            return [whole]
        size = int.from_bytes(self._size, signed=True)
        self._parser._validate_frame_size(size)
        self._frame = _Frame(size)
        self._unfilled = self._frame.buffer
        return []


def receive_in_frames(connection: Any) -> None:
    """For a connection that is not made yet."""
    make = connection.connection_made

    def connection_made(transport: Any) -> None:
        make(transport)
        receiver = _Receiver(transport._sock, connection.parser)
        transport._sock_recv, connection.parser.receive_bytes = receiver.receive, receiver.decode

    connection.connection_made = connection_made


def _describe(error: BaseException) -> str:
    return str(error) if type(error).__name__ in str(error) else f"{type(error).__name__}: {error}"
