"""Streams table files: as Tables to fit on, or as rows for a model to score."""

import logging
from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import BinaryIO, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from monitor.config.model import ModelConfig
from monitor.errors import InputError
from monitor.formats.tables.arrow import arrow_rows, find_columns, leaf_arrays, to_column
from monitor.formats.tables.chunks import Fields, TableChunk, in_time_order
from monitor.formats.tables.csv import read_delimited
from monitor.formats.tables.files import TableFile, find_files
from monitor.formats.tables.hive import batch_with
from monitor.formats.tables.jsonl import JsonLines
from monitor.formats.tables.npy import read_npy
from monitor.formats.tables.parquet import no_rows, read_parquet
from monitor.formats.tables.times import to_seconds
from monitor.formats.tables.training_columns import to_columns
from monitor.schema.assemble import assemble
from monitor.schema.batch import Batch
from monitor.schema.calendar import is_calendar_name
from monitor.schema.coerce import Column
from monitor.schema.declared import declared_by_arrow
from monitor.schema.features import Features, Table
from monitor.schema.infer_types import FOLDER_DATE, TypeInference
from monitor.schema.names import UNNAMED, Names, quoted
from monitor.schema.rows import Rows

log = logging.getLogger(__name__)

_T = TypeVar("_T")
OnProgress = Callable[[float], None]  # the share that has been read
_NAMES_SHOWN = 100


@dataclass(frozen=True)
class _Open:
    file: TableFile
    content: BinaryIO
    progress: OnProgress  # within this file

    def lines(self, root: str | None) -> JsonLines:
        return JsonLines(self.content, self.file.name, self.file.part.keys, root)

    def batches(
        self, wanted: Sequence[str] | None, is_text: Callable[[str], bool], left_out: Container[str] = ()
    ) -> Iterator[pa.RecordBatch]:
        if self.file.format == "parquet":
            return read_parquet(self.content, self.file.part, self.file.name, wanted, self.progress)
        batches = read_delimited(self.content, self.file.name, is_text, left_out)
        return (batch_with(batch, self.file.part.keys) for batch in batches)


def read_tables(
    location: str, progress: OnProgress | None = None, recipe: ModelConfig | None = None, root: str | None = None
) -> Iterator[Table]:
    """`recipe` says which columns are categories or not wanted; `root` is `source.root`, for JSON Lines."""
    inference, names = TypeInference(location, recipe, live=False), recipe.columns if recipe else ()
    files = find_files(location, inference.notes.append)
    yield from _read(location, files, progress, lambda opened: _tables(opened, inference, root, names), inference.notes)


def read_rows(
    location: str,
    features: Features,
    progress: OnProgress | None = None,
    time_column: str | None = None,
    root: str | None = None,
) -> Iterator[tuple[Rows, NDArray[np.float64] | None]]:
    """The file's rows as they lie, valid or not, with times in epoch seconds if a column is named."""
    return ((chunk.rows, chunk.times) for chunk in _chunks(location, features, (), progress, time_column, root))


def read_table_batches(
    location: str,
    features: Features,
    progress: OnProgress | None = None,
    time_column: str | None = None,
    root: str | None = None,
) -> Iterator[Batch]:
    """As a source would give the table: in time order if a column is named. A row's offset is its number, from 0."""
    return (batch for batch, _ in read_with_fields(location, features, (), progress, time_column, root))


def read_with_fields(
    location: str,
    features: Features,
    fields: Sequence[str],
    progress: OnProgress | None = None,
    time_column: str | None = None,
    root: str | None = None,
) -> Iterator[tuple[Batch, Fields]]:
    """As `read_table_batches`, with each row's cells in any other columns, as they are written."""
    chunks, first = _chunks(location, features, fields, progress, time_column, root), 0
    for chunk in in_time_order(chunks, f"{location}, by {quoted(time_column)},") if time_column else chunks:
        yield Batch.of(chunk.rows, chunk.times, first), chunk.fields
        first += len(chunk.rows)


def _read(
    location: str,
    files: list[TableFile],
    progress: OnProgress | None,
    read: Callable[[_Open], Iterator[_T]],
    notes: Sequence[str] = (),
) -> Iterator[_T]:
    total, before, empty = max(1, sum(file.size for file in files)), 0, True
    report = progress or (lambda share: None)
    for file in files:
        with file.open() as (content, stored):
            shares: list[float] = []
            for batch in read(_Open(file, content, shares.append)):
                report((before + (shares.pop() * file.size if shares else stored.tell())) / total)
                empty = False
                yield batch
        before += file.size
    if empty:
        problem = f"{location} has no rows" + ("" if any(file.size for file in files) else ": it is empty")
        raise InputError(". ".join([problem, *notes[-1:]]))
    report(1)


