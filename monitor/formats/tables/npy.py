"""NumPy's .npy files, in batches of bounded size."""

from collections.abc import Iterator
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from monitor.errors import InputError
from monitor.schema.features import MAX_FEATURES

_BATCH_CELLS = 1 << 20


def read_npy(stream: BinaryIO, source: str) -> Iterator[NDArray[np.floating[Any]]]:
    rows, width, by_column, dtype = _npy_header(stream, source)
    step = rows if by_column else max(1, _BATCH_CELLS // width)
    for start in range(0, rows, max(1, step)):
        count = min(step, rows - start)
        data = _read(stream, count * width * dtype.itemsize)
        values = np.frombuffer(data, dtype).reshape((count, width), order="F" if by_column else "C")
        yield np.ascontiguousarray(values, np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64)


def _npy_header(stream: BinaryIO, source: str) -> tuple[int, int, bool, np.dtype[Any]]:
    try:
        major, _ = np.lib.format.read_magic(stream)
        read = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
        shape, by_column, dtype = read(stream)
    except (SyntaxError, TokenError, ValueError):
        raise InputError(f"{source} is not a .npy file; write one with numpy.save") from None
    if len(shape) != 2 or shape[1] < 1 or dtype.kind not in "fiub":
        raise InputError(f"{source} must hold a 2-D array of numbers; it holds {dtype} of shape {shape}")
    if shape[1] > MAX_FEATURES:
        raise InputError(f"{source} has {shape[1]:,} columns, over the limit of {MAX_FEATURES:,} features")
    return shape[0], shape[1], by_column, dtype


def _read(stream: BinaryIO, size: int) -> bytearray:
    """In pieces, so that a header's claim is never allocated on trust."""
    data = bytearray()
    while len(data) < size:
        if not (piece := stream.read(min(size - len(data), 8 * _BATCH_CELLS))):
            raise EOFError("it holds fewer values than its header says")
        data += piece
    return data
