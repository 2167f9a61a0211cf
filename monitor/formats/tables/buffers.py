"""Reads Arrow arrays through their buffers.

`to_numpy`, `pyarrow.array` and `pyarrow.scalar` all import pandas where it is installed, which takes longer than
reading most files.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def to_numpy(array: pa.Array, dtype: str, missing: Any) -> NDArray[Any]:
    if not len(array):
        return np.empty(0, dtype)
    validity, data = array.buffers()
    end = array.offset + len(array)
    values = np.frombuffer(data, dtype, end)[array.offset :]
    if not array.null_count:
        return values
    valid = np.unpackbits(np.frombuffer(validity, np.uint8), count=end, bitorder="little")[array.offset :]
    return np.where(valid, values, missing)
