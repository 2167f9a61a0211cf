"""`fit` on a table with many columns of distinct text, which it leaves out, beside the same table without them."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench.speed.files import WRITERS
from bench.speed.report import print_table
from bench.speed.rows import table
from bench.speed.timing import time_driftmon

TEXT_COLUMNS = 100
# The numeric features, the format, and the rows.
TABLES = [(16, "parquet", 100_000), (64, "parquet", 100_000), (64, "csv", 50_000), (64, "jsonl", 20_000)]
HEAD = ["Table", "File, MB", "CPU-s", "Ratio", "Peak, MB", "Ratio"]


def run(folder: Path, only: str) -> None:
    rows = (_row(folder / f"{case[0]}{case[1]}", *case) for case in TABLES if only in f"{case[0]}, {case[1]}")
    print_table(f"`fit` without and with {TEXT_COLUMNS} columns of distinct text", HEAD, rows)


def _with_text(numbers: pa.Table) -> pa.Table:
    """Identifiers and short notes, in turn."""
    for i in range(TEXT_COLUMNS):
        digits = np.random.default_rng(i).bytes(8 * len(numbers)).hex().encode()
        texts = pa.array(np.frombuffer(digits, "S16")).cast(pa.string())
        texts = pc.binary_join_element_wise("see ticket", texts, " ") if i % 2 else texts
        numbers = numbers.append_column(f"text_{i}", texts)
    return numbers


def _row(folder: Path, width: int, kind: str, rows: int) -> list[str]:
    folder.mkdir()
    numbers, path, sizes, timings = table(rows, width, 1), folder / f"train.{kind}", [], []
    for name, content in (("without", numbers), ("with", _with_text(numbers))):
        WRITERS[kind](content, path)
        sizes.append(path.stat().st_size / 1e6)
        timings.append(time_driftmon(folder, "fit", path.name, "--store", name + "{turn}", rounds=1))
    plain, text = timings
    return [
        f"{rows:,} × {width}, {kind}",
        f"{sizes[0]:.0f}, {sizes[1]:.0f}",
        f"{plain.cpu:.2f}, {text.cpu:.2f}",
        f"{text.cpu / plain.cpu:.2f}x",
        f"{plain.peak:.0f}, {text.peak:.0f}",
        f"{text.peak / plain.peak:.2f}x",
    ]
