"""Time in alert and versions made on recorded server telemetry, with the loop open and closed.

    python -m bench.loop FOLDER

FOLDER holds `machine-*.parquet`, a row a minute, with the columns `split` and `incident`.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

WINDOW = 30
RUNS = {"open": [], "closed": ["--loop"]}


def driftmon(folder: str, *arguments: str) -> list[dict]:
    command = [sys.executable, "-P", "-m", "monitor", *arguments, f"--set=window.rows={WINDOW}", "--json"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def figures(windows: list[dict], incident: np.ndarray) -> list[str]:
    """An incident is seen if a window that holds any of its rows is not healthy."""
    alerting, flagged = np.zeros((2, len(incident)), dtype=bool)
    for window in windows:
        rows = slice(window["start"], window["start"] + window["rows"])
        alerting[rows], flagged[rows] = window["state"] != "healthy", window["finding"] != "healthy"
    spans = np.flatnonzero(np.diff(incident, prepend=False, append=False)).reshape(-1, 2)
    actions = [action for window in windows for action in window["actions"]]
    counts = [str(actions.count(action)) for action in ("refit", "promote", "return")]
    closed = any(window["events"] for window in windows)
    seen = sum(flagged[start:stop].any() for start, stop in spans)
    return [f"{alerting.mean():.0%}", *(counts if closed else "000"), f"{seen} of {len(spans)}"]


def main(data: Path) -> None:
    print("| Server | Loop | Time in alert | New versions | Promotions | Returns | Incidents seen |")
    print("|---" * 7 + "|")
    for path in sorted(data.glob("machine-*.parquet")):
        table = pq.read_table(path)
        train, test = (table.filter(pc.field("split") == split) for split in ("train", "test"))
        with tempfile.TemporaryDirectory() as folder:
            pq.write_table(train.drop_columns(["split", "incident"]), f"{folder}/train.parquet")
            pq.write_table(test.append_column("at", pa.array(60.0 * np.arange(len(test)))), f"{folder}/test.parquet")
            driftmon(folder, "fit", "train.parquet")
            for name, options in RUNS.items():
                windows = driftmon(folder, "backtest", "test.parquet", "--time=at", *options)
                cells = [path.stem, name, *figures(windows, test["incident"].to_numpy())]
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
