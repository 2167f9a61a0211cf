"""The tensors of the Open Inference Protocol (KServe v2, Triton, MLServer) as rows."""

import math
from typing import Any

from monitor.schema.cells import Invalid
from monitor.schema.names import Names


def are_tensors(items: list[Any]) -> bool:
    first = items[0] if items else None
    return type(first) is dict and {"name", "shape"} <= first.keys() and ("data" in first or "datatype" in first)


def tensor_rows(tensors: list[Any], names: Names, width: int) -> list[Any]:
    """Each row has a field for each tensor. Where the model knows none by name, the one of its width is the row."""
    if not all(type(tensor) is dict and type(tensor.get("name")) is str for tensor in tensors):
        raise Invalid("malformed")
    for tensor in tensors:
        _fill_in_shape(tensor)
    named = [tensor for tensor in tensors if tensor["name"] in names]
    if names.names and not named:
        fitting = [tensor for tensor in tensors if math.prod(_shape(tensor)[1:]) == width]
        fitting = fitting or [tensor for tensor in tensors if _shape(tensor) == [width]]
        if len(unnamed := fitting or tensors) == 1:
            return [[row] if type(row) in (int, float) else row for row in _cells(unnamed[0], _row_count(unnamed))]
    count, columns = _row_count(named or tensors), {}
    for tensor in tensors:
        try:
            columns[tensor["name"]] = _cells(tensor, count)
        except Invalid:  # as for a setting that the whole request shares
            if tensor["name"] in names or len(tensors) == 1:
                raise
    if not columns:
        raise Invalid("wrong_length")
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def shaped(data: Any, shape: Any, count: int | None = None) -> list[Any]:
    """The cells of `count` rows, by default the first dimension: scalars where a row has one value, else lists.

    `data` is in row-major order, and may be flat or nested.
    """
    if type(data) is not list or not _is_shape(shape):
        raise Invalid("malformed")
    count = (shape[0] if len(shape) > 1 else 1) if count is None else count
    if count != 1 and shape[:1] != [count]:
        raise Invalid("wrong_length")
    width = math.prod(shape) // (count or 1)
    if len(shape) > 1 and len(data) == count and list in set(map(type, data)):
        rows = [_flat(row, len(shape) - 2) for row in data]
        return [row[0] if type(row) is list and len(row) == width == 1 else row for row in rows]
    data = _flat(data, len(shape) - 1)
    if len(data) != count * width or (count and not width):
        raise Invalid("wrong_length")
    return data if width <= 1 else [data[at : at + width] for at in range(0, len(data), width)]


def _fill_in_shape(tensor: dict[str, Any]) -> None:
    """Some clients leave the first dimension at -1, as the model's metadata has it."""
    shape, data = tensor.get("shape"), tensor.get("data")
    if type(shape) is list and shape[:1] == [-1] and _is_shape(shape[1:]) and type(data) is list:
        nested = list in set(map(type, data))
        shape[0] = len(data) if nested else len(data) // (math.prod(shape[1:]) or 1)


def _row_count(tensors: list[Any]) -> int:
    """The first dimension. Tensors without a second are columns if they are of one length, and else one row."""
    shapes = list(map(_shape, tensors))
    if batched := [shape for shape in shapes if len(shape) > 1]:
        return max(batched, key=math.prod)[0]
    lengths = [math.prod(shape) for shape in shapes]
    return max(lengths) if lengths.count(max(lengths)) > 1 else 1


def _cells(tensor: dict[str, Any], count: int) -> list[Any]:
    data = tensor.get("data")
    if type(contents := tensor.get("contents")) is dict:  # over gRPC, with a list for each datatype
        data = next(filter(None, contents.values()), [])
    return shaped(data, tensor.get("shape"), count)


def _shape(tensor: dict[str, Any]) -> list[int]:
    return tensor["shape"] if _is_shape(tensor.get("shape")) else []


def _is_shape(shape: Any) -> bool:
    return type(shape) is list and len(shape) <= 8 and all(type(size) is int and size >= 0 for size in shape)


def _flat(items: Any, depth: int) -> Any:
    while depth > 0 and type(items) is list and set(map(type, items)) == {list}:
        items, depth = [item for inner in items for item in inner], depth - 1
    return items
