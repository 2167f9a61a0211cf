"""Peak memory of the watcher and the worker, for the resource figures: python -m tests.deploy.measure WIDTH

The store is on S3. The watcher drains a backlog from Kafka; then the worker refits on the default 200,000 rows and
re-projects as many stored ones. Up to 64 values are named features, and more are one vector.
"""

import json
import os
import re
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tests.services.kafka import Broker
from tests.services.s3 import S3Server
from tests.support.daemon import Project

ROWS, COPIES = 20_000, 10


def table(width):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(ROWS, width // 4)) @ rng.normal(size=(width // 4, width)) + rng.normal(size=(ROWS, width))
    rows = rows.round(2)
    if width <= 64:
        return pa.table({f"f{i}": column for i, column in enumerate(rows.T)})
    return pa.table({"vector": pa.FixedSizeListArray.from_arrays(rows.ravel(), width)})


def peak_mib(service):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{service.process.pid}/status").read_text())[1]) // 1024


def measure(width, folder, kafka, store):
    rows, topic = table(width), kafka.topic(partitions=3)
    (folder / "corpus").mkdir()
    for copy in range(COPIES):
        pq.write_table(rows.append_column("id", [np.arange(ROWS) + copy * ROWS]), folder / f"corpus/{copy}.parquet")
    project = Project(
        folder,
        store=store,
        source={"kafka": {"bootstrap_servers": [kafka.address], "topic": topic, "start": "earliest"}},
        refit={"runner": "worker", "mode": "manual"},
        reproject=[{"name": "corpus", "kind": "parquet", "input": "corpus", "output": "projected"}],
    )
    project.run("fit", "corpus/0.parquet")
    kafka.send(topic, [json.dumps(row, separators=(",", ":")).encode() for row in rows.to_pylist()] * COPIES)
    with project.watcher() as watcher, project.worker() as worker:
        watcher.until(lambda status: status["counts"]["scored"] >= ROWS * COPIES, 300)
        idle = peak_mib(worker)
        project.run("refit", "--reason", "measuring", "--wait", timeout=600)
        watcher.until(lambda status: status["version"] == "v2")
        print(f"width {width}: watcher {peak_mib(watcher)} MiB; worker {idle} MiB idle, {peak_mib(worker)} in a refit")


if __name__ == "__main__":
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        s3 = S3Server(scratch / "s3")
        s3.start()
        stack.callback(s3.stop)
        os.environ.update(s3.env, OPENBLAS_NUM_THREADS="2", OMP_NUM_THREADS="2")
        measure(int(sys.argv[1]), scratch, stack.enter_context(Broker(scratch / "kafka")), s3.bucket())
