"""A target whose generations are lists of Parquet files, made shard by shard from any Input."""

import logging
import random
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from monitor.config.targets import Metric
from monitor.errors import Corrupt
from monitor.formats.tables.arrow import to_column
from monitor.model.model import Model
from monitor.schema.features import Features, Matrix
from monitor.store.generation import Generation
from monitor.targets.base import Fence, Target
from monitor.targets.parquet.output import Output, named_job
from monitor.targets.parquet.pool import Meter, local_threads, run_on_dask, run_on_threads
from monitor.targets.parquet.samples import last_rows, quick_sample
from monitor.targets.parquet.shard import (
    WORK_FOLDER,
    Input,
    Receipt,
    Shard,
    Task,
    project_batch,
    retrying_changes,
)
from monitor.targets.project import REJECTION_RULES, SHOWN_IDS, check_counts, check_sample, nothing_projected

log = logging.getLogger(__name__)

_SAMPLED_SHARDS = 4
_SAMPLED_ROWS = 256


class Manifest(msgspec.Struct, frozen=True):
    receipts: dict[str, Receipt] = msgspec.field(name="receipts", default_factory=dict)  # by shard id
    tags: dict[str, str] = msgspec.field(name="tags", default_factory=dict)  # of each file, when last known sound
    rules: int = msgspec.field(name="rules", default=1)  # by which rows were rejected


@dataclass(frozen=True)
class FileTarget(Target):
    name: str
    input: Input
    location: str
    threads: int | None = None
    scheduler: str | None = None
    metric: Metric = "l2"

    def check(self, features: Features | None, store_id: str | None) -> str:
        Output(self.location, self.name, store_id or "", 0).is_claimed()
        return f"{self.input.describe(features)}, projected to {self.location}"

    def sample(self, features: Features, count: int) -> Matrix | None:
        return self.input.sample(features, count)

    def quick_sample(self, features: Features, count: int) -> Matrix | None:
        return quick_sample(self.input, features, count)

    def recent(self, features: Features, generation: Generation, count: int) -> Matrix | None:
        """By the job that projected them, and within one job in the order of their names."""
        receipts = _manifest(Output(self.location, self.name, "", 0), generation).receipts
        jobs = {name: max(map(named_job, receipt.files), default=0) for name, receipt in receipts.items()}
        shards = self.input.plan(features, [receipt.source for receipt in receipts.values()])[1]
        return last_rows(sorted(shards, key=lambda shard: jobs.get(shard.id, np.inf)), features, count)

    def behind(self, generation: Generation) -> bool:
        if self.input.snapshot() != generation.snapshot.get("input"):
            return True
        output = Output(self.location, self.name, "", 0)
        manifest = _manifest(output, generation)
        return not (
            manifest.rules == REJECTION_RULES
            and manifest.tags.items() <= output.tags(generation.version).items()
            and set(map(output.objects.url, manifest.tags)) == set(generation.places)
        )

    def sync(self, model: Model, previous: Generation | None, fence: Fence) -> Generation:
        return retrying_changes(lambda: self._sync(model, previous, fence))

    def sweep(self, keep: Sequence[Generation], fence: Fence) -> None:
        output = self._output(fence)
        if output.is_claimed():
            manifests = [kept.snapshot.get("manifest", "") for kept in keep]
            output.sweep([*manifests, *(url for kept in keep for url in kept.places)], fence.check)

    def _output(self, fence: Fence) -> Output:
        fence.check()
        return Output(self.location, self.name, fence.store_id, fence.job)

    def _sync(self, model: Model, previous: Generation | None, fence: Fence) -> Generation:
        version, output = str(model.version), self._output(fence)
        earlier = _manifest(output, previous)
        snapshot, shards = self.input.plan(model.features, [receipt.source for receipt in earlier.receipts.values()])
        output.claim()
        receipts, tasks = _Stock(output, version, earlier, fence).divide(shards)
        total = sum(shard.size for shard in shards)
        meter = Meter(fence, total - sum(task.shard.size for task in tasks), total)
        meter.report()
        if tasks and self.scheduler:
            receipts |= run_on_dask(tasks, model, meter, self.scheduler)
        elif tasks:
            receipts |= run_on_threads(tasks, model, meter, self.threads)
        manifest = _accounted(output, version, shards, receipts)
        sampled = _sampled(shards, receipts, earlier, fence)
        with local_threads(self.threads) as pool:
            list(pool.map(lambda shard: _recompute(output, model, shard, receipts[shard.id]), sampled))
        fence.progress(total, total)
        fence.check()
        if previous and manifest == earlier and manifest.receipts:
            key = previous.snapshot["manifest"]
        else:
            key = output.write(f"{version}/{WORK_FOLDER}", "", msgspec.json.encode(manifest), "json")
        return _generation(output, model, manifest, {"input": snapshot, "manifest": key})


