"""The peak memory of each process through a drift: the figures that the limits in deploy/ rest on."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench.speed.backlog import ROWS_A_SECOND, rows_read, until_read
from bench.speed.report import print_table
from bench.speed.rows import VECTOR, WIDEST_OBJECT
from bench.speed.stopwatch import memory
from bench.speed.timing import time_driftmon
from monitor.config.root import Config
from monitor.refit.settings import LoopSettings
from monitor.store.store import Store
from tests.services.kafka import Broker
from tests.services.s3 import S3Server
from tests.support.daemon import Project

WIDTHS = (64, 1024, 4096)
DEFAULTS = LoopSettings(Config().refit, Config().window, Config().detect)
SECONDS = 1200
MIB = 2**20 / 1e6


def run(folder: Path, only: str) -> None:
    with ExitStack() as stack:
        s3 = S3Server(folder / "s3")
        s3.start()
        stack.callback(s3.stop)
        stack.callback(os.environ.update, dict(os.environ))
        stack.callback(os.environ.clear)
        os.environ.update(s3.env)
        broker = stack.enter_context(Broker(folder / "kafka"))
        print_table(
            "Peak memory through a drift, MiB",
            ["Values in a row", "Rows", "`fit`", "Worker: refit and re-projection", "Watcher: two changes of pin"],
            (_measure(width, folder / str(width), broker, s3.bucket()) for width in WIDTHS if only in str(width)),
        )


def _measure(width: int, folder: Path, broker: Broker, store: str) -> list[str]:
    count, topic = DEFAULTS.most_rows(width), broker.topic(3)
    project = Project(
        folder,
        store=store,
        source={"kafka": {"bootstrap_servers": broker.address, "topic": topic, "start": "earliest"}},
        refit={"runner": "worker", "promote_after": 0, "recall_tolerance": 1},
        reproject=[{"name": "corpus", "kind": "parquet", "input": "corpus.parquet", "output": "projected"}],
    )
    old, new = (_table(count, width, drifted) for drifted in (False, True))
    pq.write_table(old.append_column("id", [np.arange(count)]), folder / "corpus.parquet", use_dictionary=False)
    fit = time_driftmon(folder, "fit", "corpus.parquet", "--exclude", "id", rounds=0).peak
    times = time.time() - np.arange(count, 0, -1) / ROWS_A_SECOND
    broker.send(topic, _messages(new), times=times.tolist())
    with project.watcher() as watcher, project.worker() as worker:
        watcher.until(lambda status: status["version"] == "v2", SECONDS)
        refit, backlog = memory(worker.process.pid), list(_messages(new[:2000]))
        # A third model arrives while the watcher is busy scoring with the pin and the anchor.
        third = Store(store).add_version(Store(store).model("v2"))
        project.run("promote", third, "--reason", "a third model", "--no-wait")
        deadline = time.monotonic() + SECONDS
        while (status := watcher.status())["version"] != third:
            if time.monotonic() > deadline:
                raise TimeoutError(f"{third} was not pinned: {worker.log[-2000:]}")
            broker.send(topic, backlog)
            until_read(watcher, rows_read(status) + len(backlog) // 2)
        peaks = fit, refit, memory(watcher.process.pid)
    broker.admin.delete_topics([topic])[topic].result(60)
    return [f"{width:,}", f"{count:,}", *(f"{peak / MIB:,.0f}" for peak in peaks)]


def _table(count: int, width: int, drifted: bool) -> pa.Table:
    """Rows with a power-law spectrum. The drift moves their variance to other columns."""
    spreads = np.arange(1, width + 1, dtype=np.float32) ** -0.3
    values = np.random.default_rng(int(drifted)).standard_normal((count, width), np.float32)
    values *= np.roll(spreads, width // 2) if drifted else spreads
    if width > WIDEST_OBJECT:
        return pa.table({VECTOR: pa.FixedSizeListArray.from_arrays(values.ravel(), width)})
    values += values[:, :8] @ np.random.default_rng(int(drifted)).standard_normal((8, width), np.float32)
    return pa.table({f"feature_{i}": column for i, column in enumerate(values.T)})


def _messages(table: pa.Table) -> Iterator[bytes]:
    for batch in table.to_batches(1000):
        if VECTOR in table.column_names:
            vectors = batch[VECTOR].flatten().to_numpy().reshape(len(batch), -1).astype(float).round(6)
            yield from (msgspec.json.encode({VECTOR: vector}) for vector in vectors.tolist())
        else:
            yield from map(msgspec.json.encode, batch.to_pylist())
