"""`ROUNDS fit|calculate FILE`: pandas and NannyML on a file. `calculate` uses the calculator that `fit` saved.

On a table, the univariate calculator then does the same job once, and its seconds go to a file.
"""

import pickle
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from nannyml import DataReconstructionDriftCalculator, UnivariateDriftCalculator

from bench.speed.rows import COMPONENTS, VECTOR, WIDEST_OBJECT
from bench.speed.stopwatch import report

WINDOW = 1000
SAVED, SAVED_UNIVARIATE = Path("calculator.pickle"), Path("univariate.pickle")
READERS = {".csv": pd.read_csv, ".parquet": pd.read_parquet, ".jsonl": partial(pd.read_json, lines=True)}

warnings.filterwarnings("ignore", "The resulting number of chunks")


def spread(vectors: np.ndarray) -> pd.DataFrame:
    """NannyML takes no vector column."""
    return pd.DataFrame(vectors, columns=[f"x{i}" for i in range(vectors.shape[1])])


def read(file: str) -> pd.DataFrame:
    frame = READERS[Path(file).suffix](file)
    return spread(np.stack(frame[VECTOR].to_numpy())) if VECTOR in frame else frame


def chunk_size(frame: pd.DataFrame) -> int:
    return min(WINDOW, len(frame) // 6)  # it needs a few chunks for its thresholds


def fitted(frame: pd.DataFrame) -> DataReconstructionDriftCalculator:
    options = {"n_components": COMPONENTS} if frame.shape[1] > COMPONENTS else {}
    return DataReconstructionDriftCalculator(list(frame), chunk_size=chunk_size(frame), **options).fit(frame)


def fitted_univariate(frame: pd.DataFrame) -> UnivariateDriftCalculator:
    """A test of each column, by the default methods. For tables only: nobody runs it on a vector's values."""
    return UnivariateDriftCalculator(list(frame), chunk_size=chunk_size(frame)).fit(frame)


def fit(file: str) -> None:
    SAVED.write_bytes(pickle.dumps(fitted(read(file))))


def calculate(file: str) -> None:
    result = pickle.loads(SAVED.read_bytes()).calculate(read(file))
    result.to_df().to_csv("windows.csv")


def fit_univariate(frame: pd.DataFrame) -> None:
    SAVED_UNIVARIATE.write_bytes(pickle.dumps(fitted_univariate(frame)))


def calculate_univariate(frame: pd.DataFrame) -> None:
    pickle.loads(SAVED_UNIVARIATE.read_bytes()).calculate(frame).to_df().to_csv("columns.csv")


def time_univariate(job: str, frame: pd.DataFrame) -> None:
    """Without the reading of the file, which the two calculators share."""
    work = {"fit": fit_univariate, "calculate": calculate_univariate}[job]
    work(frame.iloc[:WINDOW])  # pays for the imports
    began = time.monotonic()
    work(frame)
    Path(f"univariate-{job}.txt").write_text(str(time.monotonic() - began))


if __name__ == "__main__":
    rounds, job, path = sys.argv[1:]
    report(lambda _: {"fit": fit, "calculate": calculate}[job](path), int(rounds))
    if (rows := read(path)).shape[1] <= WIDEST_OBJECT:
        time_univariate(job, rows)
