"""Raw vectors in a Parquet file or a tree of them."""

from collections import Counter
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from monitor.config.targets import ParquetConfig
from monitor.errors import InputError
from monitor.formats.tables.arrow import arrow_rows, find_columns, leaf_arrays
from monitor.formats.tables.files import is_parquet_part
from monitor.schema.features import Features, Matrix
from monitor.storage.base import ObjectInfo, Objects
from monitor.storage.open import open_objects
from monitor.targets.parquet.output import key_digest
from monitor.targets.parquet.shard import Changed, KeyedRows, Shard
from monitor.targets.paths import real
from monitor.targets.project import drawn, usable

_SHARD_ROWS = 131_072  # or one row group, if that is larger
_BATCH_VALUES = 384 << 10  # small enough to stay in the cache from decoding to projecting
_DISK_BUFFER, _S3_BUFFER = 256 << 10, 8 << 20  # bytes, shared by the columns
_SAMPLED_SHARDS = 32


@dataclass(frozen=True)
class ParquetShard:
    config: ParquetConfig
    file: ObjectInfo
    groups: range
    size: int
    exact = True

    @property
    def id(self) -> str:
        return key_digest(self.config.id, self.config.vector, self.source, self.file.tag)

    @property
    def source(self) -> str:
        return f"{self.file.key or PurePosixPath(self.config.input).name} from row group {self.groups.start}"

    @property
    def folder(self) -> str:
        return f"/{self.file.key}".rpartition("/")[0]

    def batches(self, features: Features) -> Generator[KeyedRows, None, None]:
        stored = _stored(self.config, features)
        count = min(_BATCH_VALUES // stored.width, 16_384)
        objects = open_objects(self.config.input)
        buffer = _DISK_BUFFER if self.config.input.is_local else _S3_BUFFER
        with _opened(objects, self.file, max(buffer // (1 + len(stored.columns)), 16 << 10)) as file:
            columns = _columns(file, self.config, stored, objects.url(self.file.key))
            for group in self.groups:
                for batch in file.iter_batches(count, [group], columns, use_threads=False):
                    yield KeyedRows(_keys(leaf_arrays(batch)[columns[0]], self.config.id), arrow_rows(batch, stored))


class ParquetInput:
    def __init__(self, config: ParquetConfig) -> None:
        self._config = config
        self._objects = open_objects(config.input)

    def describe(self, features: Features | None) -> str:
        files = self._files()
        rows = sum(shard.size for shard in self._shards(files, features))
        return f"{rows:,} rows in {len(files):,} Parquet file{'s' * (len(files) > 1)} at {self._config.input}"

    def snapshot(self) -> dict[str, Any]:
        return self._snapshot(self._files())

    def plan(self, features: Features, earlier: list[str]) -> tuple[dict[str, Any], list[Shard]]:
        files = self._files()
        return self._snapshot(files), [*self._shards(files, features)]

    def sample(self, features: Features, count: int) -> Matrix | None:
        random = np.random.default_rng(0)
        picked = []
        for shard, share in _spread(self._shards(self._files(), features)):
            wanted = random.choice(shard.size, min(shard.size, int(np.ceil(count * share))), replace=False)
            for _, rows in shard.batches(features):
                chosen = wanted[(wanted >= 0) & (wanted < len(rows))]
                picked.append(usable(features, rows.take(chosen)))
                wanted -= len(rows)
        return drawn(picked, count)

    def _snapshot(self, files: list[ObjectInfo]) -> dict[str, Any]:
        return {"files": len(files), "digest": key_digest(self._config.id, self._config.vector, files)}

    def _files(self) -> list[ObjectInfo]:
        if single := self._objects.info(""):
            return [single]
        listed = self._objects.list()
        if any(
            info.key.startswith(("_delta_log/", ".hoodie/")) or info.key.endswith(".metadata.json") for info in listed
        ):
            raise InputError(
                f"{self._config.input} is a Delta, Hudi or Iceberg table, whose files include rows that were deleted; "
                "give an export of it as plain Parquet"
            )
        files = [info for info in listed if is_parquet_part(self._objects, info)]
        if not files:  # more likely a mistyped path or an unmounted volume than a wish to empty the index
            raise InputError(f"target {self._config.name!r}: there is no Parquet file at {self._config.input}")
        output = real(self._config.output)
        if linked := next((info for info in files if real(self._objects.url(info.key)).is_relative_to(output)), None):
            raise InputError(f"{self._objects.url(linked.key)} is linked into the output {self._config.output}")
        return files

    def _shards(self, files: list[ObjectInfo], features: Features | None) -> list[ParquetShard]:
        stored = _stored(self._config, features) if features else Features()
        with ThreadPoolExecutor(1 if self._config.input.is_local else 8) as pool:
            return [shard for shards in pool.map(lambda info: self._cut(info, stored), files) for shard in shards]

    def _cut(self, info: ObjectInfo, stored: Features) -> list[ParquetShard]:
        with _opened(self._objects, info) as file:
            sizes = [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)]
            if any(sizes):
                _columns(file, self._config, stored, self._objects.url(info.key))
        shards, start, rows = [], 0, 0
        for stop, size in enumerate(sizes, 1):
            rows += size
            if rows >= _SHARD_ROWS or (rows and stop == len(sizes)):
                shards.append(ParquetShard(self._config, info, range(start, stop), rows))
                start, rows = stop, 0
        return shards


def _stored(config: ParquetConfig, features: Features) -> Features:
    """The model's features under the names that the files give them. Categories take no part in a projection."""
    if not config.vector:
        return features.projected
    if features.numbers or len(features.vectors) > 1:
        raise InputError(f"target {config.name!r} sets `vector`, but the model reads several columns, by their names")
    return Features(vectors=((config.vector, features.width),))


def _columns(file: pq.ParquetFile, config: ParquetConfig, stored: Features, url: str) -> list[str]:
    """The columns to read, as this file spells them, with the id first."""
    schema = file.schema_arrow
    present = leaf_arrays(pa.record_batch([pa.nulls(0, field.type) for field in schema], schema.names))
    [id_column] = find_columns(present, [config.id], f"for the `id` of target {config.name!r}, {url}")
    return list(dict.fromkeys([id_column, *find_columns(present, stored.columns, url)]))


def _keys(ids: pa.Array, name: str) -> pa.RecordBatch:
    if pa.types.is_dictionary(ids.type):  # or each batch would carry the whole dictionary
        ids = ids.dictionary_decode()
    elif pa.types.is_string_view(ids.type):  # which Arrow cannot filter
        ids = ids.cast(pa.string())
    return pa.record_batch([ids], [name])


def _spread(shards: list[ParquetShard]) -> list[tuple[ParquetShard, float]]:
    """A bounded number of shards from all over the input, each with the share of the rows that it stands for."""
    ends = np.cumsum([shard.size for shard in shards])
    if len(shards) <= _SAMPLED_SHARDS:
        return [(shard, shard.size / ends[-1]) for shard in shards]
    marks = (np.arange(_SAMPLED_SHARDS) + 0.5) / _SAMPLED_SHARDS * ends[-1]
    return [(shards[i], hits / _SAMPLED_SHARDS) for i, hits in Counter(np.searchsorted(ends, marks).tolist()).items()]


@contextmanager
def _opened(objects: Objects, info: ObjectInfo, buffer_bytes: int = 0) -> Iterator[pq.ParquetFile]:
    """The file as it was listed, read a page at a time however large its row groups are."""
    url = objects.url(info.key)

    def check_unchanged() -> None:
        if objects.info(info.key) != info:
            raise Changed(f"{url} changed while it was being read") from None

    try:
        # Arrow reads a local file itself without a copy into Python, or its lock.
        with objects.open(info.key) if "://" in url else pa.OSFile(url) as source:
            check_unchanged()
            yield pq.ParquetFile(source, buffer_size=buffer_bytes, pre_buffer=False, page_checksum_verification=True)
    except (pa.ArrowException, OSError) as error:
        check_unchanged()
        raise InputError(f"{url} is not a whole, readable Parquet file: {error}") from None
    check_unchanged()
