"""A tuned script's model: the reconstruction error alone, with numpy."""

from itertools import chain

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

from bench.speed.rows import CATEGORY, COMPONENTS, VECTOR

frame = pd.read_parquet("train.parquet").drop(columns=CATEGORY, errors="ignore")
names, is_vector = list(frame), VECTOR in frame
training = np.stack(frame[VECTOR].to_numpy()) if is_vector else frame.to_numpy()
mean, gain = training.mean(axis=0), 1 / training.std(axis=0)
axes = PCA(COMPONENTS if is_vector else 0.65).fit((training - mean) * gain).components_.T.copy()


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
