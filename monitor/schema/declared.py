"""What a table says of its own columns, beyond how their values are stored."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

Declared = Mapping[str, Literal["category", "index", "period"]]


def declared_by_arrow(schema: Any) -> Declared:
    """By its dictionary types, and by the metadata that pandas leaves in it."""
    found: dict[str, Any] = {field.name: "category" for field in schema if hasattr(field.type, "index_type")}
    with suppress(AttributeError, LookupError, TypeError, ValueError):  # absent, or not as pandas writes it
        metadata = schema.pandas_metadata
        for column in metadata["columns"]:
            if kind := _kind(column["pandas_type"]) or _kind(column["numpy_type"]):
                found[column["field_name"]] = kind
        found |= {name: "index" for name in metadata["index_columns"] if isinstance(name, str)}
    return found


def declared_by_dtypes(columns: Mapping[str, Any]) -> Declared:
    """Of the columns of a pandas or Polars frame."""
    kinds: dict[str, Any] = {name: _kind(str(getattr(column, "dtype", ""))) for name, column in columns.items()}
    return {name: kind for name, kind in kinds.items() if kind}


def _kind(dtype: str) -> str | None:
    if dtype.lower().startswith(("categor", "enum")):
        return "category"
    return "period" if dtype.startswith("period") else None
