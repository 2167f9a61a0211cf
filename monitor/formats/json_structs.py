"""msgspec structs for JSON messages of a known layout. Decoding into one builds no dict and no key."""

from collections.abc import Callable
from typing import Any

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


def _field(key: str, factory: type | None, default: Any) -> Any:
    return msgspec.field(name=key, default_factory=factory) if factory else msgspec.field(name=key, default=default)
