"""Arrow's maps as a column for each key, as JSON's objects are."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.formats.tables.buffers import to_numpy
from monitor.schema.coerce import is_sparse
from monitor.schema.limits import MAX_FIELDS
from monitor.schema.names import Names


def map_columns(name: str, array: pa.MapArray, wanted: Names | None) -> Iterator[tuple[str, pa.Array]]:
    """A `wanted` key that no row has is null. With none wanted, a map whose keys are data stays whole."""
    lists = array.cast(pa.list_(pa.struct([array.type.key_field, array.type.item_field])))
    keys, items = lists.flatten().flatten()
    encoded = keys.cast(pa.large_string()).dictionary_encode()
    codes = {f"{name}.{key}": code for code, key in enumerate(encoded.dictionary.to_pylist())}
    if wanted is not None:
        codes = {key: codes.get(key, -1) for key in Names(wanted.under(name)).spelled_in(codes)}
    elif len(codes) > MAX_FIELDS or is_sparse(len(array), len(codes), len(keys)):
        yield name, array
        return
    lengths = to_numpy(pc.list_value_length(lists).cast(pa.int64()), "int64", 0)
    rows, found = np.repeat(np.arange(len(array)), lengths), to_numpy(encoded.indices, "int32", -1)
    order = found.argsort(kind="stable")
    edges = found[order].searchsorted(np.arange(len(encoded.dictionary) + 1))
    for key, code in codes.items():
        entries = order[edges[code] : edges[code + 1]] if code >= 0 else order[:0]
        places = np.full(len(array), -1)
        places[rows[entries]] = entries
        present = pa.py_buffer(np.packbits(places >= 0, bitorder="little"))
        yield key, items.take(pa.Array.from_buffers(pa.int64(), len(array), [present, pa.py_buffer(places)]))
