"""The arrays, lists and data frames that Python callers pass, as tables and matrices."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from monitor.config.model import ModelConfig
from monitor.errors import InputError
from monitor.schema.assemble import to_matrix
from monitor.schema.cells import Invalid
from monitor.schema.coerce import Column, record_columns
from monitor.schema.declared import declared_by_arrow, declared_by_dtypes
from monitor.schema.features import Features, Matrix, Table
from monitor.schema.infer_types import TypeInference
from monitor.schema.limits import MAX_FIELDS
from monitor.schema.names import UNNAMED, Names, flatten
from monitor.schema.plain_rows import plain_rows


class Frame(Protocol):
    """A pandas or Polars DataFrame, or an Arrow table."""

    @property
    def columns(self) -> Any: ...

    def __getitem__(self, name: Any, /) -> Any: ...


Data = ArrayLike | Frame | Mapping[str, Any] | Collection[Mapping[str, Any]]


def as_array(data: Any, width: int | None = None, unit: str = "features") -> Matrix:
    """One row or many, in float32 if that is what they are and otherwise in float64."""
    if hasattr(data, "nnz"):
        raise InputError(
            "sparse matrices are not supported: centring makes them dense, and without it the result is no PCA. "
            "Pass `.toarray()` if that fits in memory, or reduce them first, for example with TruncatedSVD"
        )
    try:
        array = np.ma.filled(data.astype(float), np.nan) if hasattr(data, "fill_value") else np.asarray(data)
        if array.dtype.kind in "cMm":
            raise TypeError(f"got {array.dtype}")
        array = array if array.dtype == np.float32 else array.astype(float, copy=False)
    except (OverflowError, TypeError, ValueError) as error:
        raise InputError("expected rows of equal length that hold only real numbers") from error
    if array.ndim not in (1, 2) or width not in (None, array.shape[-1]):
        raise InputError(f"expected rows of {width or 'several'} {unit}, but the shape is {array.shape}")
    return array


def as_table(data: Data, recipe: ModelConfig | None = None) -> Table:
    """By the rules that a file is read by."""
    columns = _named(data)
    if columns is not None:
        inference = TypeInference("the rows", recipe, live=False)
        is_arrow = hasattr(type(data), "column_names")
        inference.declare(declared_by_arrow(getattr(data, "schema", ())) if is_arrow else declared_by_dtypes(columns))
        return inference.table(_convert(_flat(columns) | _time_index(data, columns)), typed=True)
    array = as_array(data)
    if array.ndim != 2:
        raise InputError(f"expected a 2-D array with a row for each sample, but the shape is {array.shape}")
    return {UNNAMED: array}


def as_matrix(data: Data, features: Features) -> Matrix:
    """The rows in the order of the features; 1-D if `data` is a single row."""
    if isinstance(data, np.ndarray) and not data.dtype.names:
        return as_array(data, features.width)
    values = plain_rows(data, features)
    return by_columns(data, features) if values is None else values


def by_columns(data: Data, features: Features) -> Matrix:
    """As `as_matrix`, by the rules that a file is read by."""
    if (columns := _named(data)) is None:
        return as_array(data, features.width)
    widths = features.widths
    if features.vectors or not widths.keys() <= columns.keys():
        names = Names(widths)
        columns = _flat({key: cells for key, cells in columns.items() if key in names or names.reach(key)}, names)
    keys = Names(widths).spelled_in(columns)
    if absent := [key for key in keys if key not in columns]:
        if list(widths) == [UNNAMED] and hasattr(data, "columns"):
            return as_array(data, features.width)
        raise InputError(f"the rows lack {len(absent)} of the model's columns, the first being {absent[0]!r}")
    single = _is_one_value(columns[keys[0]]) or (not features.numbers and _is_one_vector(columns[keys[0]]))
    found = _convert({name: [columns[key]] if single else columns[key] for name, key in zip(widths, keys, strict=True)})
    values, problems = to_matrix(found, features)
    for row, (reason, name) in problems.items():
        raise InputError(f"row {row} cannot be read: {reason.replace('_', ' ')} in {name!r}")
    return values[0] if single else values


def _is_one_value(column: Any) -> bool:
    return not isinstance(column, list | tuple) and np.ndim(column) == 0


def _is_one_vector(column: Any) -> bool:
    return isinstance(next(iter(column), None), Real)


def _named(data: Any) -> dict[str, Any] | None:
    """The columns by name, or None for data whose columns have only positions."""
    if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
        return {str(name): [row.get(name) for row in data] for name in dict.fromkeys(n for row in data for n in row)}
    # A pandas Series with named labels is one row of a DataFrame.
    if isinstance(data, Mapping) or (
        hasattr(data, "to_frame") and isinstance(next(iter(getattr(data, "index", ())), 0), str)
    ):
        return {str(name): column for name, column in data.items()}
    if isinstance(data, np.ndarray):
        return {name: data[name] for name in data.dtype.names} if data.dtype.names else None
    names = list(data.column_names if hasattr(type(data), "column_names") else getattr(data, "columns", ()))
    if len(set(names)) < len(names):
        raise InputError(f"two columns are named {max(names, key=names.count)!r}")
    return {str(name): data[name] for name in names} or None


def _time_index(data: Any, columns: Collection[str]) -> dict[str, Any]:
    """A pandas index is no column, but one of times gives the order of the rows."""
    index: Any = getattr(data, "index", None)
    if getattr(getattr(index, "dtype", None), "kind", "") != "M" or (name := str(index.name or "index")) in columns:
        return {}
    return {name: index.values}


def _flat(columns: Mapping[str, Any], wanted: Names | None = None) -> dict[str, Any]:
    """With the fields of nested mappings, Arrow structs and maps under dotted names."""
    flat: dict[str, Any] = {}
    try:
        for name, column in flatten(dict(columns), wanted).items():
            cells = _cells(column)
            if cells.dtype == object and cells.ndim == 1 and _has_mapping(cells.tolist()):
                found = (dict(cell) if _is_mapping(cell) else cell for cell in _present(cells.tolist()))
                records = [flatten({name: None if isinstance(c, list) and not c else c}, wanted) for c in found]
                flat.update(record_columns(records, dict.fromkeys(key for record in records for key in record)))
            else:
                flat[name] = column if cells.dtype == object else cells[()]
    except Invalid:
        raise InputError(f"the rows hold more than the limit of {MAX_FIELDS:,} different fields") from None
    return flat


def _has_mapping(cells: list[Any]) -> bool:
    return not {dict, list}.isdisjoint(map(type, cells)) and any(map(_is_mapping, cells))


def _is_mapping(cell: Any) -> bool:
    """Arrow and pandas give a map as a list of pairs."""
    return type(cell) is dict or (type(cell) is list and bool(cell) and _is_entry(cell[0]))


def _is_entry(item: Any) -> bool:
    return type(item) is tuple and len(item) == 2 and type(item[0]) is str


def _cells(column: Any) -> NDArray[Any]:
    if type(getattr(column, "dtype", None)).__name__ == "Struct":  # which Polars would give as a matrix
        column = column.to_list()
    return np.fromiter(column, dtype=object) if isinstance(column, list | tuple) else np.asarray(column)


def _convert(columns: Mapping[str, Any]) -> dict[str, Column]:
    table = {name: _column(name, column) for name, column in columns.items()}
    if len(set(map(len, table.values()))) > 1:
        raise InputError("the columns differ in length")
    return table


def _column(name: str, column: Any) -> Column:
    array = _cells(column)
    if array.ndim not in (1, 2):
        raise InputError(f"column {name!r} must hold a number, a text or a vector for each row")
    if array.ndim == 2:
        return as_array(array)
    if array.dtype.kind in "iuf":
        return array.astype(float, copy=False)
    if array.dtype.kind == "m":
        seconds: Matrix = array / np.timedelta64(1, "s")
        return seconds
    return array if array.dtype.kind == "M" else _objects(_present(array.tolist()))


def _objects(cells: list[Any]) -> Column:
    kinds = set(map(type, cells)) - {type(None)}
    if bool not in kinds and all(issubclass(kind, Real | Decimal) for kind in kinds):
        with suppress(OverflowError):
            return np.array(cells, dtype=float)
    if kinds == {str}:
        return cells
    if all(issubclass(kind, list | tuple | np.ndarray) for kind in kinds):
        first = next(cell for cell in cells if cell is not None)
        gap = np.full(len(first), np.nan, dtype=np.float32)
        with suppress(InputError):
            if not isinstance(next(iter(first), 0), str | bool | np.bool_):
                return as_array([gap if cell is None else cell for cell in cells])
    return [cell.tolist() if isinstance(cell, np.ndarray | np.generic) else cell for cell in cells]


def _present(cells: list[Any]) -> list[Any]:
    if {str, type(None)}.issuperset(map(type, cells)):
        return cells
    return [None if _is_missing(cell) else cell for cell in cells]


def _is_missing(cell: Any) -> bool:
    return cell != cell if isinstance(cell, float) else type(cell).__name__ in ("NAType", "NaTType")
