"""Vectors that are new, that surged or that are one row repeated, in groups of like rows."""

import math
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from monitor.arrays import Array, Mask, sample
from monitor.detection.share_limits import z_scores
from monitor.detection.signals.base import Tolerance
from monitor.detection.signals.clusters import CLUSTERS, Clusters
from monitor.detection.signals.duplicates import ONE_ROW, Duplicates
from monitor.model.model import Model
from monitor.pca.kmeans import kmeans, nearest_centre
from monitor.reports.explain.result import GroupKind
from monitor.schema.batch import Indices
from monitor.schema.rows import Rows

# Shares of held-out training rows that are far, and very far, by their reconstruction error.
_FAR, _VERY_FAR = 0.01, 0.002
_CLUSTERS = 8
_CLUSTERED_ROWS = 4000
# Clusters whose centres have this cosine are one group. Topics of one field, in sentence embeddings, have 0.5 to 0.7.
_ALIKE = 0.5
_LEAST_ROWS = 5
_LEAST_REPEATED = 0.02
_SURGE = Tolerance(rate=0.001, min_rise=0.1)
_EXAMPLES = 10


class Members(NamedTuple):
    kind: GroupKind
    rows: Indices
    typical: Indices
    share_before: float | None = None


def find_groups(model: Model, values: Array, errors: Array, rescaled: bool) -> list[Members]:
    """The largest gain first. No row is in two groups. Rows that are `rescaled` fall in the wrong clusters."""
    free, groups = np.ones(len(values), dtype=bool), []
    # Each search begins once the one before has taken its rows out of `free`.
    surged = () if rescaled else _surged(model, values, free)
    for group in chain(_repeated(model, values), _new(model, values, errors, free), surged):
        free[group.rows] = False
        groups.append(group)
    return sorted(groups, key=lambda group: (group.share_before or 0) * len(values) - len(group.rows))


def _repeated(model: Model, values: Array) -> Iterator[Members]:
    if signal := model.baseline.signal(Duplicates):
        keys, usual = signal.encode(Rows(values), np.empty(0)), float(signal.limits.at(len(values)).centre[0, ONE_ROW])
    else:
        keys, usual = np.array([hash(row.tobytes()) for row in values]), 0
    distinct, counts = np.unique(keys, return_counts=True)
    for index in np.argsort(-counts)[:_CLUSTERS]:
        if counts[index] >= max((2 * usual + _LEAST_REPEATED) * len(values), _LEAST_ROWS):
            rows = np.flatnonzero(keys == distinct[index])
            yield Members("repeated" if values[rows[0]].any() else "zero", rows, rows[:_EXAMPLES])


def _new(model: Model, values: Array, errors: Array, free: Mask) -> Iterator[Members]:
    errors = np.where(free, errors, 0)
    far_limit, very_far_limit = np.quantile(model.baseline.sample_errors, [1 - _FAR, 1 - _VERY_FAR])
    very_far, expected = errors > very_far_limit, _VERY_FAR * len(errors)
    # The limit rests on a few held-out rows, so healthy traffic can pass it three times as often.
    if very_far.sum() <= 3 * expected + 4 * math.sqrt(expected):
        return
    far = np.flatnonzero(errors > far_limit)
    centres = kmeans(_directions(model, sample(values[far], _CLUSTERED_ROWS)), _CLUSTERS)
    labels = nearest_centre(_directions(model, values[far]), centres)
    clusters = [far[labels == label] for label in np.unique(labels)]
    for merged in _alike(model, values, clusters):
        rows = np.concatenate([clusters[i] for i in merged])
        # Healthy traffic has far rows too, but few, and only a fifth of them are very far.
        if len(rows) >= _LEAST_ROWS and (very_far[rows].mean() > 0.5 or len(rows) > 2 * _FAR * len(errors)):
            yield Members("new", rows, _typical(model, values, rows))


def _surged(model: Model, values: Array, free: Mask) -> Iterator[Members]:
    """The model's own clusters that hold more of the rows than they should, by the test that the detector uses."""
    if not (signal := model.baseline.signal(Clusters)):
        return
    codes, usual = signal.encode(Rows(values), np.empty(0)), signal.limits.at(len(values))
    for column in range(codes.shape[1]):
        shares = np.bincount(codes[free, column], minlength=CLUSTERS + 1)[:CLUSTERS] / len(values)
        scores = z_scores(shares, usual, signal.limits.weight(np.array(len(values)), _SURGE.min_rise))[column]
        surged = np.flatnonzero((scores > signal.expected(len(values), _SURGE).limit) & (shares > usual.centre[column]))
        clusters = [np.flatnonzero(free & (codes[:, column] == cluster)) for cluster in surged]
        for merged in _alike(model, values, clusters):
            rows, before = np.concatenate([clusters[i] for i in merged]), usual.centre[column, surged[merged]].sum()
            yield Members("surged", rows, _typical(model, values, rows), float(before))


def _directions(model: Model, values: Array) -> Array:
    """Unit vectors from the training mean."""
    scaled = model.pca.scaled(values)
    scaled /= np.maximum(np.linalg.norm(scaled, axis=1, keepdims=True), 1e-300)
    return scaled


def _alike(model: Model, values: Array, clusters: list[Indices]) -> list[list[int]]:
    """Which clusters make one group, merging the nearest pair first."""
    groups = [[i] for i in range(len(clusters))]
    sums = [len(rows) * _directions(model, values[_some(rows)]).mean(axis=0) for rows in clusters]
    while len(groups) > 1:
        units = np.array(sums) / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-300)
        cosines = np.triu(units @ units.T, 1)
        if cosines.max() < _ALIKE:
            break
        first, second = divmod(int(cosines.argmax()), len(groups))
        groups[first] += groups.pop(second)
        sums[first] += sums.pop(second)
    return groups


def _some(rows: Indices) -> Indices:
    return rows[:: len(rows) // _CLUSTERED_ROWS + 1]


def _typical(model: Model, values: Array, rows: Indices) -> Indices:
    """Different rows, the nearest to the group's centre first."""
    rows = _some(rows)
    directions = _directions(model, values[rows])
    nearest = rows[np.argsort(-(directions @ directions.mean(axis=0)))]
    firsts: dict[bytes, int] = {}
    for row in nearest.tolist():
        firsts.setdefault(values[row].tobytes(), row)
    return np.array(list(firsts.values())[:_EXAMPLES])
