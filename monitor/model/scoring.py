"""A result for each row."""

from dataclasses import dataclass

import numpy as np

from monitor.drift.forms import NO_BAND
from monitor.drift.lens import Lens
from monitor.model.features import Matrix, Rows
from monitor.model.model import Model
from monitor.pca.arrays import blocks


@dataclass(frozen=True)
class Scores:
    """Uncapped, and NaN at the rows that have a problem."""

    error: Matrix  # (n,)
    t2: Matrix  # (n,)
    projection: Matrix  # (n, k)


def score(model: Model, rows: Rows) -> Scores:
    """`t2` is the textbook one. The signals fill gaps as a watch does, and `projection` as `Model.transform` does."""
    lens = Lens(model.pca, not model.features.numbers, NO_BAND)
    signals, projection = np.full((2, len(rows)), np.nan), np.full((len(rows), model.k), np.nan, rows.values.dtype)
    for block in blocks(*rows.values.shape):
        part = rows[block]
        valid = part.valid_mask() if part.problems else slice(None)
        if len(values := part.values[valid]):
            signals[:, block][:, valid] = lens.measure(values)[:2]
            projection[block][valid] = model.transform(values)
    return Scores(signals[0], signals[1], projection)
