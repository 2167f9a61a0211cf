"""False alarms and misses of driftmon and its peers, all with default settings, on the same windows.

Run as `python -m bench.detection`. It prints Markdown tables, and exits with 1 if a figure is under its floor.
"""

import argparse
import hashlib
import json
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.detection_cases import DATA, Case
from bench.detection_incidents import FURTHER, USUAL
from bench.detection_sets import PEERS, Set, sets
from bench.peers import BENCH, HOME, REQUIREMENTS, run_peer
from monitor.config.detect import DetectConfig, WindowConfig
from monitor.config.values import Duration
from monitor.detection.verdict import Verdict
from monitor.model.detector import WindowedDetector
from monitor.model.fit import fit
from monitor.schema.batch import Batch
from monitor.schema.rows import Rows

Flags = NDArray[np.bool_]
ANSWERS = HOME.with_name("bench-answers")


def ours(case: Case) -> list[Verdict]:
    named = {f"f{i}": column for i, column in enumerate(case.train.T)}
    model = fit(case.train) if case.train.dtype == np.float32 else fit(named, include=list(named))
    detector = WindowedDetector(model, WindowConfig(case.window, Duration(0)), DetectConfig())
    return detector.feed(Batch.of(Rows(case.live))).verdicts


def theirs(peer: str, cases: list[Case]) -> Flags:
    """Peers are slow, so their answers are kept, under a hash of their code, their versions and the rows."""
    key = hashlib.sha256((BENCH / "detection_peers.py").read_bytes() + REQUIREMENTS.read_bytes())
    for case in cases:
        key.update(case.train.tobytes() + case.live.tobytes() + b"%d" % case.window)
    if not (kept := ANSWERS / f"{peer}-{key.hexdigest()[:16]}.jsonl").exists():
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, f"{i}.npz") for i in range(len(cases))]
            for path, case in zip(paths, cases, strict=True):
                np.savez(path, train=case.train, live=case.live, window=case.window)
            answers = run_peer("detection_peers.py", peer, *paths)
        ANSWERS.mkdir(exist_ok=True)
        kept.write_text(answers)
    return np.concatenate([json.loads(line) for line in kept.read_text().splitlines()])


def share(flags: Flags) -> str:
    return f"{flags.mean():.{2 if flags.mean() < 0.01 and len(flags) > 500 else 1}%}" if len(flags) else "–"


def row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def heading(*cells: str) -> str:
    return "\n" + row(*cells) + "\n" + row("---", *["---:"] * (len(cells) - 1))


class Result:
    def __init__(self, each: Set, with_peers: bool) -> None:
        cases, self.set = list(each.cases), each
        self.verdicts = [verdict for case in cases for verdict in ours(case)]
        self.faulty = np.concatenate([case.faulty for case in cases])
        self.kinds = np.concatenate([case.kinds or [""] * len(case.faulty) for case in cases])
        self.guilty = [guilty for case in cases for guilty in case.guilty]
        self.counted = self.faulty & ~np.isin(self.kinds, list(FURTHER))
        self.alarms = {"driftmon": np.array([verdict.finding != "healthy" for verdict in self.verdicts])}
        self.alarms |= {peer: theirs(peer, cases) for peer in each.peers if with_peers}

    @property
    def falsely_drifted(self) -> int:
        return sum(each.state == "drifted" for each, bad in zip(self.verdicts, self.faulty, strict=True) if not bad)

    def summary(self) -> str:
        def rates(tool: str) -> str:
            alarms = self.alarms.get(tool)
            return "" if alarms is None else f"{share(alarms[~self.faulty])} / {share(~alarms[self.counted])}"

        counts = f"{(~self.faulty).sum():,} + {self.counted.sum():,}"
        return row(self.set.name, counts, *map(rates, ["driftmon", *PEERS]), self.falsely_drifted)

    def blamed_rightly(self) -> Flags:
        """Of the caught windows in which columns were changed, whether the first name is one of those."""
        caught = zip(self.verdicts, self.guilty, self.alarms["driftmon"] & self.counted, strict=False)
        firsts = ((verdict.top_features[:1], guilty) for verdict, guilty, counted in caught if guilty and counted)
        return np.array([first in [(f"f{i}",) for i in guilty] for first, guilty in firsts], dtype=bool)

    def reaches_floors(self) -> bool:
        if self.set.floors is None:
            return True
        alarms, (false_alarms, misses) = self.alarms["driftmon"], self.set.floors
        missed = (~alarms[self.counted]).sum() / max(self.counted.sum(), 1)
        right = self.blamed_rightly()
        return alarms[~self.faulty].mean() <= false_alarms and missed <= misses and right.sum() >= 0.9 * len(right)


def by_kind(results: list[Result], kinds: Iterable[str], tools: list[str]) -> None:
    columns = [(result, tool) for result in results for tool in tools if tool in result.alarms]
    print(
        heading("Missed", *(result.set.name if len(tools) == 1 else PEERS.get(tool, tool) for result, tool in columns))
    )
    for kind in kinds:
        print(row(kind, *(share(~result.alarms[tool][result.kinds == kind]) for result, tool in columns)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20, help="how many runs of each generated stream")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument("--only", default="", help="only the sets whose names hold this text")
    options = parser.parse_args()
    if not DATA.is_dir():
        parser.error(f"the public data sets are not in {DATA}; set SHARED_DATA to their folder")
    print(
        heading("False alarms / misses", "Healthy + faulty windows", "driftmon", *PEERS.values(), "Falsely `drifted`")
    )
    results = []
    for each in sets(options.first_seed, options.seeds):
        if options.only in each.name:
            results.append(Result(each, not options.alone))
            print(results[-1].summary(), flush=True)
    if tables := [result for result in results if result.guilty]:
        by_kind(tables, [*USUAL, *FURTHER], ["driftmon"])
        print(row("**First name in the blame is guilty**", *(share(result.blamed_rightly()) for result in tables)))
    for result in results:
        if not result.guilty and (kinds := list(filter(None, dict.fromkeys(result.kinds.tolist())))):
            by_kind([result], kinds, ["driftmon", *PEERS])
    if short := [result.set.name for result in results if not result.reaches_floors()]:
        print(f"Under their floors: {'; '.join(short)}", file=sys.stderr)
    return int(bool(short))


if __name__ == "__main__":
    sys.exit(main())
