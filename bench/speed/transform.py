"""One row at a time, as an application projects it for each request."""

import time
import timeit
from collections.abc import Callable, Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import monitor
from bench.speed.report import print_table, times
from bench.speed.rows import CATEGORY, COMPONENTS, VECTOR, WIDEST_OBJECT, table
from bench.speed.timing import time_driftmon

WIDTHS = (16, 64, 384)
HEAD = ["Row", "`load`", "`follow`", "scikit-learn", "Ratio", "`reconstruction_error`"]
EXTRAS = {"id": "3f2a9c", "at": "2026-03-01T12:00:00Z", "user": {"id": 7, "tags": ["new"]}}
CALLS, REPEATS = 50, 5


class Case(NamedTuple):
    name: str
    row: Any
    peer: Callable[[Any], Any]


def run(folder: Path, only: str) -> None:
    rows = (row for width in WIDTHS if only in str(width) for row in _rows(folder / str(width), width))
    print_table("`model.transform` of one row: CPU microseconds", HEAD, rows)


def _rows(folder: Path, width: int) -> Iterator[list[str]]:
    folder.mkdir()
    is_vector = width > WIDEST_OBJECT
    pq.write_table(training := table(2000, width, 1, category=not is_vector), folder / "train.parquet")
    time_driftmon(
        folder, "fit", "train.parquet", "--store", "state", *["--components", COMPONENTS] * is_vector, rounds=0
    )
    model = monitor.load(folder / "state")
    with monitor.follow(folder / "state") as pin:
        for name, row, peer in (_vector_cases if is_vector else _table_cases)(training.to_pandas(), model.k):
            np.testing.assert_allclose(np.abs(model.transform(row)).ravel(), np.abs(peer(row)).ravel(), atol=1e-3)
            calls = model.transform, lambda row: pin.model.transform(row), peer, model.reconstruction_error
            loaded, followed, theirs, error = (_microseconds(call, row) for call in calls)
            figures = [f"{loaded:.0f}", f"{followed:.0f}", f"{theirs:.0f}", times(theirs / followed), f"{error:.0f}"]
            yield [f"{'vector of ' * is_vector}{width}, {name}", *figures]


def _table_cases(frame: pd.DataFrame, k: int) -> Iterator[Case]:
    """scikit-learn takes no dict, and is quickest on an array, so its callers make one."""
    numbers = frame.drop(columns=CATEGORY)
    names, row = list(numbers), numbers.iloc[0].to_dict()
    on_frames = make_pipeline(StandardScaler(), PCA(k)).fit(numbers)
    on_arrays = make_pipeline(StandardScaler(), PCA(k)).fit(numbers.to_numpy())
    imputing = make_pipeline(SimpleImputer(), StandardScaler(), PCA(k)).fit(numbers.to_numpy())

    def array(row: dict[str, Any]) -> np.ndarray:
        return np.array([[row[name] for name in names]], float)

    yield Case("a dict", row, lambda row: on_arrays.transform(array(row)))
    yield Case("a category and extra keys", row | EXTRAS | {CATEGORY: "north"}, lambda r: on_arrays.transform(array(r)))
    yield Case("a None", row | {names[3]: None}, lambda row: imputing.transform(array(row)))
    yield Case("a pandas frame", pd.DataFrame([row]), on_frames.transform)
    yield Case("the same with a category", frame.iloc[:1], lambda frame: on_frames.transform(frame[names]))
    if find_spec("polars"):
        yield Case("a Polars frame", import_module("polars").DataFrame([row]), on_frames.transform)


def _vector_cases(frame: pd.DataFrame, k: int) -> Iterator[Case]:
    vectors = np.stack(frame[VECTOR].to_numpy())
    pca = PCA(k, svd_solver="full").fit(vectors.astype(float))
    for name, vector in (("an array in a dict", vectors[0]), ("a list in a dict", vectors[0].tolist())):
        yield Case(name, {VECTOR: vector}, lambda row: pca.transform(np.array([row[VECTOR]])))


def _microseconds(call: Callable[[Any], Any], row: Any) -> float:
    return min(timeit.repeat(lambda: call(row), timer=time.thread_time, repeat=REPEATS, number=CALLS)) / CALLS * 1e6
