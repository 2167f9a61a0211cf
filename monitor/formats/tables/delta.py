"""The files that hold the newest version of a Delta table, by the `deltalake` package's reading of its log."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from monitor.errors import InputError, MissingExtra, Unavailable
from monitor.formats.tables.hive import Keys

_PARTITION = "partition."
_PHYSICAL = "delta.columnMapping.physicalName"
# Reader features that are handled here, or that do not change what a data file means.
_FEATURES = {"columnMapping", "deletionVectors", "timestampNtz", "typeWidening", "v2Checkpoint", "vacuumProtocolCheck"}
_FEATURES |= {"variantType", "variantType-preview", "typeWidening-preview"}


@dataclass(frozen=True)
class DeltaFile:
    key: str
    keys: Keys  # its partition's values
    deleted: bytes  # the int64 numbers of its rows that a deletion vector has removed, rising
    schema: pa.Schema  # the table's, without the partition columns
    stored_as: dict[str, Any]  # for each column, its name in the files and the same for its fields

    def live(self, batch: pa.RecordBatch, first: int) -> pa.RecordBatch:
        """A batch that starts at the file's row `first`, without its deleted rows."""
        deleted = np.frombuffer(self.deleted, np.int64)
        gone = deleted[slice(*deleted.searchsorted([first, first + batch.num_rows]))] - first
        return batch.take(np.delete(np.arange(batch.num_rows), gone)) if len(gone) else batch

    def count_deleted(self, rows: range) -> int:
        start, stop = np.frombuffer(self.deleted, np.int64).searchsorted([rows.start, rows.stop])
        return int(stop - start)

    def renamed(self, batch: pa.RecordBatch, names: list[str]) -> pa.RecordBatch:
        """Those columns under the table's names. One that was added after the file was written is null."""
        stored = dict(zip(batch.schema.names, batch.columns, strict=True))
        fields = [self.schema.field(name) for name in names]
        return pa.RecordBatch.from_arrays(list(_renamed(stored, fields, self.stored_as, batch.num_rows)), names)


def _renamed(
    stored: dict[str, pa.Array], fields: list[pa.Field], stored_as: dict[str, Any], rows: int
) -> Iterator[Any]:
    for field in fields:
        name, inner = stored_as[field.name]
        array = stored.get(name, pa.nulls(rows, field.type))
        if inner and name != field.name and name in stored:
            children = dict(zip(array.type.names, array.flatten(), strict=True))
            renamed = list(_renamed(children, list(field.type), inner, rows))
            array = pa.StructArray.from_arrays(renamed, list(inner), mask=array.is_null())
        yield array


def delta_files(url: str) -> list[DeltaFile]:
    """In the order that they were written."""
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ModuleNotFoundError:
        raise MissingExtra(f"the Delta table {url}", "delta") from None
    try:
        return _files(DeltaTable(url, storage_options=_storage_options() if "://" in url else None), url)
    except DeltaError as error:
        raise InputError(f"cannot read the Delta table {url}: {error}") from None
    except OSError as error:
        raise Unavailable(f"cannot read the Delta table {url}: {error}") from None


def _files(table: Any, url: str) -> list[DeltaFile]:
    features = set(table.protocol().reader_features or ())
    if others := sorted(features - _FEATURES):
        raise InputError(f"the Delta table {url} uses {', '.join(others)}; give an export of it as plain Parquet")
    partitions = table.metadata().partition_columns
    schema = pa.schema([field for field in pa.schema(table.schema().to_arrow()) if field.name not in partitions])
    stored_as = _stored_names(json.loads(table.schema().to_json()))
    deleted = _deleted_rows(table) if "deletionVectors" in features else {}
    actions = pa.table(table.get_add_actions(flatten=True))
    if not actions.num_rows:
        return []
    values = {name: actions[_PARTITION + name].cast(pa.string()).to_pylist() for name in partitions}
    written = zip(actions["modification_time"].cast(pa.int64()).to_pylist(), actions["path"].to_pylist(), strict=True)
    files = []
    for i, (_, path) in sorted(enumerate(written), key=lambda numbered: numbered[1]):
        keys = {name: values[name][i] or "" for name in partitions}
        key = unquote(path)
        files.append(DeltaFile(key, keys, deleted.get(key.rpartition("/")[2], b""), schema, stored_as))
    return files


def _stored_names(kind: Any) -> dict[str, Any]:
    fields = kind.get("fields", ()) if isinstance(kind, dict) else ()
    return {f["name"]: (f["metadata"].get(_PHYSICAL, f["name"]), _stored_names(f["type"])) for f in fields}


def _deleted_rows(table: Any) -> dict[str, bytes]:
    """By the name of the file, which holds a UUID."""
    found = {}
    for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
        for path, kept in zip(batch["filepath"].to_pylist(), batch["selection_vector"], strict=True):
            gone = np.flatnonzero(~kept.values.to_numpy(zero_copy_only=False))
            found[unquote(path).rpartition("/")[2]] = gone.astype(np.int64).tobytes()
    return found


def _storage_options() -> dict[str, str]:
    """The defaults that every other S3 location has."""
    options = {"aws_region": os.getenv("AWS_REGION") or os.getenv("AWS_DEFAULT_REGION") or "us-east-1"}
    if endpoint := next(filter(None, map(os.getenv, ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"))), ""):
        options |= {"aws_endpoint_url": endpoint, "allow_http": str(endpoint.startswith("http://")).lower()}
    return options
