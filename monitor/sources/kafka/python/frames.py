"""Receives a broker's answers for kafka-python, each straight into one buffer.

The library reads 4 kB at a time, and copies an answer five times before decoding it. It also drops a broker's last
words, such as why a login failed, when they come with its hanging up.
"""

import ssl
from contextlib import suppress
from socket import SO_RCVBUF, SO_RCVLOWAT, SOL_SOCKET
from typing import Any

from kafka.errors import InvalidReceiveError, KafkaConnectionError
from kafka.protocol.frame import KafkaBytes

_SIZE_BYTES = 4
_LARGE = 1 << 16


class _Frame(KafkaBytes):  # type: ignore[misc]
    def read(self, nbytes: int | None = None) -> Any:
        """The decoder asks for all that follows the header."""
        return memoryview(self)[self.tell() :] if nbytes is None and len(self) > _LARGE else super().read(nbytes)


class _Receiver:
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
            error = KafkaConnectionError("socket disconnected")
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            self._set_wake_up()
        except InvalidReceiveError as failure:
            return [], failure
        except OSError as failure:
            error = KafkaConnectionError(failure)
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
        self._unfilled = memoryview(self._frame)
        return []


def receive_in_frames(connection: Any) -> None:
    """For a connection that is not made yet."""
    make = connection.connection_made

    def connection_made(transport: Any) -> None:
        make(transport)
        receiver = _Receiver(transport._sock, connection.parser)
        transport._sock_recv, connection.parser.receive_bytes = receiver.receive, receiver.decode

    connection.connection_made = connection_made
