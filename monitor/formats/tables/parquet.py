"""A Parquet file's rows as its table has them, in batches of bounded size."""

from collections.abc import Callable, Iterator, Sequence
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from monitor.errors import InputError
from monitor.formats.tables.bands import Limits, table_batches
from monitor.formats.tables.hive import batch_with
from monitor.formats.tables.parts import Part
from monitor.schema.limits import MAX_FIELDS
from monitor.schema.names import fold

_BATCH_CELLS = 1 << 20
_READ_BUFFER = 1 << 20
_PAGE_MEMORY = 192 << 20


def read_parquet(
    stream: BinaryIO, part: Part, source: str, wanted: Sequence[str] | None, progress: Callable[[float], None]
) -> Iterator[pa.RecordBatch]:
    file = pq.ParquetFile(stream, buffer_size=_READ_BUFFER, pre_buffer=False)
    if file.metadata.num_columns > MAX_FIELDS:
        raise InputError(f"{source} has {file.metadata.num_columns:,} columns, over the limit of {MAX_FIELDS:,}")
    done, limits = 0, Limits(_batch_rows(file.metadata), _PAGE_MEMORY)
    for batch in part_batches(file, part, wanted, limits, range(file.num_row_groups)):
        done += batch.num_rows
        progress(done / file.metadata.num_rows)
        yield batch


def part_batches(
    file: pq.ParquetFile, part: Part, wanted: Sequence[str] | None, limits: Limits, groups: range
) -> Iterator[pa.RecordBatch]:
    """Of these row groups, only the top-level columns that hold a `wanted` name."""
    names, delta = _top_level(file, part), part.delta
    if wanted is not None:
        roots = set(map(_root, wanted))
        names = [name for name in names if _root(name) in roots]
    stored = [delta.stored_as[name][0] for name in names] if delta else names
    first = first_row(file, groups.start) if delta else 0
    present = list(dict.fromkeys(filter(set(file.schema_arrow.names).__contains__, stored)))
    for batch in table_batches(file, groups, present, limits):
        start, first = first, first + batch.num_rows
        batch = delta.live(delta.renamed(batch, names), start) if delta else batch
        if batch.num_rows:
            yield batch_with(batch, part.keys)


def no_rows(file: pq.ParquetFile, part: Part) -> pa.RecordBatch:
    """An empty batch with all of the part's columns."""
    schema, names = part.delta.schema if part.delta else file.schema_arrow, set(_top_level(file, part))
    fields = [field for field in schema if field.name in names]
    return batch_with(pa.record_batch([pa.nulls(0, f.type) for f in fields], [f.name for f in fields]), part.keys)


def first_row(file: pq.ParquetFile, group: int) -> int:
    return sum(file.metadata.row_group(i).num_rows for i in range(group))


def _top_level(file: pq.ParquetFile, part: Part) -> list[str]:
    """Without the index that pandas saves under no name, unless it is the rows' time."""
    fields = part.delta.schema if part.delta else file.schema_arrow
    return [f.name for f in fields if not f.name.startswith("__index_level_") or pa.types.is_timestamp(f.type)]


def _root(name: str) -> str:
    return fold(name).partition(".")[0]


def _batch_rows(metadata: pq.FileMetaData) -> int:
    if not metadata.num_rows:
        return 1
    group = max(map(metadata.row_group, range(metadata.num_row_groups)), key=lambda group: group.num_rows)
    cells = sum(group.column(i).num_values for i in range(group.num_columns))
    return int(max(1, _BATCH_CELLS * group.num_rows // max(1, cells)))
