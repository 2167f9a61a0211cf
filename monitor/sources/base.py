"""The two ways to read a topic or a growing file: following it as a group member, and reading ranges back."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from monitor.schema.messages import Messages
from monitor.schema.rows import Problem

NO_END = 2**62  # an offset that no partition reaches
COMMIT_SECONDS = 1.0
# A record time further ahead of the clock than this is not believed. Kafka 4 refuses such records by default.
FUTURE_SECONDS = 3600


@dataclass(frozen=True)
class Polled:
    messages: Messages  # merged over partitions by record time
    skipped: int = 0  # offsets passed over unread: by the rate budget, by retention, or in a corrupt batch
    # Set when the partitions in hand changed: each one, with the note of its last commit. Reading has gone back to
    # the committed offsets, and `messages` follows on from there.
    assigned: Mapping[int, str] | None = None
    starts: Mapping[int, int] = field(default_factory=dict)  # with `assigned`: those offsets, where they are known
    partial: bool = False  # with `assigned`: whether other members hold some of the partitions


@dataclass(frozen=True)
class Backlog:
    """Of the partitions in hand."""

    offsets: int | None  # that wait to be polled; None until that is known
    offline: tuple[int, ...] = ()
    stalled_seconds: float = 0  # the longest that one has been offline, or has had offsets waiting and given none
    outage: str | None = None  # why nothing can be read, though polling is to go on


class Source(Protocol):
    """Used by one thread. No call blocks for more than a few seconds; each raises Unavailable in an outage."""

    def poll(self, timeout: float) -> Polled: ...

    def commit(self, positions: Mapping[int, tuple[int, str]]) -> None:
        """Record, for each partition, the next offset to read and a note. A commit lost to a rebalance is no error.

        Commits are cheap: the newest is sent within a second or so, before a rebalance, and on `close`.
        """

    def rewind(self) -> None:
        """Go back to the last commit, sent yet or not. This stays in the group, sets no `assigned` and cannot fail."""

    def decoded(self, messages: int, rows: int) -> None:
        """Say how many rows the messages of a poll held, so that the rate budget goes by rows."""

    def reject(self, messages: Messages, problems: Mapping[int, Problem]) -> None:
        """Copy invalid messages to the dead-letter topic, if there is one, before any later commit."""

    def backlog(self) -> Backlog:
        """As of a few seconds ago at most. This is what tells idle from disconnected."""

    def close(self) -> None: ...


class Replay(Protocol):
    """Reads all partitions by offset, outside any group. Each call raises Unavailable in an outage."""

    def extent(self, since: float | None = None, until: float | None = None) -> dict[int, range]:
        """Each partition's retained offsets, between two record times where given. A file has no times to go by."""

    def read(self, partition: int, spans: Sequence[range]) -> Iterator[Messages]:
        """The messages in rising spans of offsets, in batches of bounded size."""

    def close(self) -> None: ...
