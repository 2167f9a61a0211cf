"""Peak memory on Parquet of 1,000 named columns."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench.speed.report import print_table
from bench.speed.rows import values
from bench.speed.timing import time_driftmon
from tests.support.daemon import Project

WIDTH, ROWS = 1000, 96_000
PARTS, GROUP_ROWS = 3, 16_000  # a row group of 128 MB, as Spark writes them


def run(folder: Path, only: str) -> None:
    project, rows = Project(folder), _table(ROWS, 2)
    pq.write_table(_table(5000, 1), folder / "train.parquet")
    project.run("fit", "train.parquet")
    rows = rows.append_column("id", pa.array(np.arange(ROWS)))
    layouts = {"one row group": _one_group, f"{PARTS} files, row groups of 128 MB": _parts}
    figures = (
        row for name, write in layouts.items() if only in name for row in _peaks(project, name, write(rows, folder))
    )
    print_table(
        f"Parquet of {WIDTH:,} named columns, {ROWS:,} rows", ["Command", "Layout", "Peak, MB", "Seconds"], figures
    )


def _table(count: int, seed: int) -> pa.Table:
    columns = np.ascontiguousarray(values(count, WIDTH, seed).T, np.float64)
    return pa.table({f"feature_{i}": column for i, column in enumerate(columns)})


def _one_group(rows: pa.Table, folder: Path) -> str:
    """With the defaults of pyarrow and pandas."""
    pq.write_table(rows, folder / "whole.parquet")
    return "whole.parquet"


def _parts(rows: pa.Table, folder: Path) -> str:
    """Spark drops a dictionary that saves nothing."""
    (folder / "parts").mkdir()
    for i in range(PARTS):
        part = rows.slice(i * ROWS // PARTS, ROWS // PARTS)
        pq.write_table(part, folder / "parts" / f"{i}.parquet", row_group_size=GROUP_ROWS, use_dictionary=False)
    return "parts"


def _peaks(project: Project, layout: str, table: str) -> Iterator[list[str]]:
    """With the inline runner, `sync` does its job in its own process, and starts no other."""
    project.configure(reproject=[{"name": "corpus", "kind": "parquet", "input": table, "output": "out"}])
    for command in (["score", table], ["sync", "--wait"]):
        timing = time_driftmon(project.folder, *command, rounds=0)
        yield [f"`{command[0]}`", layout, f"{timing.peak:.0f}", f"{timing.whole:.1f}"]
