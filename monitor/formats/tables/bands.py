"""Reads a Parquet row group in bounded memory, however many columns it has.

Arrow holds a dictionary and a page of every column that it is reading, up to 3 MB each. So a wide row group is decoded
a band of columns at a time into a temporary file, from which the bands are read back side by side.
"""

import io
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, groupby, pairwise
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from monitor.errors import Unavailable

_PAGE_BYTES = 1 << 20  # what writers allow a page or a dictionary by default
_COPIES = 3  # of a page: as it is stored, decompressed and decoded
_BAND_BYTES = 16 << 20
_BUFFER_BYTES = 1 << 20
_SLACK = 1.1  # on the temporary file's size, for Arrow's framing


class Limits(NamedTuple):
    rows: int  # in a batch
    memory: int  # bytes for the pages of all columns, past which they are read in bands
    first_rows: int = 0  # that are decoded by themselves, for a caller that may want no more
    disk: int = 2 << 30  # bytes, about. A larger row group takes several passes, each from its start


class _Overflow(Exception):
    """A pass takes more room than the metadata implied, which counts a repeated text only once."""


def table_batches(
    file: pq.ParquetFile, groups: range, names: Sequence[str], limits: Limits
) -> Iterator[pa.RecordBatch]:
    """These top-level columns of these row groups."""

    def is_wide(group: int) -> bool:
        return len(names) > 1 and _sizes(file, group, names)[0].total() > limits.memory

    # Arrow 20 cannot make one batch of such a column from two row groups.
    apart = any(_nests_dictionary(field.type) and field.name in names for field in file.schema_arrow)
    for wide, run in groupby(groups, is_wide):
        if wide:
            for group in run:
                yield from _in_bands(file, group, names, limits)
        else:
            for together in [[group] for group in run] if apart else [list(run)]:
                yield from file.iter_batches(limits.rows, together, names, use_threads=False)


def _nests_dictionary(kind: pa.DataType) -> bool:
    children = (kind.field(i).type for i in range(kind.num_fields))
    return any(pa.types.is_dictionary(child) or _nests_dictionary(child) for child in children)


def _in_bands(file: pq.ParquetFile, group: int, names: Sequence[str], limits: Limits) -> Iterator[pa.RecordBatch]:
    held, decoded = _sizes(file, group, names)
    bands, rows = _bands(names, held, min(_BAND_BYTES, limits.memory)), file.metadata.row_group(group).num_rows
    start, first = 0, -(-limits.first_rows // limits.rows) * limits.rows
    step = max(1, rows * limits.disk // decoded // limits.rows) * limits.rows
    while start < rows:
        stop = min(start + step, first if start < first else rows, rows)
        room = _SLACK * limits.disk if stop - start > limits.rows else math.inf
        with _temporary_file() as spill:
            ends = [0]
            try:
                for band in bands:
                    batches = file.iter_batches(limits.rows, [group], band, use_threads=False)
                    ends.append(_append(spill, _between(batches, start, stop), room))
            except _Overflow:
                step = max(1, (stop - start) // 2 // limits.rows) * limits.rows
                continue
            source = pa.PythonFile(spill, "r")
            yield from _joined([pa.ipc.open_stream(source.get_stream(at, end - at)) for at, end in pairwise(ends)])
        start = stop


def _sizes(file: pq.ParquetFile, group: int, names: Sequence[str]) -> tuple[Counter[str], int]:
    """About how many bytes Arrow holds to read each column, and how many they all take once decoded."""
    metadata, wanted, held, decoded = file.metadata.row_group(group), set(names), Counter[str](), 0
    for i, (name, *_) in enumerate(file.reader.column_paths):
        if name in wanted:
            chunk = metadata.column(i)
            held[name] += _COPIES * min(chunk.total_uncompressed_size, _PAGE_BYTES)
            decoded += max(chunk.total_uncompressed_size, 8 * chunk.num_values)
    return held, decoded


def _bands(names: Sequence[str], held: Counter[str], most: int) -> list[list[str]]:
    bands, room = list[list[str]](), -1
    for name in names:
        if held[name] > room:
            bands.append([])
            room = most
        bands[-1].append(name)
        room -= held[name]
    return bands


def _between(batches: Iterator[pa.RecordBatch], start: int, stop: int) -> Iterator[pa.RecordBatch]:
    at = 0
    for batch in batches:
        if at + batch.num_rows > start:
            yield batch[max(start - at, 0) : stop - at]
        if (at := at + batch.num_rows) >= stop:
            return
    raise pa.ArrowInvalid(f"a column ends after {at:,} rows, before its row group does")


@contextmanager
def _temporary_file() -> Iterator[IO[bytes]]:
    """It has no name, so a killed process leaves nothing."""
    with _explained():
        file = TemporaryFile()  # noqa: SIM115
    try:
        yield file
    finally:
        with suppress(OSError):  # a write that failed would fail again here
            file.close()


def _append(spill: IO[bytes], batches: Iterator[pa.RecordBatch], room: float) -> int:
    """Write them as one Arrow stream, and say where it ends. `room` is for the whole file."""
    first, sink = next(batches), pa.BufferedOutputStream(pa.PythonFile(_Sink(spill), "w"), _BUFFER_BYTES)
    with sink, pa.ipc.new_stream(sink, first.schema) as writer:
        for batch in chain([first], batches):
            writer.write_batch(batch)
            if spill.tell() > room:
                raise _Overflow
    return spill.tell()


class _Sink(io.RawIOBase):
    """What Arrow writes to and closes, while the temporary file stays open."""

    def __init__(self, spill: IO[bytes]) -> None:
        self._spill = spill

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        with _explained():
            written = self._spill.write(data)
            self._spill.flush()
        return written


@contextmanager
def _explained() -> Iterator[None]:
    """Callers take any other OSError for damage to the input."""
    try:
        yield
    except OSError as error:
        raise Unavailable(
            f"cannot write the temporary file through which wide Parquet files are read: {error.strerror}; "
            "set TMPDIR to a folder on disk that has room"
        ) from None


def _joined(readers: list[pa.RecordBatchReader]) -> Iterator[pa.RecordBatch]:
    """Arrow may end a batch of very long texts early, so each one here is as long as the shortest at hand."""
    schema = pa.schema([field for reader in readers for field in reader.schema], readers[0].schema.metadata)
    at_hand = [next(reader) for reader in readers]
    while at_hand[0] is not None:
        rows = min(map(len, at_hand))
        columns = [column for batch in at_hand for column in (batch[:rows] if len(batch) > rows else batch).columns]
        yield pa.RecordBatch.from_arrays(columns, schema=schema)
        at_hand = [b[rows:] if len(b) > rows else next(r, None) for b, r in zip(at_hand, readers, strict=True)]