def _tables(opened: _Open, inference: TypeInference, root: str | None, names: Sequence[str]) -> Iterator[Table]:
    for name in filter(is_calendar_name, opened.file.part.keys):
        inference.leave_out(name, FOLDER_DATE)
    if opened.file.format == "jsonl":
        for found in opened.lines(root).columns(names, inference.note):
            yield inference.table(found.columns, typed=found.typed)
    elif opened.file.format == "npy":
        yield from (inference.table({UNNAMED: values}) for values in read_npy(opened.content, opened.file.name))
    else:
        for batch in opened.batches(None, inference.is_text, inference.left_out):
            inference.declare(declared_by_arrow(batch.schema))
            yield inference.table(to_columns(batch, inference), typed=opened.file.format == "parquet")


def _chunks(
    location: str,
    features: Features,
    fields: Sequence[str],
    progress: OnProgress | None,
    time_column: str | None,
    root: str | None,
) -> Iterator[TableChunk]:
    files, skipped = find_files(location, log.warning), 0
    others = list(dict.fromkeys([*fields, *filter(None, [time_column])]))
    _require_columns(location, files, features, others, root)
    for rows, cells in _read(location, files, progress, lambda opened: _rows(opened, features, others, fields, root)):
        times = to_seconds(cells[time_column], time_column, location) if time_column else None
        chunk = TableChunk(rows, times, {name: list(cells[name]) for name in fields}).without(rows.skipped())
        skipped += len(rows) - len(chunk.rows)
        if len(chunk.rows):
            yield chunk
    if skipped:
        log.warning("%s: skipped %s that hold no new row, such as responses or deletes", location, f"{skipped:,}")


def _rows(
    opened: _Open, features: Features, others: Sequence[str], shown: Collection[str], root: str | None
) -> Iterator[tuple[Rows, Mapping[str, Column]]]:
    """The rows, and the cells of the `others`, of which those that are `shown` stay as they are written."""
    source = opened.file.name
    if opened.file.format == "jsonl":
        yield from opened.lines(root).rows(features, others)
    elif opened.file.format == "npy":
        for values in read_npy(opened.content, source):
            if others:
                raise InputError(f"{source} has no column names, so it has no column {quoted(others[0])}")
            if values.shape[1] != features.width:
                raise InputError(f"{source} has {values.shape[1]:,} columns, and the model reads {features.width:,}")
            yield assemble(features, values, {}, {}), {}
    else:
        wanted = Names((*features.columns, *others))
        for i, batch in enumerate(opened.batches(wanted.names, Names((*features.categories, *shown)).__contains__)):
            arrays = leaf_arrays(batch, wanted)
            if not i and (absent := [key for key in Names(features.required).spelled_in(arrays) if key not in arrays]):
                log.warning("%s has no column %s, which is taken as missing there", source, quoted(absent[0]))
            cells: dict[str, Column] = {}
            for name, key in zip(others, Names(others).spelled_in(arrays), strict=True):
                array = arrays.get(key, pa.nulls(batch.num_rows))
                cells[name] = array.to_pylist() if name in shown else to_column(array)
            yield arrow_rows(batch, features), cells


def _require_columns(
    location: str, files: list[TableFile], features: Features, others: Sequence[str], root: str | None
) -> None:
    """A part or a line may lack a column, but not all of them. Most often the first settles it."""
    required, seen = Names((*features.required, *others)), dict[str, None]()
    for file in files:
        with file.open() as (content, _):
            for names in _column_names(_Open(file, content, lambda share: None), features, others, root):
                seen.update(dict.fromkeys(name for name in names if len(seen) < _NAMES_SHOWN or name in required))
                if all(key in seen for key in required.spelled_in(seen)):
                    return
    if seen or root:
        find_columns(seen, required.names, location)


def _column_names(
    opened: _Open, features: Features, others: Sequence[str], root: str | None
) -> Iterator[Collection[str]]:
    wanted = Names((*features.columns, *others))
    if opened.file.format == "jsonl":
        yield from opened.lines(root).names(features, others)
    elif opened.file.format == "npy":
        yield wanted.names
    elif opened.file.format == "parquet":
        yield leaf_arrays(no_rows(pq.ParquetFile(opened.content), opened.file.part), wanted)
    else:
        yield from map(leaf_arrays, islice(opened.batches(None, lambda name: False), 1))
