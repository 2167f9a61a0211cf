"""How well a projection keeps nearest neighbours."""

import numpy as np
from numpy.typing import NDArray

from monitor.arrays import Array, blocks, squared_distances

NEIGHBOURS = 10


def nearest(queries: Array, corpus: Array) -> NDArray[np.intp]:
    """For each query, the indices of its ten nearest corpus rows by Euclidean distance, in no order."""
    count, centre = min(NEIGHBOURS, len(corpus)), corpus.mean(axis=0)
    found = np.empty((len(queries), count), dtype=np.intp)
    for block in blocks(len(queries), len(corpus)):
        asked = queries[block] - centre
        distances = np.empty((len(asked), len(corpus)), asked.dtype)
        for part in blocks(*corpus.shape):
            distances[:, part] = squared_distances(asked, corpus[part] - centre)
        found[block] = np.argpartition(distances, count - 1, axis=1)[:, :count]
    return found


def recall_at_10(truth: NDArray[np.intp], queries: Array, corpus: Array) -> float:
    """The share of `truth`, which is `nearest` of the raw rows, that the projected queries and corpus still find."""
    return float((truth[:, :, None] == nearest(queries, corpus)[:, None, :]).any(axis=2).mean())
