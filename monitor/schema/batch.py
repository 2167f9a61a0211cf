"""The one value that goes from a source to the detector: rows, and where each came from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from monitor.schema.messages import Messages
from monitor.schema.rows import Rows

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Decoded(Rows):
    """The rows of some messages. One that is unreadable, or holds no row, has one entry with its problem."""

    counts: Indices | None = None  # of entries for each message, unless it is one

    @classmethod
    def of(cls, rows: Rows, counts: Indices | None) -> Self:
        return cls(rows.values, rows.categories, rows.problems, rows.outputs, counts)


@dataclass(frozen=True)
class Batch:
    """Whole messages and their rows, valid or not. A message may hold many rows, or none."""

    rows: Rows
    messages: Messages
    ends: Indices  # for each message, how many rows it and those before it hold

    @classmethod
    def decoded(cls, messages: Messages, rows: Rows, counts: Indices | None = None) -> Self:
        """`counts` says how many of `rows` each message gave, if not one. Entries that are `not_a_row` are left out."""
        ends = np.arange(1, len(rows) + 1) if counts is None else counts.cumsum()
        if others := rows.skipped():
            kept = np.delete(np.arange(len(rows)), others)
            rows, ends = rows.take(kept), kept.searchsorted(ends)
        return cls(rows, messages, ends)

    @classmethod
    def of(cls, rows: Rows, times: NDArray[np.float64] | None = None, first: int = 0) -> Self:
        """Rows from a file or from memory: one partition, whose offsets are row numbers from `first`."""
        count = len(rows)
        times = np.full(count, np.nan) if times is None else times
        return cls.decoded(Messages([], np.zeros(count, np.int32), np.arange(first, first + count), times), rows)

    def __len__(self) -> int:
        """The number of rows."""
        return len(self.rows)

    @cached_property
    def counts(self) -> Indices:
        """How many rows each message holds."""
        return np.diff(self.ends, prepend=0)

    @cached_property
    def owners(self) -> Indices:
        """For each row, the index of its message. This and what follows have an entry for each row."""
        return np.repeat(np.arange(len(self.ends)), self.counts)

    @property
    def partitions(self) -> NDArray[np.int32]:
        return self.messages.partitions[self.owners]

    @property
    def offsets(self) -> NDArray[np.int64]:
        return self.messages.offsets[self.owners]

    @property
    def times(self) -> NDArray[np.float64]:
        return self.messages.times[self.owners]

    @property
    def places(self) -> Indices:
        """Each row's place among the rows of its message, from 0."""
        return np.arange(len(self)) - (self.ends - self.counts)[self.owners]

    def message_end(self, rows: int) -> int:
        """The fewest leading rows, and at least this many, that end with a message."""
        return int(self.ends[self.ends.searchsorted(rows)]) if rows else 0

    def messages_within(self, rows: int) -> int:
        """How many leading messages have all their rows among the first `rows`."""
        return int(self.ends.searchsorted(rows, side="right"))

    def split(self, rows: int) -> tuple["Batch", "Batch"]:
        """The messages that hold the first `rows` rows, and the others."""
        row = self.message_end(rows)
        at = self.messages_within(row)
        head = Batch(self.rows[:row], self.messages[:at], self.ends[:at])
        return head, Batch(self.rows[row:], self.messages[at:], self.ends[at:] - row)
