"""What driftmon needs of a Kafka library. Each adapter is thin: the logic that uses them is written once.

Rows come over connections of their own. A broker mutes a connection that is over its quota, and that must not hold
up heartbeats, commits or questions about the topic.
"""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from monitor.schema.messages import NO_MESSAGES, Messages
from monitor.sources.base import FUTURE_SECONDS

LATEST, EARLIEST = -1, -2  # the protocol's stand-ins for a time
NO_LEADER = -1
FETCH_BYTES = 2 << 20
SCHEMA_HEADER = "__value_schema_id"
# Short, so that the partitions of a member that was killed are soon read again.
SESSION_TIMEOUT_MS = 10_000
HEARTBEAT_MS = 2000
METADATA_MS = 10_000  # which is how the group learns of added partitions

_T = TypeVar("_T")
Integers = NDArray[np.int64]
Positions = Mapping[int, tuple[int, str]]
Headers = list[tuple[str, bytes | None]]


class Record(NamedTuple):
    key: bytes | None
    value: bytes
    headers: Headers


class Original(bytes):
    """A value that carries the rest of its record, in case it becomes a dead letter."""

    key: bytes | None
    headers: Callable[[], Headers]  # parsed only when asked for
    attached_bytes: int


def original(value: bytes, key: bytes | None, headers: Callable[[], Headers], header_bytes: int) -> Original:
    whole = Original(value)
    whole.key, whole.headers, whole.attached_bytes = key, headers, len(key or b"") + header_bytes
    return whole


@dataclass(frozen=True)
class Chunk:
    """What one fetch gave for one partition. Every offset in `span` is accounted for."""

    partition: int
    span: range
    end: int  # how far the partition can be read, as far as is known
    messages: Messages = NO_MESSAGES
    unreadable: int = 0  # offsets in corrupt batches
    out_of_range: bool = False  # the broker does not have the offset that was asked for


class Fetcher(Protocol):
    """Reads one topic by offset."""

    waiting_bytes: int  # the most that a reader should hold while it merges partitions
    originals: bool  # whether a value with a key or headers comes as an `Original`
    throttled_until: float  # on the monotonic clock

    def fetch(self, wanted: Mapping[int, range], timeout: float, behind: bool) -> list[Chunk]:
        """Read from the start of each span, the most urgent first. Unless `behind`, wait for messages to gather.

        A partition whose error can be retried gives nothing. Any other error raises Unavailable.
        """

    def restart(self) -> None:
        """For a new reader, which must be told of each partition's end again."""

    def close(self) -> None: ...


class Client(Protocol):
    """Everything but reading. Each call waits about `timeout` of the config at most, then raises Unavailable.

    That is a `Retriable` if the same client may yet succeed. `leaders`, `offsets` and `committed` suit any thread.
    """

    committing: bool  # whether the last commit is still unanswered

    def leaders(self, topic: str | None = None) -> dict[int, int]:
        """Each partition's leader, or NO_LEADER. Raises NoSuchTopic, and never creates one."""

    def offsets(self, leader: int, partitions: Sequence[int], milliseconds: int) -> dict[int, int]:
        """The first offset at or after a time, EARLIEST or LATEST; NO_END where no record is that late.

        For a member, LATEST is the high watermark. For others it is the start of the first open transaction.
        """

    def retention(self) -> float | None:
        """The topic's `retention.ms`, which is negative for no limit, or None if the broker will not say."""

    def members(self) -> int:
        """How many members the group has, or 0 if the broker will not say."""

    def join(self, before_rebalance: Callable[[], None]) -> None: ...

    def poll(self, timeout: float) -> bool:
        """Keep the membership going, and say whether the assignment that was last taken holds. Waits only if not."""

    def take_assignment(self) -> list[int] | None:
        """The partitions in hand, once after each rebalance."""

    def committed(self, partitions: Sequence[int]) -> dict[int, tuple[int, str]]: ...

    def commit(self, positions: Positions) -> None:
        """Send without waiting, unless a rebalance is under way. An error that cannot be retried comes from `poll`."""

    def send(self, topic: str, records: Sequence[Record]) -> None:
        """Write to another topic, and wait until the broker has it all."""

    def close(self) -> None:
        """May block in an outage: see `in_background`."""


def in_background(work: Callable[[], object], wait: float) -> None:
    """For a call that waits on a broker. Neither library bounds all such waits, and a daemon thread can be left."""
    thread = threading.Thread(target=work, name="kafka", daemon=True)
    thread.start()
    thread.join(wait)


def in_future(call: Callable[[], _T]) -> Future[_T]:
    """The same, for a call with a result."""
    future = Future[_T]()

    def work() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    in_background(work, 0)
    return future


def stamped(partitions: int | Integers, values: list[bytes], offsets: Integers, stamps: Integers) -> Messages:
    """Messages, from record times in milliseconds as producers gave them."""
    believable = (stamps > 0) & (stamps < (time.time() + FUTURE_SECONDS) * 1000)
    times = np.where(believable, stamps / 1000, np.nan)
    return Messages(values, np.full(len(values), partitions, np.int32), offsets, times)
