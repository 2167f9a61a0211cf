"""msgspec structs for JSON messages of a known layout. Decoding into one builds no dict and no key."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import msgspec
from msgspec.structs import astuple

from monitor.schema.names import KeyPath

Cells = Callable[[Any], tuple[Any, ...]]

MISFITS = (msgspec.DecodeError, RecursionError, UnicodeError)


def message_struct(
    kinds: dict[KeyPath, Any], defaults: dict[KeyPath, Any], at: KeyPath = (), *, closed: bool
) -> tuple[type, Cells, list[KeyPath]]:
    """A struct for the paths, a function that lists an instance's cells, and the path of each cell.

    It requires each path that has no default. If `closed`, it refuses every other key.
    """
    own = {path[0]: kind for path, kind in kinds.items() if len(path) == 1}
    groups: dict[str, dict[KeyPath, Any]] = {}
    for path, kind in kinds.items():
        if len(path) > 1:
            groups.setdefault(path[0], {})[path[1:]] = kind
    inner = {key: message_struct(group, defaults, (*at, key), closed=closed) for key, group in groups.items()}
    # An object may be absent if all that is in it may be.
    empty = {key: inner[key][0] for key in inner if not closed and all((*at, key, *p) in defaults for p in groups[key])}
    fields = [
        (f"f{i}", kind, _field(key, empty.get(key), defaults.get((*at, key), msgspec.NODEFAULT)))
        for i, (key, kind) in enumerate([*own.items(), *((key, kind) for key, (kind, _, _) in inner.items())])
    ]
    message = msgspec.defstruct("Message", fields, kw_only=True, forbid_unknown_fields=closed, gc=False)
    paths: list[KeyPath] = [(key,) for key in own]
    paths += [(key, *path) for key, (_, _, below) in inner.items() for path in below]
    nested = [(place, cells) for place, (_, cells, _) in enumerate(inner.values(), len(own))]

    def all_cells(instance: Any) -> tuple[Any, ...]:
        values = astuple(instance)
        row = values[: len(own)]
        for place, cells in nested:
            row += cells(values[place])
        return row

    return message, all_cells if nested else astuple, paths


def array_struct(columns: Sequence[str], kinds: dict[KeyPath, Any]) -> tuple[type, Cells, list[KeyPath]]:
    """As `message_struct`, for a row that is an array with a cell for each of these names."""
    if any(len(path) > 1 and path[0] in columns for path in kinds):
        raise ValueError
    fields = [(f"f{i}", kinds.get((name,), msgspec.Raw)) for i, name in enumerate(columns)]
    row = msgspec.defstruct("Row", fields, array_like=True, forbid_unknown_fields=True, gc=False)
    return row, astuple, [(name,) for name in columns]


def guard_type(allowed: tuple[Any, ...]) -> Any:
    """The type of a field that must hold one of these texts, or else exactly this one list of names."""
    if type(names := allowed[0]) is not list:
        return Literal[tuple(value for value in allowed if isinstance(value, str))]
    if not set(map(type, names)) <= {str, int}:
        raise ValueError
    return tuple.__class_getitem__(tuple(Literal[name] for name in names))


def _field(key: str, factory: type | None, default: Any) -> Any:
    return msgspec.field(name=key, default_factory=factory) if factory else msgspec.field(name=key, default=default)
