"""Search quality on real embeddings, before and after the watcher refits by itself."""

import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import monitor
from bench.detection_cases import DATA
from bench.speed.report import print_table
from bench.speed.rows import COMPONENTS, VECTOR
from monitor.pca.recall import nearest, recall_at_10
from tests.support.daemon import Project

QUERIES = 1000


def run(folder: Path, only: str) -> None:
    if not (DATA / "embeddings").is_dir():
        print(f"\nRecall is not measured: there are no embeddings in {DATA}.")
        return
    old, new = (pq.read_table(DATA / "embeddings" / f"{name}.parquet") for name in ("banking", "travel_dining"))
    (folder / "corpus").mkdir()
    for name, table in ("old", old), ("new", new):
        pq.write_table(table[: len(table) - QUERIES], folder / "corpus" / f"{name}.parquet")
    pq.write_table(old[:6000], folder / "train.parquet")
    project = Project(
        folder,
        source={"file": "rows.jsonl"},
        window={"rows": 250, "seconds": 0},
        refit={"min_rows": 2000, "promote_after": 0},
        reproject=[{"name": "corpus", "kind": "parquet", "input": "corpus", "output": "out"}],
    )
    project.run("fit", "train.parquet", "--components", COMPONENTS)
    models = [monitor.load(project.store)]
    with project.watcher() as watcher:
        watcher.ready()
        project.append(json.dumps(row).encode() for row in old[6000:7000].to_pylist() + new[:3000].to_pylist())
        watcher.until(lambda status: status["version"] == "v2")
    models.append(monitor.load(project.store))

    vectors = [np.stack(table[VECTOR].to_numpy()) for table in (old, new)]
    corpus, rows = np.vstack([part[:-QUERIES] for part in vectors]), []
    for name, part in zip(("Old topic", "New topic"), vectors, strict=True):
        queries = part[-QUERIES:]
        before, after = (
            recall_at_10(nearest(queries, corpus), m.transform(queries), m.transform(corpus)) for m in models
        )
        rows.append([name, f"{before:.3f}", f"{after:.3f}"])
    print_table("Recall@10 at 128 components", ["Queries", "Before the refit", "After"], rows)
