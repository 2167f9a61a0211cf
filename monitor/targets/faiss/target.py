"""Projections in Faiss: from Parquet input, one immutable index file for each generation."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import field
from threadpoolctl import ThreadpoolController

from monitor.config.targets import FaissConfig, ParquetConfig
from monitor.errors import Corrupt, InputError
from monitor.model.model import Model
from monitor.schema.features import Features, Matrix
from monitor.store.generation import Generation
from monitor.targets.base import Fence, Target
from monitor.targets.faiss.index import Ids, Index, check_factory
from monitor.targets.parquet.input import ParquetInput
from monitor.targets.parquet.output import Output
from monitor.targets.parquet.pool import Meter
from monitor.targets.parquet.samples import last_rows, quick_sample
from monitor.targets.parquet.shard import KeyedRows, Rejects, Shard, Task, project_batch, read_ahead, retrying_changes
from monitor.targets.project import REJECTION_RULES, SHOWN_IDS, Projected, check_counts, nothing_projected

log = logging.getLogger(__name__)

_TRAINING_ROWS = 100_000
_SAMPLED_ROWS = 256


class _Snapshot(msgspec.Struct, frozen=True):
    input: dict[str, object] = field(name="input", default_factory=dict)
    recipe: str = field(name="recipe", default="")  # the settings that shape the index
    shards: list[str] = field(name="shards", default_factory=list)  # their ids, the oldest first
    trained_rows: int = field(name="trained_rows", default=0)  # in the input, when the index was begun
    index: str = field(name="index", default="")  # its key
    rejects: list[str] = field(name="rejects", default_factory=list)  # their keys
    tags: dict[str, str] = field(name="tags", default_factory=dict)  # of all those files


class FaissTarget(Target):
    def __init__(self, config: FaissConfig) -> None:
        self.name, self.metric = config.name, config.metric
        self._config = config
        self._recipe = f"{config.factory} {config.metric} {REJECTION_RULES}"
        self._input = ParquetInput(ParquetConfig(config.name, config.input, config.output, config.id, config.vector))

    def check(self, features: Features | None, store_id: str | None) -> str:
        Output(self._config.output, self.name, store_id or "", 0).is_claimed()
        check_factory(self._config)
        if features:
            for shard in self._input.plan(features, [])[1][:1]:
                with closing(shard.batches(features, 1)) as batches:
                    _ids(next(batches).keys[0].drop_null(), self._config)
        return f"{self._input.describe(features)}, indexed as {self._config.factory} in {self._config.output}"

    def sample(self, features: Features, count: int) -> Matrix | None:
        return self._input.sample(features, count)

    def quick_sample(self, features: Features, count: int) -> Matrix | None:
        return quick_sample(self._input, features, count)

    def recent(self, features: Features, generation: Generation, count: int) -> Matrix | None:
        return last_rows(_oldest_first(self._input.plan(features, [])[1], _snapshot(generation)), features, count)

    def behind(self, generation: Generation) -> bool:
        return self._input.snapshot() != _snapshot(generation).input or not self._is_whole(generation)

    def sync(self, model: Model, previous: Generation | None, fence: Fence) -> Generation:
        return retrying_changes(lambda: self._sync(model, previous, fence))

    def _sync(self, model: Model, previous: Generation | None, fence: Fence) -> Generation:
        output, earlier = self._output(fence), _snapshot(previous)
        listed, shards = self._input.plan(model.features, [])
        output.claim()
        shards, whole = _oldest_first(shards, earlier), previous is not None and self._is_whole(previous)
        if previous and whole and listed == earlier.input:
            return previous
        names, total = [shard.id for shard in shards], sum(shard.size for shard in shards)
        build = _Build(self._config, model, output, total)
        # Rows can be added to an index, but not taken from every kind. One that has doubled is trained afresh.
        if previous and whole and set(earlier.shards) <= set(names) and total <= 2 * earlier.trained_rows:
            build.extend(previous, earlier)
        if not build.index.is_trained:
            stored = self._input.sample(model.features, _TRAINING_ROWS)
            build.index.train(np.empty((0, model.k)) if stored is None else model.transform(stored))
        meter = Meter(fence, build.done, total)
        meter.report()
        # Between batches numpy's BLAS threads would spin, on the cores that Faiss's OpenMP threads and the reader need.
        with ThreadpoolController().select(threading_layer="pthreads").limit(limits=1):
            for shard in shards:
                if shard.id not in build.shards:
                    build.add(shard, meter)
        return build.finish(fence, _Snapshot(listed, self._recipe, names))

    def sweep(self, keep: Sequence[Generation], fence: Fence) -> None:
        output = self._output(fence)
        if output.is_claimed():
            output.sweep([name for kept in keep for name in kept.places], fence.check)

    def _output(self, fence: Fence) -> Output:
        fence.check()
        return Output(self._config.output, self.name, fence.store_id, fence.job)

    def _is_whole(self, generation: Generation) -> bool:
        output, snapshot = Output(self._config.output, self.name, "", 0), _snapshot(generation)
        return (
            snapshot.recipe == self._recipe
            and generation.location == output.objects.url(snapshot.index)
            and snapshot.tags.items() <= output.tags(generation.version).items()
        )


class _Build:
    """One generation in the making. It is all in memory until `finish`."""

    def __init__(self, config: FaissConfig, model: Model, output: Output, total: int) -> None:
        self._config, self._model, self._output, self._total = config, model, output, total
        self.index = Index.new(config, model.k)
        self.shards: set[str] = set()
        self.done = self._rejected = 0
        self._trained_rows = total
        self._rejects: list[str] = []
        self._first_rejected: list[tuple[str, str]] = []
        self._ids: list[Ids] = [np.empty(0, np.int64)]
        self._sampled: list[tuple[Ids, Matrix]] = []
        self._random = np.random.default_rng(0)

    def extend(self, previous: Generation, earlier: _Snapshot) -> None:
        try:
            self.index = Index.from_bytes(self._config, self._output.read(earlier.index, ""))
        except Corrupt as error:
            log.warning("%s; the index will be built afresh", error)
            return
        self.shards, self._trained_rows, self._ids = set(earlier.shards), earlier.trained_rows, [self.index.ids]
        self.done, self._rejected = previous.rows + previous.rejected, previous.rejected
        self._rejects, self._first_rejected = [*earlier.rejects], [(name, "") for name in previous.rejected_ids]

    def add(self, shard: Shard, meter: Meter) -> None:
        with read_ahead(shard, self._model.features) as batches, ThreadPoolExecutor(1) as writer:
            rejects = Rejects(Task(shard, self._output, str(self._model.version)), writer)
            for batch in batches:
                done = project_batch(self._model, batch)
                rejects.note(batch.keys, done)
                self._insert(batch, done)
                meter.add(len(batch.rows))
                meter.report()
            self._rejects += rejects.close()
        self._rejected += rejects.rows
        self._first_rejected += rejects.first

    def _insert(self, batch: KeyedRows, done: Projected) -> None:
        ids = _ids(batch.keys[0].filter(done.kept) if done.reasons else batch.keys[0], self._config)
        self._ids.append(ids)
        self.index.add(ids, done.projections)
        chosen = self._random.random(len(ids)) < _SAMPLED_ROWS / (self._total - self.done)
        self._sampled.append((ids[chosen], batch.rows.values[np.flatnonzero(done.kept)[chosen]]))

    def finish(self, fence: Fence, snapshot: _Snapshot) -> Generation:
        version, output, rows = str(self._model.version), self._output, sum(map(len, self._ids))
        check_counts(self._total, rows, self._rejected, self._config.input)
        if self._rejected and not rows:
            raise nothing_projected(self._config.name, self._rejected, self._first_rejected[0][1], self._model)
        fence.check()
        key = output.write(version, "", self.index.to_bytes(), "faiss")
        self._verify(key)
        tags = output.tags(version)
        tags = {name: tags.get(name, "") for name in (key, *self._rejects)}
        snapshot = msgspec.structs.replace(
            snapshot, trained_rows=self._trained_rows, index=key, rejects=self._rejects, tags=tags
        )
        return Generation(
            version=version,
            location=output.objects.url(key),
            rows=rows,
            rejected=self._rejected,
            rejected_ids=tuple(name for name, _ in self._first_rejected[:SHOWN_IDS]),
            rejected_location=list(map(output.objects.url, self._rejects)) or None,
            snapshot=msgspec.to_builtins(snapshot),
        )

    def _verify(self, key: str) -> None:
        """The file as a reader will get it, searched for projections that are recomputed in double precision."""
        del self.index  # so that memory never holds two
        stored, where = Index.from_bytes(self._config, self._output.read(key, "")), self._output.objects.url(key)
        if not np.array_equal(stored.ids, np.concatenate(self._ids)):
            raise Corrupt(f"verification failed: {where} does not hold the ids of {self._config.input}")
        if sum(len(ids) for ids, _ in self._sampled):
            ids, raw = map(np.concatenate, zip(*self._sampled, strict=True))
            stored.check_finds(ids, self._model.transform(raw.astype(np.float64)), where)


def _snapshot(generation: Generation | None) -> _Snapshot:
    """Empty if another kind of target had this name."""
    return msgspec.convert(generation.snapshot if generation and "index" in generation.snapshot else {}, _Snapshot)


def _oldest_first(shards: list[Shard], earlier: _Snapshot) -> list[Shard]:
    ranks = {name: rank for rank, name in enumerate(earlier.shards)}
    return sorted(shards, key=lambda shard: ranks.get(shard.id, len(ranks)))


def _ids(column: pa.Array, config: FaissConfig) -> Ids:
    """Faiss gives -1 for no result."""
    trouble = f"is of type {column.type}"
    if pa.types.is_integer(column.type):
        ids: Ids = column.to_numpy(zero_copy_only=False).astype(np.int64)
        if (ids >= 0).all():
            return ids
        trouble = f"holds {column[int(ids.argmin())].as_py()}"
    raise InputError(
        f"target {config.name!r}: the column {config.id!r} {trouble}, and Faiss ids are whole numbers from 0 to "
        "2^63 - 1; set `id` to such a column"
    )
