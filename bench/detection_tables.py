"""Real tables as healthy traffic, and the same windows with an incident planted in each."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow.parquet as pq
from numpy.random import Generator, default_rng

from bench.detection_cases import DATA, Case
from bench.detection_incidents import FURTHER, USUAL, Site
from bench.detection_streams import Floats

WINDOW = 1000
# Identifiers and the calendar, which a fit leaves out. Every tool gets the other numeric columns.
_LEFT_OUT = {
    "beijing": "No year month day hour",
    "bike": "instant season yr mnth hr holiday weekday workingday",
    "credit": "ID",
    "flights": "year month day hour minute",
}


@dataclass(frozen=True)
class Split:
    train: Floats
    live: Floats


def table(name: str) -> tuple[Floats, dict[str, np.ndarray]]:
    read = pq.read_table(DATA / "tables" / f"{name}.parquet")
    columns = {key: read[key].to_numpy() for key in read.column_names}
    kept = [each for key, each in columns.items() if each.dtype != object and key not in _LEFT_OUT[name].split()]
    return np.column_stack(kept).astype(float), columns


def unordered(name: str, rows: int, seed: int) -> Split:
    train, live = np.split(default_rng(seed).permutation(table(name)[0]), [rows])
    return Split(train, live[: 30 * WINDOW])


def beijing(years: int = 3, until: int = 5) -> Split:
    values, columns = table("beijing")
    year = columns["year"] - 2010
    return Split(values[year < years], values[(year >= years) & (year < until)])


def flights(parity: int) -> Split:
    """Weeks go to training and to live traffic in turn."""
    values, columns = table("flights")
    dates = np.array([text[:10] for text in columns["time_hour"]], dtype="datetime64[D]")
    order = np.argsort(dates, kind="stable")
    trained = ((dates - dates.min()).astype(int) // 7 % 2 == parity)[order]
    return Split(values[order][trained], values[order][~trained])


def planted(split: Split, random: Generator, each: int) -> Case:
    """The healthy windows, then `each` windows of every kind. A draw that changes under 2% of rows is drawn again."""
    healthy = split.live[: len(split.live) // WINDOW * WINDOW].reshape(-1, WINDOW, split.live.shape[1])
    windows, kinds, guilty = list(healthy), [""] * len(healthy), [()] * len(healthy)
    for kind, plant in (USUAL | FURTHER).items():
        while kinds.count(kind) < each:
            rows, (column, other) = random.choice(healthy), random.choice(healthy.shape[2], 2, replace=False)
            incident = plant(Site(random, rows, int(column), int(other), split.train[:, column]))
            if (~np.isclose(incident.rows, rows, equal_nan=True)).any(axis=1).mean() >= 0.02:
                windows.append(incident.rows)
                kinds.append(kind)
                guilty.append(incident.guilty)
    return Case(split.train, np.vstack(windows), WINDOW, np.array(kinds) != "", tuple(kinds), tuple(guilty))


def servers(names: list[str], window: int) -> Iterator[Case]:
    """A window is faulty if any of its rows is labelled an incident."""
    for name in names:
        read = pq.read_table(DATA / "servers" / f"{name}.parquet")
        values = np.column_stack([read[key] for key in read.column_names if key.startswith("m")]).astype(float)
        test = read["split"].to_numpy() == "test"
        rows = test.sum() // window * window
        faulty = read["incident"].to_numpy()[test][:rows].reshape(-1, window).any(axis=1)
        yield Case(values[~test], values[test][:rows], window, faulty)
