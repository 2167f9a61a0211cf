"""Array types, and the block size that keeps temporaries in the processor's cache."""

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]

_Element = TypeVar("_Element", bound=np.generic)

_BLOCK_CELLS = 1 << 18
_BLOCK_ROWS = 1024
_MOST_CELLS = 1 << 21  # in a block of very wide rows
_NUMPY_BYTES = 4096  # in a longer text, numpy counts more quickly than `bytes` does


def blocks(rows: int, width: int) -> Iterator[slice]:
    width = max(width, 1)
    step = max(_BLOCK_CELLS // width, min(_BLOCK_ROWS, _MOST_CELLS // width), 1)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def count_byte(data: bytes, byte: int, start: int = 0) -> int:
    if len(data) < _NUMPY_BYTES:
        return data.count(byte, start)
    return int(np.count_nonzero(np.frombuffer(data, np.uint8, offset=start) == byte)) if byte in data else 0


def squared_lengths(rows: Array) -> Array:
    lengths: Array = np.einsum("ij,ij->i", rows, rows)
    return lengths


def squared_distances(rows: Array, others: Array) -> Array:
    """(n, m) for n rows and m others. Centre both first, or an offset cancels the digits that matter."""
    distances: Array = rows @ (-2 * others.T)
    distances += squared_lengths(rows)[:, None]
    distances += squared_lengths(others)
    return np.maximum(distances, 0, out=distances)


def sample(rows: NDArray[_Element], limit: int, seed: int = 0) -> NDArray[_Element]:
    """At most `limit` of the rows, in their order."""
    if len(rows) <= limit:
        return rows
    return rows[np.sort(np.random.default_rng(seed).choice(len(rows), limit, replace=False))]
