"""A shard is the unit of work and of resumption. `run_shard` is the same on a thread and on a Dask worker."""

import io
import logging
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from monitor.errors import Unavailable
from monitor.model.model import Model
from monitor.schema.features import Features, Matrix
from monitor.schema.rows import Rows
from monitor.store.generation import Generation
from monitor.targets.parquet.output import Output
from monitor.targets.project import SHOWN_IDS, Projected, project

log = logging.getLogger(__name__)

WORK_FOLDER = "_work"
_ATTEMPTS = 3
_PART_BYTES = 16 << 20


class Changed(Unavailable):
    """The input changed under a shard, so the snapshot has to be taken again."""


def retrying_changes(sync: Callable[[], Generation]) -> Generation:
    for _ in range(_ATTEMPTS - 1):
        try:
            return sync()
        except Changed as change:
            log.info("%s; taking a new snapshot", change)
    return sync()


class KeyedRows(NamedTuple):
    keys: pa.RecordBatch  # the columns that the output keeps, with the id first
    rows: Rows


class Shard(Protocol):
    @property
    def id(self) -> str:
        """A digest that changes with anything that would change the result."""

    @property
    def source(self) -> str:
        """Names its place in the input, whatever that holds."""

    @property
    def folder(self) -> str:
        """Where its files go in a generation; "" or "/a/b"."""

    @property
    def size(self) -> int: ...

    @property
    def exact(self) -> bool:
        """Whether it has exactly `size` rows, and the same ones at each reading."""

    def batches(self, features: Features, first_rows: int = 0) -> Generator[KeyedRows, None, None]:
        """A caller that may stop after `first_rows` says so, to spare work on the rest."""


class Input(Protocol):
    """Raw vectors that can be cut into shards."""

    def describe(self, features: Features | None) -> str: ...

    def sample(self, features: Features, count: int) -> Matrix | None: ...

    def snapshot(self) -> dict[str, Any]:
        """Small, and different whenever the rows are."""

    def plan(self, features: Features, earlier: list[str]) -> tuple[dict[str, Any], list[Shard]]:
        """A snapshot and its shards. `earlier` has the sources of the previous generation's shards."""


class Receipt(msgspec.Struct, frozen=True):
    """Written last, so it proves that a shard is finished."""

    source: str = msgspec.field(name="source")
    parts: list[str] = msgspec.field(name="parts")
    rejects: list[str] = msgspec.field(name="rejects")
    rows: int = msgspec.field(name="rows")
    rejected: int = msgspec.field(name="rejected")
    first_rejected: list[tuple[str, str]] = msgspec.field(name="first_rejected")  # id, reason

    @property
    def files(self) -> list[str]:
        return self.parts + self.rejects


@dataclass(frozen=True)
class Task:
    shard: Shard
    output: Output
    version: str
    reusable: tuple[str, ...] = ()  # sound files that the previous generation made from the same source

    @property
    def receipt_key(self) -> str:
        return self.output.key(f"{self.version}/{WORK_FOLDER}", self.shard.id, "json")


def run_shard(task: Task, model: Model, tick: Callable[[int], None] | None = None) -> Receipt:
    """`tick` is told of each batch's rows, and may raise to stop the work.

    Reading, projecting and writing each have a thread, so that even one shard keeps several cores busy.
    """
    with read_ahead(task.shard, model.features) as batches, ThreadPoolExecutor(1) as writer:
        parts, rejects = _Files(task, task.version + task.shard.folder, writer), Rejects(task, writer)
        for batch in batches:
            done = project_batch(model, batch)
            parts.add(_projections(batch.keys, done))
            rejects.note(batch.keys, done)
            if tick:
                tick(len(batch.rows))
        receipt = Receipt(task.shard.source, parts.close(), rejects.close(), parts.rows, rejects.rows, rejects.first)
    task.output.create(task.receipt_key, msgspec.json.encode(receipt))
    return receipt


@contextmanager
def read_ahead(shard: Shard, features: Features) -> Iterator[Iterator[KeyedRows]]:
    """Its batches, each read by another thread while the caller works on the one before."""

    def in_turn() -> Iterator[KeyedRows]:
        coming = reader.submit(next, batches, None)
        while batch := coming.result():
            coming = reader.submit(next, batches, None)
            yield batch

    with closing(shard.batches(features)) as batches, ThreadPoolExecutor(1) as reader:
        yield in_turn()


def project_batch(model: Model, batch: KeyedRows) -> Projected:
    ids = batch.keys[0]
    no_id = ids.is_null().to_numpy(zero_copy_only=False) if ids.null_count else np.zeros(len(ids), dtype=bool)
    return project(model, batch.rows, no_id)


def _projections(keys: pa.RecordBatch, done: Projected) -> pa.RecordBatch:
    kind = pa.list_(pa.field("element", pa.float32(), nullable=False), done.projections.shape[1])
    values = pa.Array.from_buffers(pa.float32(), done.projections.size, [None, pa.py_buffer(done.projections.ravel())])
    kept = keys.filter(done.kept) if done.reasons else keys
    return kept.append_column(pa.field("projection", kind, False), pa.FixedSizeListArray.from_arrays(values, type=kind))


def _rejections(keys: pa.RecordBatch, done: Projected) -> pa.RecordBatch:
    return keys.filter(~done.kept).append_column("reason", pa.array([done.reasons[i] for i in sorted(done.reasons)]))


def _name(shard: Shard, value: pa.Scalar) -> str:
    return str(value.as_py())[:200] if value.is_valid else f"(none, in {shard.source})"


class _Files:
    """Gathers batches into Parquet files of a bounded size, and has `writer` write one while it gathers the next."""

    def __init__(self, task: Task, folder: str, writer: Executor) -> None:
        self._task, self._folder, self._writer = task, folder, writer
        self._waiting: list[pa.RecordBatch] = []
        self._bytes = 0
        self._keys: list[Future[str]] = []
        self.rows = 0

    def add(self, batch: pa.RecordBatch) -> None:
        if batch.num_rows:
            self._waiting.append(batch)
            self._bytes += batch.nbytes
        if self._bytes >= _PART_BYTES:
            self._flush()

    def close(self) -> list[str]:
        if self._waiting:
            self._flush()
        return [key.result() for key in self._keys]

    def _flush(self) -> None:
        if self._keys:
            self._keys[-1].result()
        table = pa.Table.from_batches(self._waiting)
        # Its number goes into the file, so that two stretches of equal rows get two names.
        table = table.replace_schema_metadata({"model_version": self._task.version, "part": str(len(self._keys))})
        self._keys.append(self._writer.submit(self._write, table))
        self.rows += table.num_rows
        self._waiting, self._bytes = [], 0

    def _write(self, table: pa.Table) -> str:
        task, sink = self._task, io.BytesIO()
        # Projections do not compress, and trying costs more than computing them.
        pq.write_table(table, sink, compression="none", use_dictionary=False, write_statistics=table.column_names[:-1])
        return task.output.write(self._folder, task.shard.source, sink.getvalue(), "parquet", task.reusable)


class Rejects(_Files):
    """A shard's rows that could not be projected."""

    def __init__(self, task: Task, writer: Executor) -> None:
        super().__init__(task, f"{task.version}/_rejected", writer)
        self.first: list[tuple[str, str]] = []  # id, reason

    def note(self, keys: pa.RecordBatch, done: Projected) -> None:
        if done.reasons:
            self.add(_rejections(keys, done))
            shown = sorted(done.reasons)[: SHOWN_IDS - len(self.first)]
            self.first += [(_name(self._task.shard, keys[0][i]), done.reasons[i]) for i in shown]
