"""Raw vectors in a Parquet file, a tree of them or a Delta table."""

import re
from collections import Counter
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate, pairwise, starmap
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from monitor.config.targets import ParquetConfig
from monitor.errors import InputError
from monitor.formats.tables.arrow import arrow_rows, find_columns, leaf_arrays
from monitor.formats.tables.bands import Limits
from monitor.formats.tables.parquet import no_rows, part_batches
from monitor.formats.tables.parts import Part, find_parts, is_parquet
from monitor.schema.features import Features, Matrix
from monitor.schema.names import Names
from monitor.storage.base import ObjectInfo, Objects
from monitor.storage.open import open_objects
from monitor.targets.parquet.output import key_digest
from monitor.targets.parquet.shard import Changed, KeyedRows, Shard
from monitor.targets.paths import real
from monitor.targets.project import drawn, usable

_SHARD_ROWS = 131_072  # or one row group, if that is larger
_BATCH_VALUES = 768 << 10  # small enough to stay in the cache from decoding to projecting
_PAGE_MEMORY = 48 << 20  # for each shard that is being read
_DISK_BUFFER, _S3_BUFFER = 256 << 10, 8 << 20  # bytes, shared by the columns
_SAMPLED_SHARDS = 32


@dataclass(frozen=True)
class ParquetShard:
    config: ParquetConfig
    part: Part
    groups: range
    size: int
    exact = True

    @property
    def id(self) -> str:
        config, delta = self.config, self.part.delta
        in_table = (delta.deleted, delta.stored_as) if delta else ()
        return key_digest(config.id, config.vector, self.source, self.part.info.tag, *config.columns, *in_table)

    @property
    def source(self) -> str:
        return f"{self.part.info.key or PurePosixPath(self.config.input).name} from row group {self.groups.start}"

    @property
    def folder(self) -> str:
        return f"/{self.part.info.key}".rpartition("/")[0]

    def batches(self, features: Features, first_rows: int = 0) -> Generator[KeyedRows, None, None]:
        stored, carried = _stored(self.config, features), Names((self.config.id, *self.config.columns))
        limits = Limits(min(_BATCH_VALUES // stored.width, 16_384), _PAGE_MEMORY, first_rows)
        objects = open_objects(self.config.input)
        buffer = _DISK_BUFFER if self.config.input.is_local else _S3_BUFFER
        with _opened(objects, self.part.info, max(buffer // (1 + len(stored.columns)), 16 << 10)) as file:
            _require_columns(file, self.part, self.config, stored, objects.url(self.part.info.key))
            for batch in part_batches(file, self.part, (*carried.names, *stored.columns), limits, self.groups):
                yield KeyedRows(_keys(batch, carried), arrow_rows(batch, stored))


class ParquetInput:
    def __init__(self, config: ParquetConfig) -> None:
        self._config = config
        self._objects = open_objects(config.input)

    def describe(self, features: Features | None) -> str:
        files = self._parts(self._listing())
        rows = sum(shard.size for shard in self._shards(files, features))
        return f"{rows:,} rows in {len(files):,} Parquet file{'s' * (len(files) > 1)} at {self._config.input}"

    def snapshot(self) -> dict[str, Any]:
        return self._snapshot(self._listing())

    def plan(self, features: Features, earlier: list[str]) -> tuple[dict[str, Any], list[Shard]]:
        listing = self._listing()  # a commit after this makes the snapshot stale, and so is caught up with
        return self._snapshot(listing), [*self._shards(self._parts(listing), features)]

    def sample(self, features: Features, count: int) -> Matrix | None:
        random = np.random.default_rng(0)
        picked = []
        for shard, share in _spread(self._shards(self._parts(self._listing()), features)):
            wanted = random.choice(shard.size, min(shard.size, int(np.ceil(count * share))), replace=False)
            for _, rows in shard.batches(features):
                chosen = wanted[(wanted >= 0) & (wanted < len(rows))]
                picked.append(usable(features, rows.take(chosen)))
                wanted -= len(rows)
        return drawn(picked, count)

    def _snapshot(self, listing: list[ObjectInfo]) -> dict[str, Any]:
        """A Delta table's rows change only with its log, which need not be read to see that it has."""
        config = self._config
        commits = [info for info in listing if re.fullmatch(r"_delta_log/\d+\.json", info.key)]
        files = commits[-1:] or [part.info for part in self._parts(listing)]
        return {"files": len(files), "digest": key_digest(config.id, config.vector, files, *config.columns)}

    def _listing(self) -> list[ObjectInfo]:
        return [single] if (single := self._objects.info("")) else self._objects.list()

    def _parts(self, listing: list[ObjectInfo]) -> list[Part]:
        if listing and not listing[0].key:
            return [Part(listing[0])]
        found = find_parts(self._objects, listing, self._config.input)
        parts = [part for part in found if part.delta or is_parquet(self._objects, part.info)]
        parts.sort(key=lambda part: part.info)
        if not parts:  # more likely a mistyped path or an unmounted volume than a wish to empty the index
            raise InputError(f"target {self._config.name!r}: there is no Parquet file at {self._config.input}")
        output, urls = real(self._config.output), (self._objects.url(part.info.key) for part in parts)
        if linked := next((url for url in urls if real(url).is_relative_to(output)), None):
            raise InputError(f"{linked} is linked into the output {self._config.output}")
        return parts

    def _shards(self, parts: list[Part], features: Features | None) -> list[ParquetShard]:
        stored = _stored(self._config, features) if features else Features()
        with ThreadPoolExecutor(1 if self._config.input.is_local else 8) as pool:
            return [shard for shards in pool.map(lambda part: self._cut(part, stored), parts) for shard in shards]

    def _cut(self, part: Part, stored: Features) -> list[ParquetShard]:
        with _opened(self._objects, part.info) as file:
            sizes = [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)]
            if any(sizes):
                _require_columns(file, part, self._config, stored, self._objects.url(part.info.key))
        if part.delta:
            spans = starmap(range, pairwise(accumulate(sizes, initial=0)))
            sizes = [len(span) - part.delta.count_deleted(span) for span in spans]
        shards, start, rows = [], 0, 0
        for stop, size in enumerate(sizes, 1):
            rows += size
            if rows >= _SHARD_ROWS or (rows and stop == len(sizes)):
                shards.append(ParquetShard(self._config, part, range(start, stop), rows))
                start, rows = stop, 0
        return shards


def _stored(config: ParquetConfig, features: Features) -> Features:
    """The model's features under the names that the files give them. Categories take no part in a projection."""
    if not config.vector:
        return features.projected
    if features.numbers or len(features.vectors) > 1:
        raise InputError(f"target {config.name!r} sets `vector`, but the model reads several columns, by their names")
    return Features(vectors=((config.vector, features.width),))


def _require_columns(file: pq.ParquetFile, part: Part, config: ParquetConfig, stored: Features, url: str) -> None:
    present = leaf_arrays(no_rows(file, part), Names((config.id, *config.columns, *stored.columns)))
    find_columns(present, [config.id], f"for the `id` of target {config.name!r}, {url}")
    find_columns(present, config.columns, f"for the `columns` of target {config.name!r}, {url}")
    find_columns(present, stored.columns, url)


def _keys(batch: pa.RecordBatch, names: Names) -> pa.RecordBatch:
    """The columns that the output carries, under their configured names."""
    arrays = leaf_arrays(batch, names)
    return pa.record_batch([_plain(arrays[key]) for key in names.spelled_in(arrays)], list(names.names))


def _plain(array: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(array.type):  # or each batch would carry the whole dictionary
        return array.dictionary_decode()
    return array.cast(pa.string()) if pa.types.is_string_view(array.type) else array  # which Arrow cannot filter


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
