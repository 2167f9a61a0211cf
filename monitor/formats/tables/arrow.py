"""Arrow batches as columns and rows."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from monitor.errors import InputError
from monitor.formats.tables.buffers import to_numpy
from monitor.formats.tables.maps import map_columns
from monitor.schema.assemble import to_rows
from monitor.schema.coerce import Column
from monitor.schema.features import Features
from monitor.schema.names import Names, quoted
from monitor.schema.rows import Rows
from monitor.schema.wrappers import SPARK_VECTOR, may_wrap, unwrapped
from monitor.wording import listed

_LISTS = pa.ListType | pa.LargeListType | pa.FixedSizeListType
_TICKS_A_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_FLOATS = {pa.float64().id: "float64", pa.float32().id: "float32"}

_names = lru_cache(16)(Names)  # each batch asks for the same ones


def arrow_rows(batch: pa.RecordBatch, features: Features) -> Rows:
    """Without a copy, and so read-only, where the model has one vector and the column holds it as float32."""
    names = _names(features.columns)
    arrays = leaf_arrays(batch, names)
    keys = zip(names.names, names.spelled_in(arrays), strict=True)
    texts, absent = set(features.categories), np.full(batch.num_rows, np.nan)
    columns = {name: to_column(arrays[key], as_text=name in texts) if key in arrays else absent for name, key in keys}
    return to_rows(columns, features)


def find_columns(present: Collection[str], wanted: Sequence[str], source: str) -> Sequence[str]:
    """Each wanted column as the table spells it."""
    keys = Names(wanted).spelled_in(present)
    if missing := [key for key in keys if key not in present]:
        lacks, has = (listed(list(map(quoted, names))) for names in (missing, present))
        raise InputError(f"{source} has no column {lacks}; it has {has or 'none'}")
    return keys


def leaf_arrays(batch: pa.RecordBatch, wanted: Names | None = None) -> dict[str, pa.Array]:
    """The columns, with the fields of structs and the keys of maps under dotted names. A fit gives no `wanted`."""
    columns = zip(batch.schema.names, batch.columns, strict=True)
    leaves = [leaf for name, array in columns for leaf in _leaves(name, array, wanted)]
    arrays = dict(leaves)
    if len(arrays) < len(leaves):
        [(name, _)] = Counter(name for name, _ in leaves).most_common(1)
        raise InputError(f"two columns are named {quoted(name)}; rename one")
    return arrays


def _leaves(name: str, array: pa.Array, wanted: Names | None) -> Iterator[tuple[str, pa.Array]]:
    children: Iterable[tuple[str, pa.Array]] = [(name, array)]
    if isinstance(array.type, pa.StructType):
        fields = [field.name for field in array.type]
        if not (may_wrap(fields) and (wanted is None or name in wanted)):
            children = zip([f"{name}.{field}" for field in fields], array.flatten(), strict=True)
    elif isinstance(array.type, pa.MapType) and (wanted is None or wanted.reach(name)):
        children = map_columns(name, array, wanted)
    for key, child in children:
        yield from [(key, child)] if key == name else _leaves(key, child, wanted)


def to_column(array: pa.Array, *, as_text: bool = False) -> Column:
    """`as_text` keeps cells as they are written, so that 007 and a 19-digit code survive as categories."""
    kind = array.type
    if kind.id in _FLOATS and not as_text:
        return _floats(array)
    if isinstance(array, pa.ExtensionArray):
        return to_column(array.storage, as_text=as_text)
    if pa.types.is_dictionary(kind):
        return to_column(array.dictionary_decode(), as_text=as_text)
    if pa.types.is_string_view(kind) or pa.types.is_time(kind):
        return to_column(array.cast(pa.large_string()), as_text=as_text)
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        parsed = None if as_text else _parsed(array)
        return _cells(array) if parsed is None else parsed
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        micros = array.cast(pa.timestamp("us", getattr(kind, "tz", None)), safe=False)
        return to_numpy(micros, "datetime64[us]", np.datetime64("NaT"))
    if pa.types.is_duration(kind):
        seconds: Column = _floats(array.cast(pa.int64())) / _TICKS_A_SECOND[kind.unit]
        return seconds
    if _is_numeric(kind):
        return _cells(array.cast(pa.string())) if as_text else _floats(array)
    if isinstance(kind, _LISTS) and _is_numeric(kind.value_type):
        return _vectors(array, _floats(array.flatten()))
    if isinstance(kind, pa.StructType):
        return _unwrapped(array)
    cells: list[Any] = array.to_pylist()
    return cells


def _unwrapped(structs: pa.StructArray) -> Column:
    fields = dict(zip([field.name for field in structs.type], structs.flatten(), strict=True))
    if fields.keys() == SPARK_VECTOR and set(fields["type"].unique().to_pylist()) <= {1, None}:
        return to_column(fields["values"])  # all dense, so none needs a Python object
    return [cell and unwrapped(cell) for cell in structs.to_pylist()]


def _is_numeric(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind))


def _parsed(texts: pa.Array) -> Column | None:
    """The numbers or vectors that the texts spell, or None if any of them needs a closer look."""
    if len(texts) > 16 and _parsed(texts[:16]) is None:  # a cast that fails goes on, at 1 µs a cell
        return None
    try:
        return _floats(texts)
    except pa.ArrowInvalid:
        texts = pc.ascii_trim_whitespace(texts)
    try:
        if not (pc.all(pc.starts_with(texts, "[")).as_py() and pc.all(pc.ends_with(texts, "]")).as_py()):
            return _floats(texts)
        lists = pc.split_pattern(pc.binary_slice(texts.cast(pa.large_binary()), 1, -1).cast(pa.large_string()), ",")
        return _vectors(lists, _floats(pc.ascii_trim_whitespace(lists.flatten())))
    except pa.ArrowInvalid:
        return None


def _cells(texts: pa.Array) -> list[Any]:
    encoded = texts.dictionary_encode()
    distinct = np.array([*encoded.dictionary.to_pylist(), None], dtype=object)
    cells: list[Any] = distinct[to_numpy(encoded.indices, "int32", -1)].tolist()
    return cells


def _vectors(lists: pa.Array, values: NDArray[Any]) -> Column:
    lengths = to_numpy(pc.list_value_length(lists).cast(pa.int64()), "int64", -1)
    if len(lengths) and lengths.min() == lengths.max() > 0:
        return values.reshape(len(lengths), -1)
    ends = np.cumsum(np.maximum(lengths, 0)).tolist()
    return [None if size < 0 else values[end - size : end] for size, end in zip(lengths.tolist(), ends, strict=True)]


def _floats(array: pa.Array) -> NDArray[Any]:
    if array.type.id not in _FLOATS:
        array = array.cast(pa.float32()) if pa.types.is_float16(array.type) else array.cast(pa.float64(), safe=False)
    return to_numpy(array, _FLOATS[array.type.id], np.nan)
