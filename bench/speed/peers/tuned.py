"""A tuned script: confluent-kafka batches, orjson and numpy, for the reconstruction error alone."""

from itertools import chain
from operator import itemgetter

import numpy as np
import orjson
import pandas as pd
from sklearn.decomposition import PCA

from bench.speed.peers.batches import report_batches
from bench.speed.rows import CATEGORY, COMPONENTS, VECTOR

frame = pd.read_parquet("train.parquet").drop(columns=CATEGORY, errors="ignore")
names, is_vector = list(frame), VECTOR in frame
training = np.stack(frame[VECTOR].to_numpy()) if is_vector else frame.to_numpy()
mean, gain = training.mean(axis=0), 1 / training.std(axis=0)
axes = PCA(COMPONENTS if is_vector else 0.65).fit((training - mean) * gain).components_.T.copy()
cells, levels = itemgetter(*names), []


def rows_of(batch: list) -> list:
    rows = []
    for message in batch:
        try:
            record = orjson.loads(message.value())
            rows.append(cells(record))
        except KeyError:
            rows.append(tuple(map(record.get, names)))
        except orjson.JSONDecodeError:
            pass
    return rows


def matrix_of(rows: list) -> np.ndarray:
    """A null becomes NaN. Where a cell is no number, halving finds its row at little cost to the others."""
    try:
        return np.fromiter(chain.from_iterable(rows), mean.dtype, len(rows) * len(mean)).reshape(-1, len(mean))
    except (TypeError, ValueError):
        half = len(rows) // 2
        return np.concatenate([matrix_of(rows[:half]), matrix_of(rows[half:])]) if half else matrix_of([])


def errors_of(matrix: np.ndarray) -> np.ndarray:
    matrix -= mean
    matrix *= gain
    matrix[np.isnan(matrix)] = 0
    scores = matrix @ axes
    return np.einsum("ij,ij->i", matrix, matrix) - np.einsum("ij,ij->i", scores, scores)


def scored(batch: list) -> int:
    errors = errors_of(matrix_of(rows_of(batch)))
    levels.append(errors.mean())
    return len(errors)


if __name__ == "__main__":
    report_batches(scored)
