"""Where JSON messages of one kind hold a model's columns, learnt from one of them for a fast reader.

A fast reader parses each message by itself, so none can shift its neighbours. It gives no rows for a message that
does not fit the shape, and lists it for the general reader.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from monitor.formats.envelope import Opened
from monitor.formats.inference_logs import Guards
from monitor.formats.records import Draft
from monitor.schema.features import Features
from monitor.schema.names import KeyPath, Names, leaves

_AS_WRITTEN = (float, int, str, bool, list, type(None))


class FastReader(Protocol):
    def read(self, values: list[bytes]) -> tuple[Draft, list[int]]:
        """The rows of the messages that fit, and the indexes of the others."""


@dataclass(frozen=True)
class Shape:
    """Paths have their keys as the message spells them. In a request they start at a row, and else at the message."""

    numbers: tuple[KeyPath, ...] = ()
    vectors: tuple[tuple[KeyPath, int], ...] = ()  # the path () is a row without names
    beside: tuple[KeyPath, ...] = ()  # categories and outputs
    order: tuple[KeyPath, ...] = ()  # as they come in the message
    optional: frozenset[KeyPath] = frozenset()
    guards: Guards = field(default_factory=dict)
    rows_at: KeyPath | None = None  # the rows of a request, or its tensors
    columns: tuple[str, ...] = ()  # the name of each cell, where a row is an array
    tensors: tuple[tuple[str, tuple[int, ...]], ...] = ()  # the name of each, and its shape within a row


def shape_of(opened: Opened, features: Features, names: Names) -> Shape | None:
    """None unless the message holds every feature, as plain JSON."""
    request = opened.request
    if opened.embedded or not opened.rows or (request and not request.layout):
        return None
    shape = _row_shape(opened.rows[0], () if request else opened.path, features, names)
    if shape is None or request is None:
        return shape and replace(shape, guards=opened.guards)
    request = request.under(*opened.path)
    shape = replace(shape, guards=opened.guards | request.guards, rows_at=request.path, columns=request.columns)
    if request.layout != "tensors":
        return shape
    tensors = opened.nodes[-1]
    for key in request.path[len(opened.path) :]:
        tensors = tensors[key]
    if not all(type(tensor.get("shape")) is list and tensor["shape"][:1] == [len(request.rows)] for tensor in tensors):
        return None
    return replace(shape, tensors=tuple((tensor["name"], tuple(tensor["shape"][1:])) for tensor in tensors))


def _row_shape(row: Any, at: KeyPath, features: Features, names: Names) -> Shape | None:
    if type(row) is list:
        return Shape(vectors=((at, features.width),)) if len(row) == features.width else None
    if type(row) is not dict:
        return None
    cells = {path: cell for path, cell in leaves(row, names) if ".".join(path) in names}
    found = {".".join(path): at + path for path in cells}
    keys = dict(zip(names.names, names.spelled_in(found), strict=True))
    if not all(keys[name] in found for name in features.required):
        return None
    paths = [found.get(key) or (*at, *key.split(".")) for key in keys.values()]
    if len(set(paths)) < len(paths) or not all(is_as_written(row, path, cell) for path, cell in cells.items()):
        return None
    numbers, vectors = len(features.numbers), len(features.vectors)
    return Shape(
        numbers=tuple(paths[:numbers]),
        vectors=tuple((path, width) for path, (_, width) in zip(paths[numbers:], features.vectors, strict=False)),
        beside=tuple(paths[numbers + vectors :]),
        order=tuple(found.values()),
        optional=frozenset(path for name, path in zip(keys, paths, strict=True) if name in features.optional),
    )


def is_as_written(row: Any, path: KeyPath, cell: Any) -> bool:
    """Not converted by a schema, and not taken out of a wrapper."""
    for key in path:
        row = row.get(key) if type(row) is dict else None
    return row is cell and type(cell) in _AS_WRITTEN
