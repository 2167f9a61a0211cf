"""False alarms and misses of driftmon and NannyML, both with default settings, on the same windows.

Run as `python -m bench.detection`. It prints a Markdown table, and exits with 1 if a figure is under its floor.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.random import default_rng
from numpy.typing import NDArray

from bench.detection_cases import DATA, Case, Set, sets
from bench.detection_streams import Floats, factors
from bench.peers import run_peer
from monitor.config.detect import DetectConfig, WindowConfig
from monitor.config.values import Duration
from monitor.detection.verdict import Verdict
from monitor.model.detector import WindowedDetector
from monitor.model.fit import fit
from monitor.schema.batch import Batch
from monitor.schema.rows import Rows

Flags = NDArray[np.bool_]
BLAME_RUNS = 200
HEADINGS = "Data|Healthy + faulty windows|False alarms|NannyML|Missed|Not even `broken`|NannyML|Falsely `drifted`"


def ours(train: Floats, live: Floats, window: int) -> list[Verdict]:
    model = fit(train if train.dtype == np.float32 else {f"f{i}": column for i, column in enumerate(train.T)})
    return (
        WindowedDetector(model, WindowConfig(window, Duration(0)), DetectConfig()).feed(Batch.of(Rows(live))).verdicts
    )


def nannyml(cases: list[Case]) -> Flags:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{i}.npz") for i in range(len(cases))]
        for path, case in zip(paths, cases, strict=True):
            np.savez(path, train=case.train, live=case.live, window=case.window)
        return np.concatenate([json.loads(line) for line in run_peer("detection_nannyml.py", *paths).splitlines()])


def share(flags: Flags) -> str:
    return f"{flags.mean():.2%}" if len(flags) else ""


def row(cells: Iterable[object]) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def measure(each: Set, with_peer: bool) -> bool:
    """Prints the set's row. Returns whether it reaches its floors."""
    cases = list(each.cases)
    faulty = np.concatenate([case.faulty for case in cases])
    verdicts = [verdict for case in cases for verdict in ours(case.train, case.live, case.window)]
    over = np.array([bool(verdict.exceeded) for verdict in verdicts])
    unwell = np.array([verdict.finding != "healthy" for verdict in verdicts])
    # A fault counts against driftmon on a healthy window, and not for it on a faulty one.
    false_alarms, misses = unwell[~faulty], ~over[faulty]
    refits = sum(verdict.state == "drifted" for verdict, bad in zip(verdicts, faulty, strict=True) if not bad)
    theirs = nannyml(cases) if with_peer else None
    peer = ["", ""] if theirs is None else [share(theirs[~faulty]), share(~theirs[faulty])]
    counts = f"{len(false_alarms):,} + {len(misses):,}"
    row([each.name, counts, share(false_alarms), peer[0], share(misses), share(~unwell[faulty]), peer[1], refits])
    if each.floors is None:
        return True
    missed = misses.mean() if faulty.any() else 0
    return bool(false_alarms.mean() <= each.floors[0] and missed <= each.floors[1] and not refits)


def blamed_rightly(seed: int) -> bool:
    """One or two features of 50 shift, each by half to three standard deviations."""
    random = default_rng(seed)
    train, live = np.split(factors(random, 6000, 50, 5, noise=0.5), [5000])
    columns = random.choice(50, random.integers(1, 3), replace=False)
    live[:, columns] += random.uniform(0.5, 3, len(columns)) * train[:, columns].std(axis=0)
    return {f"f{i}" for i in columns} <= set(ours(train, live, 1000)[0].top_features[:3])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20, help="how many runs of each generated stream")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--alone", action="store_true", help="leave NannyML out")
    options = parser.parse_args()
    if not DATA.is_dir():
        parser.error(f"the public data sets are not in {DATA}; set SHARED_DATA to their folder")
    row(HEADINGS.split("|"))
    row(["---", *["---:"] * 7])
    short = [each.name for each in sets(options.first_seed, options.seeds) if not measure(each, not options.alone)]
    right = np.mean([blamed_rightly(options.first_seed + run) for run in range(BLAME_RUNS)])
    print(f"\nShifted features of 50 were all among the top three blamed in {right:.1%} of {BLAME_RUNS} runs.")
    short += ["Blame"] if right < 0.95 else []
    if short:
        print(f"Under their floors: {'; '.join(short)}", file=sys.stderr)
    return int(bool(short))


if __name__ == "__main__":
    sys.exit(main())
