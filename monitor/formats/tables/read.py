"""Streams table files: as Tables to fit on, or as Rows for a model to score."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import BinaryIO, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from monitor.config.model import ModelConfig
from monitor.errors import InputError
from monitor.formats.tables.arrow import arrow_rows, find_columns, leaf_arrays, to_column, to_columns
from monitor.formats.tables.binary import read_npy, read_parquet
from monitor.formats.tables.csv import read_delimited
from monitor.formats.tables.files import TableFile, find_files
from monitor.formats.tables.hive import CALENDAR, batch_with
from monitor.formats.tables.jsonl import jsonl_columns, jsonl_rows
from monitor.formats.tables.times import to_seconds
from monitor.schema.assemble import assemble
from monitor.schema.batch import Batch
from monitor.schema.coerce import Column
from monitor.schema.features import Features, Table
from monitor.schema.infer_types import FOLDER_DATE, TypeInference
from monitor.schema.names import UNNAMED, Names
from monitor.schema.rows import Rows

log = logging.getLogger(__name__)

_T = TypeVar("_T")
OnProgress = Callable[[float], None]  # the share that has been read
Timed = tuple[Rows, NDArray[np.float64] | None]


@dataclass(frozen=True)
class _Open:
    file: TableFile
    content: BinaryIO
    progress: OnProgress  # within this file


def read_tables(
    location: str, progress: OnProgress | None = None, recipe: ModelConfig | None = None, root: str | None = None
) -> Iterator[Table]:
    """`recipe` says which columns are categories or not wanted; `root` is `source.root`, for JSON Lines."""
    inference = TypeInference(location, recipe, live=False)
    return _read(location, progress, lambda opened: _tables(opened, inference, root), inference.notes.append)


def read_rows(
    location: str,
    features: Features,
    progress: OnProgress | None = None,
    time_column: str | None = None,
    root: str | None = None,
) -> Iterator[Timed]:
    """One row for each of the file's, valid or not, with times in epoch seconds if a column is named."""
    return _read(location, progress, lambda opened: _rows(opened, features, time_column, root), log.warning)


def read_table_batches(
    location: str,
    features: Features,
    progress: OnProgress | None = None,
    time_column: str | None = None,
    root: str | None = None,
) -> Iterator[Batch]:
    """As a source would give the table: a row's offset is its number, from 0."""
    first = 0
    for rows, times in read_rows(location, features, progress, time_column, root):
        yield Batch.of(rows, times, first)
        first += len(rows)


def _read(
    location: str, progress: OnProgress | None, read: Callable[[_Open], Iterator[_T]], warn: Callable[[str], None]
) -> Iterator[_T]:
    files = find_files(location, warn)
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
        raise InputError(f"{location} has no rows")
    report(1)


def _tables(opened: _Open, inference: TypeInference, root: str | None) -> Iterator[Table]:
    for name in filter(CALENDAR.__contains__, opened.file.keys):
        inference.leave_out(name, FOLDER_DATE)
    for columns in _columns(opened, inference, root):
        yield inference.table(columns, typed=opened.file.format == "parquet")


def _columns(opened: _Open, inference: TypeInference, root: str | None) -> Iterator[Mapping[str, Column]]:
    if opened.file.format == "jsonl":
        return jsonl_columns(opened.content, opened.file.name, opened.file.keys, root, inference.notes.append)
    if opened.file.format == "npy":
        return ({UNNAMED: values} for values in read_npy(opened.content, opened.file.name))
    return (to_columns(batch, inference) for batch in _batches(opened, None, inference.is_text))


def _rows(opened: _Open, features: Features, time_column: str | None, root: str | None) -> Iterator[Timed]:
    source = opened.file.name
    if opened.file.format == "jsonl":
        yield from jsonl_rows(opened.content, source, opened.file.keys, root, features, time_column)
    elif opened.file.format == "npy":
        for values in read_npy(opened.content, source):
            if time_column:
                raise InputError(f"{source} has no column names, so it has no time column")
            if values.shape[1] != features.width:
                raise InputError(f"{source} has {values.shape[1]:,} columns, and the model reads {features.width:,}")
            yield assemble(features, values, {}, {}), None
    else:
        is_text = Names(features.categories).__contains__
        for batch in _batches(opened, (*features.columns, *filter(None, [time_column])), is_text):
            yield arrow_rows(batch, features, source), _times(batch, time_column, source) if time_column else None


def _batches(opened: _Open, wanted: Sequence[str] | None, is_text: Callable[[str], bool]) -> Iterator[pa.RecordBatch]:
    if opened.file.format == "parquet":
        batches = read_parquet(opened.content, opened.file.name, wanted, opened.progress)
    else:
        batches = read_delimited(opened.content, opened.file.name, is_text)
    return (batch_with(batch, opened.file.keys) for batch in batches)


def _times(batch: pa.RecordBatch, name: str, source: str) -> NDArray[np.float64]:
    arrays = leaf_arrays(batch)
    [key] = find_columns(arrays, [name], source)
    return to_seconds(to_column(arrays[key]), key, source)
