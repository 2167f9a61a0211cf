"""What driftmon needs of a Kafka library. Each adapter is thin: the logic that uses them is written once."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from monitor.schema.messages import NO_MESSAGES, Messages
from monitor.sources.base import FUTURE_SECONDS

LATEST, EARLIEST = -1, -2  # the protocol's stand-ins for a time
FETCH_BYTES = 2 << 20
SCHEMA_HEADER = "__value_schema_id"
# Short, so that the partitions of a member that was killed are soon read again.
SESSION_TIMEOUT_MS = 10_000
HEARTBEAT_MS = 2000

Integers = NDArray[np.int64]
Positions = Mapping[int, tuple[int, str]]
DeadLetter = tuple[bytes, list[tuple[str, bytes]]]  # a value and its headers


@dataclass(frozen=True)
class Chunk:
    """What one fetch gave for one partition. Every offset in `span` is accounted for."""

    partition: int
    span: range
    end: int  # the partition's end, as far as is known
    messages: Messages = NO_MESSAGES
    unreadable: int = 0  # offsets in corrupt batches
    out_of_range: bool = False  # the broker does not have the offset that was asked for


class Client(Protocol):
    """A consumer of one topic. Each call waits at most about `timeout` of the config, then raises Unavailable."""

    waiting_bytes: int  # the most that a reader should hold while it merges partitions

    def partitions(self, topic: str | None = None) -> dict[int, bool]:
        """Each partition, and whether it has a leader. Raises NoSuchTopic, and never creates one."""

    def offsets(self, partitions: Sequence[int], milliseconds: int) -> dict[int, int]:
        """The first offset at or after a time, EARLIEST or LATEST. A partition that has none is left out."""

    def retention(self) -> float | None:
        """The topic's `retention.ms`, which is negative for no limit, or None if the broker will not say."""

    def fetch(self, wanted: Mapping[int, range], timeout: float, behind: bool) -> list[Chunk]:
        """Read from the start of each span, the most urgent first. Unless `behind`, wait for messages to gather."""

    def join(self, before_rebalance: Callable[[], None]) -> None:
        """Join the group. `fetch` keeps the membership going."""

    def take_assignment(self) -> list[int] | None:
        """The partitions in hand, once after each rebalance."""

    def committed(self, partitions: Sequence[int]) -> dict[int, tuple[int, str]]: ...

    def commit(self, positions: Positions) -> None:
        """Does nothing from the start of a rebalance until its assignment is taken."""

    def send(self, topic: str, letters: Sequence[DeadLetter]) -> None:
        """Write to another topic, and wait until the broker has it all."""

    def close(self) -> None:
        """May block in an outage: see `in_background`."""


def in_background(work: Callable[[], None], wait: float) -> None:
    """Closing waits on the broker, and neither library bounds all of that wait. A daemon thread can be left to it."""
    thread = threading.Thread(target=work, name="kafka-close", daemon=True)
    thread.start()
    thread.join(wait)


def stamped(partitions: int | Integers, values: list[bytes], offsets: Integers, stamps: Integers) -> Messages:
    """Messages, from record times in milliseconds as producers gave them."""
    believable = (stamps > 0) & (stamps < (time.time() + FUTURE_SECONDS) * 1000)
    times = np.where(believable, stamps / 1000, np.nan)
    return Messages(values, np.full(len(values), partitions, np.int32), offsets, times)
