"""A case is training rows and live windows, some of them faulty."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from numpy.random import Generator, default_rng
from numpy.typing import NDArray

from bench import detection_streams as streams
from bench.detection_streams import Floats

DATA = Path(os.environ.get("SHARED_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
INVISIBLE_FAULTS = (3, 9, 15)
HEALTHY_ROWS = 160

Stream = Callable[[Generator, int], Floats]


@dataclass(frozen=True)
class Case:
    """`live` is a whole number of windows, and `faulty` has a flag for each. Rows in float32 are one vector."""

    train: Floats
    live: Floats
    window: int
    faulty: NDArray[np.bool_]
    kinds: tuple[str, ...] = ()  # of each window's incident, where they were planted
    guilty: tuple[tuple[int, ...], ...] = ()  # the columns that each changed


def tennessee(train: str, other: str) -> Iterator[Case]:
    """Healthy: the other fault-free run and the start of every faulty run. Faulty: the rest of the 18 visible ones."""

    def read(name: str) -> Floats:
        return np.column_stack(pq.read_table(DATA / "tep" / f"{name}.parquet").columns).astype(float)

    runs = {fault: read(f"d{fault:02}_te") for fault in range(1, 22)}
    healthy = np.vstack([read(other), *(run[:HEALTHY_ROWS] for run in runs.values())])
    faulty = np.vstack([run[HEALTHY_ROWS:] for fault, run in runs.items() if fault not in INVISIBLE_FAULTS])
    live = np.vstack([healthy, faulty])
    yield Case(read(train), live, 20, np.arange(0, len(live), 20) >= len(healthy))


def read_embeddings() -> list[Floats]:
    tables = (pq.read_table(DATA / "embeddings" / f"{name}.parquet") for name in ("banking", "travel_dining"))
    return [np.stack(table["embedding"].to_numpy()).astype(np.float32) for table in tables]


def embeddings(seeds: range) -> Iterator[Case]:
    """Trained on 8,000 banking rows. The other 5,000 come twice: as they are, then with 5% of a new topic."""
    banking, travel = read_embeddings()
    for random in map(default_rng, seeds):
        train, healthy = np.split(random.permutation(banking)[:13_000], [8000])
        mixed = healthy.copy()
        mixed[::20] = random.permutation(travel)[:250]
        yield Case(train, np.vstack([healthy, mixed]), 250, np.arange(40) >= 20)


def generated(stream: Stream, rows: int, window: int, windows: int, seeds: range, incidents: bool) -> Iterator[Case]:
    for random in map(default_rng, seeds):
        train, live = np.split(stream(random, rows + window * windows), [rows])
        faulty = np.zeros(windows, dtype=bool)
        if incidents:
            live, faulty = streams.with_incidents(random, live, train.std(axis=0), window)
        yield Case(train, live, window, faulty)
