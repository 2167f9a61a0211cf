"""Which of a row's values are watched one by one, and which as vectors."""

from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from monitor.arrays import Array
from monitor.schema.features import Features

# A vector this narrow is most likely a table without names, as a model server's tensor is. Embeddings are wider.
NARROW_VECTOR = 64


def vector_columns(features: Features) -> dict[str, slice]:
    stops = list(accumulate((width for _, width in features.vectors), initial=len(features.numbers)))
    return {name: slice(*stops[i : i + 2]) for i, (name, _) in enumerate(features.vectors)}


def wide_vectors(features: Features) -> dict[str, slice]:
    return {name: span for name, span in vector_columns(features).items() if span.stop - span.start > NARROW_VECTOR}


def scalar_columns(features: Features) -> NDArray[np.int64]:
    scalar = np.ones(features.width, dtype=bool)
    for span in wide_vectors(features).values():
        scalar[span] = False
    return np.flatnonzero(scalar)


def of_columns(values: Array, columns: NDArray[np.int64]) -> Array:
    """Not a copy, where these are all the columns."""
    return values if len(columns) == values.shape[1] else values.take(columns, axis=1)
