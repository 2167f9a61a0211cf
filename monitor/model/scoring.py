"""A result for each row."""

from dataclasses import dataclass

import numpy as np

from monitor.arrays import blocks
from monitor.model.model import Model
from monitor.schema.features import Features, Matrix
from monitor.schema.rows import Rows


@dataclass(frozen=True)
class Scores:
    """Uncapped, and NaN at the rows that have a problem."""

    error: Matrix  # (n,)
    t2: Matrix  # (n,)
    projection: Matrix  # (n, k)


def score(model: Model, rows: Rows) -> Scores:
    """`t2` is the textbook one. It imputes as the detector does, and `projection` as `Model.transform` does."""
    statistics, projection = np.full((2, len(rows)), np.nan), np.full((len(rows), model.k), np.nan, rows.values.dtype)
    for block in blocks(*rows.values.shape):
        part = rows[block]
        valid = part.valid_mask() if part.problems else slice(None)
        if len(values := part.values[valid]):
            statistics[:, block][:, valid] = model.statistics.measure(values)[:2]
            projection[block][valid] = model.transform(values)
    return Scores(statistics[0], statistics[1], projection)


def missing(features: Features, rows: Rows) -> dict[int, list[str]]:
    """The columns that each valid row with a gap lacks. A vector is named once, however many values it lacks."""
    if not np.isnan(rows.values.min(initial=0)):
        return {}
    widths = {**dict.fromkeys(features.numbers, 1), **dict(features.vectors)}
    names, starts = list(widths), np.cumsum([0, *widths.values()])[:-1]
    gaps = np.logical_or.reduceat(np.isnan(rows.values), starts, axis=1) & rows.valid_mask()[:, None]
    found: dict[int, list[str]] = {}
    for row, column in np.argwhere(gaps).tolist():
        found.setdefault(row, []).append(names[column])
    return found
