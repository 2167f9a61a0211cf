"""The quick way to read a row or a few that hold only plain values, as an application's requests do.

Each function gives None for anything else, which is then read by the rules for a table.
"""

import struct
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from monitor.schema.cells import PLAIN_NUMBERS
from monitor.schema.features import Features, Matrix
from monitor.schema.names import Names, flatten

_NUMBERS = PLAIN_NUMBERS | {np.float64, np.float32, np.int64, np.int32}
_SINGLE_VALUES = _NUMBERS | {str, bool}
_FLOATS = np.dtype(np.float64), np.dtype(np.float32)
_FEW = 32  # rows; more are read sooner by columns


def plain_rows(data: Any, features: Features) -> Matrix | None:
    """1-D for a dict or a pandas row, and 2-D for a short list of dicts or a short frame."""
    if hasattr(type(data), "iloc") and data.ndim == 1 and len(data) and type(data.index[0]) is str:
        data = dict(zip(data.index.tolist(), data.tolist(), strict=True))
    if type(data) is dict:
        row = _as_spelled(data, features)
        return _respelled(data, features) if row is None else row
    records = data if type(data) is list else _records(data)
    if not 0 < len(records) <= _FEW or any(type(record) is not dict for record in records):
        return None
    rows = [_as_spelled(record, features) for record in records]
    return None if any(row is None for row in rows) else np.array(rows)


def _as_spelled(record: dict[str, Any], features: Features) -> Matrix | None:
    if features.vectors and "." in "".join(features.widths):  # an object with that field has the last word on it
        return None
    return _row(record, features.widths, features)


def _respelled(record: dict[Any, Any], features: Features) -> Matrix | None:
    """For nested fields, and names in another letter case."""
    if set(map(type, record)) != {str} or (not features.vectors and features.widths.keys() <= record.keys()):
        return None
    names = _names(features)
    fields = flatten({key: cell for key, cell in record.items() if key in names or names.reach(key)}, names)
    keys = names.spelled_in(fields)
    if not all(type(fields[key]) in _SINGLE_VALUES for key in fields.keys() - keys):  # which may be columns of objects
        return None
    return _row(fields, keys, features)


@lru_cache(16)
def _names(features: Features) -> Names:
    return Names(features.widths)


def _row(record: dict[str, Any], keys: Iterable[str], features: Features) -> Matrix | None:
    count = len(features.numbers)
    try:
        cells = list(map(record.__getitem__, keys))
        if not _NUMBERS.issuperset(map(type, numbers := cells[:count])):
            return None
        parts: list[Any] = [np.fromiter(numbers, np.float64, count)] if count else []
        for place, (_, width) in enumerate(features.vectors, count):
            if (vector := _vector(cells[place], width)) is None:
                return None
            parts.append(vector)
    except (KeyError, OverflowError, TypeError):
        return None
    row: Matrix = parts[0] if len(parts) == 1 else np.concatenate(parts)
    return row


def _vector(cell: Any, width: int) -> Matrix | None:
    if type(cell) is np.ndarray:
        return np.ascontiguousarray(cell) if cell.shape == (width,) and cell.dtype in _FLOATS else None
    # Any kind of number but Python's own changes the type of the sum. That is far quicker than asking each its type.
    if type(cell) is list and len(cell) == width and type(cell[0]) in (float, int) and type(sum(cell, 0.0)) is float:
        return np.frombuffer(struct.pack(f"{width}d", *cell))
    return None


def _records(frame: Any) -> Sequence[dict[str, Any]]:
    """Taking one column from a pandas frame costs more than taking all its cells."""
    kind = type(frame)
    if not hasattr(kind, "columns") or not hasattr(kind, "shape") or frame.shape[0] > _FEW:
        return ()
    if hasattr(kind, "iloc"):
        names, rows = frame.columns.tolist(), frame.to_numpy(object).tolist()
        return [dict(zip(names, row, strict=True)) for row in rows] if len(set(names)) == len(names) else ()
    if hasattr(kind, "get_columns"):  # Polars, whose float32 vectors would lose their type here
        found = zip(frame.columns, frame.get_columns(), strict=True)
        columns = {name: column.to_list() for name, column in found if column.dtype.is_numeric()}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return ()