class _Stock:
    """The finished shards that a sync can build on: the previous generation's, and its own job's."""

    def __init__(self, output: Output, version: str, earlier: Manifest, fence: Fence) -> None:
        self._output, self._version, self._earlier, self._fence = output, version, earlier, fence
        self._tags = output.tags(version)

    def divide(self, shards: list[Shard]) -> tuple[dict[str, Receipt], list[Task]]:
        by_source = {receipt.source: receipt for receipt in self._earlier.receipts.values()}
        finished, tasks = {}, []
        for shard in shards:
            self._fence.check()
            old = by_source.get(shard.source)
            task = Task(shard, self._output, self._version, self._sound_files(old) if old else ())
            # An inexact shard's rows may have expired, so it is not made again for the sake of newer rules.
            unchanged = shard.id in self._earlier.receipts and (
                self._earlier.rules == REJECTION_RULES or not shard.exact
            )
            if old and unchanged and len(task.reusable) == len(old.files):
                finished[shard.id] = old
            elif (own := self._own_receipt(task)) and len(self._sound_files(own)) == len(own.files):
                finished[shard.id] = own
            else:
                tasks.append(task)
        return finished, tasks

    def _own_receipt(self, task: Task) -> Receipt | None:
        if task.receipt_key in self._tags:
            with suppress(msgspec.DecodeError):
                return msgspec.json.decode(self._output.objects.get(task.receipt_key), type=Receipt)
        return None

    def _sound_files(self, receipt: Receipt) -> tuple[str, ...]:
        return tuple(key for key in receipt.files if self._is_sound(key, receipt.source))

    def _is_sound(self, key: str, source: str) -> bool:
        try:
            if key not in self._tags or self._tags[key] != self._earlier.tags.get(key):
                self._output.read(key, source)
        except Corrupt as error:
            log.warning("%s; making it again", error)
            return False
        return True


def _manifest(output: Output, generation: Generation | None) -> Manifest:
    if generation and "manifest" in generation.snapshot:
        try:
            return msgspec.json.decode(output.read(generation.snapshot["manifest"], ""), type=Manifest)
        except Corrupt as error:
            log.warning("%s; the generation will be built afresh", error)
    return Manifest()


def _accounted(output: Output, version: str, shards: list[Shard], receipts: dict[str, Receipt]) -> Manifest:
    for shard in shards:
        receipt = receipts[shard.id]
        check_counts(shard.size if shard.exact else None, receipt.rows, receipt.rejected, shard.source)
    tags = output.tags(version)
    files = [key for shard in shards for key in receipts[shard.id].files]
    if lost := next((key for key in files if key not in tags), None):
        raise Corrupt(f"verification failed: {output.objects.url(lost)} is missing; do all workers share that folder?")
    return Manifest(
        {shard.id: receipts[shard.id] for shard in shards}, {key: tags[key] for key in files}, REJECTION_RULES
    )


def _sampled(shards: list[Shard], receipts: dict[str, Receipt], earlier: Manifest, fence: Fence) -> list[Shard]:
    """New shards before those that an earlier sync has verified."""
    filled = [shard for shard in shards if receipts[shard.id].parts]
    random.Random(fence.epoch).shuffle(filled)
    return sorted(filled, key=lambda shard: shard.id in earlier.receipts)[:_SAMPLED_SHARDS]


def _recompute(output: Output, model: Model, shard: Shard, receipt: Receipt) -> None:
    """Read a shard's first rows again, and compare them with what its first file really holds."""
    with closing(shard.batches(model.features, _SAMPLED_ROWS)) as batches:
        batch = next(batches, None)
    if batch is None or not (kept := project_batch(model, batch).kept.nonzero()[0][:_SAMPLED_ROWS].tolist()):
        return
    where = output.objects.url(receipt.parts[0])
    file = pq.ParquetFile(pa.BufferReader(output.read(receipt.parts[0], receipt.source)))
    stored = next(file.iter_batches(len(kept), use_threads=False))
    ids = batch.keys[0].to_pylist()
    if stored[0].to_pylist() == [ids[i] for i in kept]:
        check_sample(model, batch.rows.values[kept], np.asarray(to_column(stored["projection"])), where)
    elif shard.exact:
        raise Corrupt(f"verification failed: {where} does not hold the ids of {shard.source}")


def _generation(output: Output, model: Model, manifest: Manifest, snapshot: dict[str, object]) -> Generation:
    receipts = manifest.receipts.values()
    rows, rejected = sum(r.rows for r in receipts), sum(r.rejected for r in receipts)
    first = [pair for receipt in receipts for pair in receipt.first_rejected][:SHOWN_IDS]
    if rejected and not rows:
        raise nothing_projected(output.target, rejected, first[0][1], model)
    return Generation(
        version=str(model.version),
        location=[output.objects.url(part) for receipt in receipts for part in receipt.parts],
        rows=rows,
        rejected=rejected,
        rejected_ids=tuple(name for name, _ in first),
        rejected_location=[output.objects.url(part) for receipt in receipts for part in receipt.rejects] or None,
        snapshot=snapshot,
    )
