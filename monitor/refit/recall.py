"""Recall@10 of a model's projections against the raw vectors, by the metric that a target's readers search with."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from monitor.arrays import squared_lengths
from monitor.config.targets import Metric
from monitor.pca.pca import Pca
from monitor.pca.recall import NEIGHBOURS, nearest, recall_at_10
from monitor.schema.features import Matrix

CORPUS_ROWS, QUERY_ROWS = 5000, 400
FEWEST_ROWS = 4 * NEIGHBOURS


@dataclass(frozen=True, eq=False)
class Search:
    """Exact search of a corpus of raw rows. Named columns are compared in the units of `pca`."""

    pca: Pca
    metric: Metric
    queries: Matrix
    corpus: Matrix

    def recall(self, queries: Matrix, corpus: Matrix) -> float:
        """The share of the true neighbours that these projections of the queries and the corpus find."""
        if self.metric != "l2":
            queries, corpus = _as_euclidean(queries.astype(np.float64), corpus.astype(np.float64), self.metric)
        return recall_at_10(self._truth, queries, corpus)

    @cached_property
    def _truth(self) -> NDArray[np.intp]:
        return nearest(*_as_euclidean(self._raw(self.queries), self._raw(self.corpus), self.metric))

    def _raw(self, rows: Matrix) -> Matrix:
        """Centring keeps distances, but not angles or inner products."""
        return self.pca.scaled(rows) if self.metric == "l2" else self.pca.fill(rows) / self.pca.scale


def split(rows: Matrix) -> tuple[Matrix, Matrix]:
    """Some of the rows as queries, and others as a corpus."""
    shuffled = rows[_drawn(len(rows))]
    count = min(QUERY_ROWS, len(shuffled) // 4)
    return shuffled[:count], shuffled[count:]


def thinned(rows: Matrix) -> Matrix:
    """Only the rows that `split` takes, in the order in which it gives the same queries and corpus."""
    chosen = _drawn(len(rows))
    return rows[chosen[_drawn(len(chosen)).argsort()]]


def _drawn(rows: int) -> NDArray[np.intp]:
    return np.random.default_rng(0).permutation(rows)[: CORPUS_ROWS + QUERY_ROWS]


def _as_euclidean(queries: Matrix, corpus: Matrix, metric: Metric) -> tuple[Matrix, Matrix]:
    """Vectors whose Euclidean neighbours are the given ones' neighbours by the metric. It may overwrite those."""
    if metric == "l2":
        return queries, corpus
    if metric == "cosine":
        return _unit(queries), _unit(corpus)
    # One more coordinate gives every row of the corpus the same length, so that only the inner product differs.
    lengths = squared_lengths(corpus)
    return np.pad(queries, ((0, 0), (0, 1))), np.column_stack([corpus, np.sqrt(lengths.max() - lengths)])


def _unit(rows: Matrix) -> Matrix:
    lengths = np.sqrt(squared_lengths(rows))[:, None]
    rows /= np.where(lengths > 0, lengths, 1)
    return rows
