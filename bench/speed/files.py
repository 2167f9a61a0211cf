"""`fit`, `score` and `backtest` on files."""

import json
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from bench.speed.report import print_table, times
from bench.speed.rows import COMPONENTS, WIDEST_OBJECT, table
from bench.speed.timing import HEAD, Timing, compared, time_driftmon, time_peer

# The width, the format, the rows to fit, and the rows to score.
TABLES = [
    (52, "csv", 960, 100_000),
    (16, "parquet", 200_000, 500_000),
    (64, "parquet", 100_000, 200_000),
    (64, "jsonl", 50_000, 100_000),
    (384, "parquet", 20_000, 40_000),
    (1024, "parquet", 6_000, 10_000),
]


def write_jsonl(rows: pa.Table, path: Path) -> None:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows.to_pylist()))


WRITERS = {"csv": pyarrow.csv.write_csv, "parquet": pq.write_table, "jsonl": write_jsonl}


def run(folder: Path, only: str) -> None:
    rows = (row for case in TABLES if only in str(case[0]) for row in _rows(folder / f"{case[0]}{case[1]}", *case))
    head = ["Command", "Table", *HEAD, "Peer with univariate tests, s", "Ratio"]
    print_table("Fitting and scoring files, beside pandas and NannyML", head, rows)


def _rows(folder: Path, width: int, kind: str, to_fit: int, to_score: int) -> Iterator[list[str]]:
    folder.mkdir()
    write, train, live = WRITERS[kind], f"train.{kind}", f"live.{kind}"
    write(table(to_fit, width, 1), folder / train)
    write(table(to_score, width, 2), folder / live)
    options = ["--components", COMPONENTS] * (width > WIDEST_OBJECT)
    ours = time_driftmon(folder, "fit", train, "--store", "state{turn}", *options)
    peer = time_peer(folder, "nannyml_files", "fit", train)
    yield ["`fit`", f"{to_fit:,} × {width:,}, {kind}", *compared(ours, peer), *_univariate(folder, "fit", ours, peer)]
    peer = time_peer(folder, "nannyml_files", "calculate", live)
    for command in ("score", "backtest"):
        ours = time_driftmon(folder, command, live, "--store", "state0")
        # `score` tests no feature, so that peer would do more than it does.
        with_tests = _univariate(folder, "calculate", ours, peer) if command == "backtest" else ["", ""]
        yield [f"`{command}`", f"{to_score:,} × {width:,}, {kind}", *compared(ours, peer), *with_tests]


def _univariate(folder: Path, job: str, ours: Timing, peer: Timing) -> list[str]:
    """The peer's time with that of its univariate calculator, which is not run on vectors."""
    if not (saved := folder / f"univariate-{job}.txt").exists():
        return ["", ""]
    seconds = peer.wall + float(saved.read_text())
    return [f"{seconds:.3f}", times(seconds / ours.wall)]
