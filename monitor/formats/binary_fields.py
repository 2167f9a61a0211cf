"""A batch of binary messages in one buffer, and each of their fields as a column over it.

Nothing here gives a verdict. A message that is damaged or unusual is marked as left, for the general reader, and what
is read for it is meaningless. Masks and arrays of positions have an entry for each message.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from monitor.arrays import Mask
from monitor.schema.batch import Indices
from monitor.schema.limits import MAX_MESSAGE_BYTES

_PADDING = bytes(16)
_MAX_CELLS = 1 << 23  # in a column of vectors, which a few long ones among many nulls would exceed


class Payloads:
    """The messages, less their first `skip` bytes. The buffer begins with zeros, which are no part of any."""

    def __init__(self, values: list[bytes], skip: int) -> None:
        sizes = np.fromiter(map(len, values), np.intp, len(values))
        self.data = b"".join([_PADDING, *values, _PADDING])
        self.ends = sizes.cumsum() + len(_PADDING)
        self.starts = self.ends - sizes + skip
        self.all = np.ones(len(values), np.bool_)
        self.left = sizes > MAX_MESSAGE_BYTES
        self._bytes = np.frombuffer(self.data, np.uint8)

    def leave(self, messages: Mask) -> None:
        self.left |= messages

    def byte(self, at: Indices) -> NDArray[np.uint8]:
        return self._bytes.take(at, mode="clip")

    def read(self, at: Indices, dtype: DTypeLike) -> NDArray[Any]:
        """The value at each position, aligned or not."""
        size = np.dtype(dtype).itemsize
        data = self.data.ljust(size)
        windows = np.ndarray(len(data) - size + 1, f"V{size}", data, strides=(1,))
        return windows[np.minimum(at, len(windows) - 1)].view(dtype)

    def varint(self, at: Indices, present: Mask) -> tuple[NDArray[np.uint64], Indices]:
        """Its value, and the position after it. Where it is not present, those are 0 and `at`."""
        values, more = np.zeros(len(at), np.uint64), present
        for shift in range(0, 64, 7):
            byte = self.byte(at) * more
            values |= (byte & 0x7F).astype(np.uint64) << shift
            at = at + more
            if not np.count_nonzero(more := byte > 0x7F):
                break
        if shift == 63:
            self.leave(byte > 1)
        return values, at

    def length(self, declared: NDArray[Any]) -> Indices:
        """A size or a count out of the messages, made safe to move on by."""
        wild = declared.view(np.uint64) > MAX_MESSAGE_BYTES
        self.leave(wild)
        return np.where(wild, 0, declared.view(np.int64))


def zigzag(values: NDArray[np.uint64]) -> NDArray[np.int64]:
    return (values >> 1).view(np.int64) ^ -(values & 1).view(np.int64)


@dataclass
class Field:
    """One field of every message. Asking for what its type does not hold leaves the messages that have it."""

    payloads: Payloads
    present: Mask

    def fields(self) -> Mapping[str, "Field"]:
        self.payloads.leave(self.present)
        return {}

    def numbers(self) -> NDArray[Any] | None:
        """(n,), if its cells are plain numbers. Arbitrary where it is not present."""
        return None

    def vectors(self, width: int) -> NDArray[Any] | None:
        """(n, width), likewise."""
        self.payloads.leave(self.present)
        return None

    def cells(self) -> list[Any]:
        """Single values as the general parser gives them, and None where there is none."""
        if (numbers := self.numbers()) is not None:
            return self._where_present(numbers.tolist())
        self.payloads.leave(self.present)
        return [None] * len(self.present)

    def _where_present(self, cells: list[Any]) -> list[Any]:
        for row in np.flatnonzero(~self.present).tolist():
            cells[row] = None
        return cells


@dataclass
class NestedRecord(Field):
    find: Callable[[], Mapping[str, Field]]

    def fields(self) -> Mapping[str, Field]:
        return self.find()


@dataclass
class FixedWidth(Field):
    at: Indices
    dtype: str

    def numbers(self) -> NDArray[Any]:
        return self.payloads.read(self.at, self.dtype)


@dataclass
class Integer(Field):
    values: NDArray[Any]

    def numbers(self) -> NDArray[Any]:
        return self.values


@dataclass
class ByteString(Field):
    at: Indices
    sizes: Indices

    def cells(self) -> list[Any]:
        data, ends = self.payloads.data, self.at + self.sizes * ~self.payloads.left
        return self._where_present([data[a:b] for a, b in zip(self.at.tolist(), ends.tolist(), strict=True)])


@dataclass
class Converted(Field):
    """Text, a boolean, an enum or a logical type. `convert` is called once for each distinct value."""

    written: Field
    convert: Callable[[Any], Any]

    def cells(self) -> list[Any]:
        cells = self.written.cells()
        known = {cell: self.convert(cell) for cell in set(cells) if cell is not None}
        return list(map(known.get, cells))


@dataclass
class NumberArray(Field):
    """Of fixed-width numbers, each after `gap` bytes of something else."""

    at: Indices
    counts: Indices
    dtype: str
    gap: int = 0

    def arrays(self) -> list[Any]:
        """As `cells` would be. It leaves those of an unusual length."""
        counts = self.counts[self.present & ~self.payloads.left]
        if not (width := len(counts) and int(np.sort(counts)[len(counts) // 2])) or width * len(self.at) > _MAX_CELLS:
            return self.cells()
        return self._where_present(list(self.vectors(width).astype(np.float64)))

    def vectors(self, width: int) -> NDArray[Any]:
        self.payloads.leave(self.present & (self.counts != width))
        stride = self.gap + np.dtype(self.dtype).itemsize
        items = self.payloads.read(self.at, f"V{width * stride}")
        return np.ndarray((len(items), width), self.dtype, items.data, self.gap, (width * stride, stride))
