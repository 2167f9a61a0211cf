"""PostgreSQL's binary COPY format, parsed and built a batch at a time.

A row is a 2-byte count of fields, then for each field a 4-byte length (-1 for NULL) and its bytes, all big-endian. Our
rows have values, an id, a digest and any carried columns. All but the values, the tail, go from reading to writing
untouched, so they can be of any type.
"""

import selectors
import struct
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from psycopg import Copy, errors, pq, sql

from monitor.schema.rows import Problem, Rows
from monitor.schema.validate import invalid_rows
from monitor.targets.pgvector.database import Database, compose

Bytes = NDArray[np.uint8]
Offsets = NDArray[np.intp]

_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_TRAILER = b"\xff\xff"
_BATCH_BYTES = 2 << 20


def vector_layout(width: int) -> np.dtype[Any]:
    """What `vector_send` gives."""
    return np.dtype([("header", "V4"), ("cells", [("value", ">f4")], (width,))])


def array_layout(width: int) -> np.dtype[Any]:
    """What `array_send` gives for a flat float8[] without NULLs."""
    return np.dtype([("header", "V20"), ("cells", [("length", "V4"), ("value", ">f8")], (width,))])


@dataclass(frozen=True)
class Copied:
    """Rows as they were read."""

    data: Bytes
    starts: Offsets  # of the values
    lengths: Offsets  # of the values
    ends: Offsets  # of the rows

    @property
    def tails(self) -> Offsets:
        return self.starts + np.maximum(self.lengths, 0)

    @property
    def fields(self) -> int:
        return int.from_bytes(self.data[self.starts[0] - 6 : self.starts[0] - 4])

    @property
    def no_id(self) -> NDArray[np.bool_]:
        return _lengths_at(self.data, self.tails) < 0

    def rows(self, layout: np.dtype[Any]) -> Rows:
        fits = self.lengths == layout.itemsize
        cells = _gather(self.data, self.starts[fits], layout)["cells"]["value"]
        values = np.zeros((len(fits), cells.shape[1]), cells.dtype.newbyteorder("="))
        values[slice(None) if fits.all() else fits] = cells
        problems = dict.fromkeys(np.flatnonzero(~fits).tolist(), Problem("wrong_length"))
        problems |= dict.fromkeys(np.flatnonzero(self.lengths < 0).tolist(), Problem("no_features"))
        return Rows(values, problems=problems | invalid_rows(values))

    def with_vectors(self, chosen: NDArray[Any], vectors: NDArray[np.float32]) -> bytes:
        """The chosen rows, with these vectors in place of their values."""
        count, width = vectors.shape
        heads = np.empty(count, [("prefix", "S10"), ("values", ">f4", (width,))])
        heads["prefix"] = struct.pack(">hihh", self.fields, 4 + 4 * width, width, 0)
        heads["values"] = vectors
        return self._joined(chosen, heads.view(np.uint8).reshape(count, heads.itemsize))

    def with_text(self, chosen: Offsets, text: str) -> bytes:
        head = np.frombuffer(struct.pack(">hi", self.fields, len(text)) + text.encode("ascii"), np.uint8)
        return self._joined(chosen, np.broadcast_to(head, (len(chosen), len(head))))

    def _joined(self, chosen: NDArray[Any], heads: Bytes) -> bytes:
        if not len(heads):
            return b""
        tails, size = self.tails[chosen], heads.shape[1]
        lengths = self.ends[chosen] - tails
        ends = np.cumsum(lengths + size)
        joined = np.empty(ends[-1], np.uint8)
        sliding_window_view(joined, size, writeable=True)[ends - lengths - size] = heads
        joined[_ranges(ends - lengths, lengths)] = self.data[_ranges(tails, lengths)]
        return joined.tobytes()


def copy_out(database: Database, query: sql.Composable, layout: np.dtype[Any]) -> Generator[Copied, None, None]:
    with database.connection.cursor().copy(compose("COPY ({query}) TO STDOUT (FORMAT binary)", query=query)) as copy:
        skip = len(_HEADER)  # it comes with the first row
        for batch in _messages(copy, min(_BATCH_BYTES // layout.itemsize, 10_000)):
            batch[0], skip = batch[0][skip:], 0
            if batch[-1] == _TRAILER:
                batch.pop()
            if batch:
                sizes = np.fromiter(map(len, batch), np.intp, len(batch))
                data, ends = np.frombuffer(b"".join(batch), np.uint8), np.cumsum(sizes)
                yield Copied(data, ends - sizes + 6, _lengths_at(data, ends - sizes + 2), ends)


def _messages(copy: Copy, count: int) -> Iterator[list[memoryview]]:
    """One for each row, taken straight from libpq, since `copy.read` would set up a wait for each."""
    libpq, batch = copy.connection.pgconn, []
    with selectors.DefaultSelector() as selector:
        selector.register(libpq.socket, selectors.EVENT_READ)
        while (got := libpq.get_copy_data(1))[0] >= 0:
            if not got[0]:
                selector.select(1)
                libpq.consume_input()
                continue
            batch.append(got[1])
            if len(batch) == count:
                yield batch
                batch = []
    for result in list(iter(libpq.get_result, None)):
        if result.status != pq.ExecStatus.COMMAND_OK:
            raise errors.error_from_result(result)
    if batch:
        yield batch


def copy_in(database: Database, table: sql.Composable, rows: list[bytes]) -> None:
    """`table` is followed by its columns."""
    if any(rows):
        with database.connection.cursor().copy(compose("COPY {table} FROM STDIN (FORMAT binary)", table=table)) as copy:
            for data in (_HEADER, *filter(None, rows), _TRAILER):
                copy.write(data)


def _gather(data: Bytes, starts: Offsets, layout: np.dtype[Any]) -> NDArray[Any]:
    if not len(starts):
        return np.empty(0, layout)
    return sliding_window_view(data, layout.itemsize)[starts].view(layout)[:, 0]


def _lengths_at(data: Bytes, starts: Offsets) -> Offsets:
    return _gather(data, starts, np.dtype(">i4")).astype(np.intp)


def _ranges(starts: Offsets, lengths: Offsets) -> Offsets:
    """Each start's run of indices, end to end."""
    shifts: Offsets = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    return shifts + np.arange(len(shifts))
