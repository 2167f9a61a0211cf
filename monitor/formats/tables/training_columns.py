"""An Arrow batch as the columns that a fit infers its types from."""

from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from monitor.formats.tables.arrow import leaf_arrays, to_column
from monitor.schema.coerce import Column
from monitor.schema.infer_types import TypeInference
from monitor.schema.lazy_text import LazyText, places

_TEXTS = pa.string(), pa.large_string(), pa.string_view()


def to_columns(batch: pa.RecordBatch, inference: TypeInference) -> dict[str, Column | LazyText]:
    columns: dict[str, Column | LazyText] = {}
    for name, array in leaf_arrays(batch).items():
        read = partial(_read, name, array, inference)
        columns[name] = LazyText(len(array), partial(_sample, array), read) if array.type in _TEXTS else read()
    return columns


def _read(name: str, array: pa.Array, inference: TypeInference) -> Column:
    """A new column of digits stays text, for the inference to tell codes from numbers."""
    return to_column(array, as_text=inference.is_text(name) or (inference.is_new(name) and _is_digits(array)))


def _sample(texts: pa.Array, count: int) -> list[Any]:
    present = texts.cast(pa.large_string()).drop_null() if texts.null_count else texts
    return [present[place].as_py() for place in places(len(present), count)]


def _is_digits(array: pa.Array) -> bool:
    if pa.types.is_dictionary(array.type):
        return _is_digits(array.dictionary)
    if array.type not in _TEXTS:
        return False
    return bool(pc.all(pc.ascii_is_decimal(pc.ascii_trim_whitespace(array.cast(pa.large_string())))).as_py())
