"""A growing text file, read by line number."""

import bisect
import codecs
import os
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from monitor.errors import Unavailable
from monitor.schema.limits import MAX_MESSAGE_BYTES
from monitor.schema.messages import NO_MESSAGES, Messages
from monitor.sources.base import NO_END
from monitor.sources.merge import BATCH_ROWS

BLOCK_BYTES = 1 << 20
_WITNESS_BYTES = 1024


class LineMark(NamedTuple):
    """Where a line begins."""

    line: int = 0
    byte: int = 0


class Witness(NamedTuple):
    """A checksum of both ends of the first `size` bytes, which tells a file that grew from one that was replaced."""

    size: int = 0
    checksum: int = 0


class LineFile:
    """Lines count from 0. A line is there once its newline is."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor: int | None = None
        self.resume(LineMark(), Witness())

    def resume(self, mark: LineMark, witness: Witness) -> None:
        self.witness = witness
        self._index = [mark]  # about one for each block
        self._cursor = self._tip = mark
        self._searched = 0  # an over-long last line has no newline before this byte

    def refresh(self) -> bool:
        """Open the file, or its successor once the open one is read. False if what was read is there no more."""
        with self._reading():
            if self._descriptor is None or (self._superseded(self._descriptor) and not self._block(self._cursor)[0]):
                self.close()
                if not stat.S_ISREG(self.path.stat().st_mode):
                    raise Unavailable(f"the source file {self.path} is not a regular file")
                self._descriptor = os.open(self.path, os.O_RDONLY)
        if self._witness(self.witness.size) == self.witness:
            return True
        self.resume(LineMark(), Witness())
        return False

    def count(self, max_bytes: int = NO_END) -> int:
        """The number of lines, or as many as there are in the next `max_bytes` not counted before."""
        stop = self._tip.byte + max_bytes
        while self._tip.byte < stop and self._block(self._tip)[0]:
            pass
        return self._tip.line

    def read(self, span: range) -> tuple[Messages, int]:
        """One block's worth from the start of `span`, without blank lines, and the number of the next line."""
        mark = self.mark_before(span.start)
        lines, after = self._block(mark)
        while lines and after.line <= span.start:
            mark, (lines, after) = after, self._block(after)
        self._cursor = after if after.line <= span.stop else mark
        lines = lines[span.start - mark.line : span.stop - mark.line]
        if not lines:
            return NO_MESSAGES, span.start
        filled = np.fromiter(map(bool, map(bytes.strip, lines)), bool, len(lines))
        offsets = span.start + np.flatnonzero(filled)
        values = lines if filled.all() else list(compress(lines, filled))
        messages = Messages(values, np.zeros(len(values), np.int32), offsets, np.full(len(values), np.nan))
        return messages, span.start + len(lines)

    def mark_before(self, line: int) -> LineMark:
        """The nearest known beginning at or before that line."""
        at = bisect.bisect(self._index, (line, NO_END))
        indexed = self._index[at - 1] if at else LineMark()
        return max(indexed, self._cursor) if self._cursor.line <= line else indexed

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _block(self, mark: LineMark) -> tuple[list[bytes], LineMark]:
        data = self._bytes(mark.byte, BLOCK_BYTES)
        *lines, rest = data.split(b"\n", BATCH_ROWS)
        size = len(data) - len(rest)
        if len(rest) == BLOCK_BYTES and (size := self._long_line_size(mark.byte)):
            # Cut just past the limit, and the decoder refuses it for its size.
            lines = [data := self._bytes(mark.byte, min(size - 1, MAX_MESSAGE_BYTES + 8))]
        if b"\r" in data or codecs.BOM_UTF8[:1] in data:  # files that were joined have a mark at each seam
            lines = [line.removeprefix(codecs.BOM_UTF8).removesuffix(b"\r") for line in lines]
        after = LineMark(mark.line + len(lines), mark.byte + size)
        self._tip = max(self._tip, after)
        if after.byte > self.witness.size:
            self.witness = self._witness(after.byte)
        if after.byte - self._index[-1].byte >= BLOCK_BYTES // 2:
            self._index.append(after)
        return lines, after

    def _long_line_size(self, start: int) -> int:
        at = max(start, self._searched) if start == self._tip.byte else start
        while data := self._bytes(at, BLOCK_BYTES):
            if (found := data.find(b"\n")) >= 0:
                return at + found + 1 - start
            at += len(data)
        self._searched = at
        return 0

    def _witness(self, size: int) -> Witness:
        span = min(size, _WITNESS_BYTES)
        return Witness(size, zlib.crc32(self._bytes(0, span) + self._bytes(size - span, span)))

    def _superseded(self, descriptor: int) -> bool:
        return not (self.path.exists() and os.path.samestat(os.fstat(descriptor), self.path.stat()))

    def _bytes(self, start: int, count: int) -> bytes:
        assert self._descriptor is not None
        with self._reading():
            return os.pread(self._descriptor, count, start)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise Missing(f"the source file {self.path} does not exist yet") from None
        except OSError as error:
            raise Unavailable(f"cannot read the source file {self.path}: {error.strerror}") from None


class Missing(Unavailable):
    """There is no file at the path."""
