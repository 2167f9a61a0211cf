"""The columns that a partitioned table keeps in its folder names, as in region=eu/part-1.parquet."""

import re
from collections.abc import Mapping
from urllib.parse import unquote

import msgspec
import numpy as np
import pyarrow as pa

from monitor.schema.names import Names

Keys = Mapping[str, str]

_NULL = "__HIVE_DEFAULT_PARTITION__"
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")
_OBJECT = re.compile(rb'\s*\{(?=\s*")')


def folder_keys(path: str) -> Keys:
    """A null is empty."""
    pairs = (folder.partition("=") for folder in path.split("/")[:-1])
    return {unquote(key): "" if value == _NULL else unquote(value) for key, equals, value in pairs if key and equals}


def batch_with(batch: pa.RecordBatch, keys: Keys) -> pa.RecordBatch:
    """A column that the file has too is the file's."""
    for name, value in keys.items():
        if name not in Names(batch.schema.names):
            batch = batch.append_column(name, pa.repeat(_scalar(value), batch.num_rows))
    return batch


def _scalar(value: str) -> pa.Scalar:
    """From buffers, since `pyarrow.scalar` imports pandas."""
    data = value.encode(errors="replace")
    offsets = np.array([0, len(data)], np.int32)
    text = pa.Array.from_buffers(pa.string(), 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])
    return (text.cast(pa.int64()) if _WHOLE.fullmatch(value) else text)[0]


def lines_with(lines: list[bytes], keys: Keys) -> list[bytes]:
    """The keys go first in each JSON object, so that a field of the same name replaces them."""
    if not keys:
        return lines
    opening = msgspec.json.encode(keys)[:-1] + b","
    return [opening + line[start.end() :] if (start := _OBJECT.match(line)) else line for line in lines]
