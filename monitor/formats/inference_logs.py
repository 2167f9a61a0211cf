"""Finds the rows in a model server's request, and tells its responses."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from monitor.formats.tensors import are_tensors, shaped, tensor_rows
from monitor.schema.cells import Invalid
from monitor.schema.names import UNNAMED, KeyPath, Names, fold, leaves

Guards = dict[KeyPath, tuple[Any, ...]]  # fields that decided how a message is read, each with the values that do so

_REQUEST_KEYS = ("instances", "inputs", "dataframe_split", "dataframe_records", "data")
_RESPONSE_KEYS = ("predictions", "outputs", "error")
PROTOCOL_KEYS = frozenset({*_REQUEST_KEYS, *_RESPONSE_KEYS, "ndarray"})
_SETTINGS = ("parameters", "params", "meta", "index", "shape")
_SELDON_ROUTE = ("requestPath", "routing", "metrics")
_SELDON_CLASS = re.compile(r"t:\d+")
_EPOCH = 1e9  # a larger number is most likely a time


@dataclass(frozen=True)
class Request:
    rows: list[Any]  # each an object, or an array that matches a model by its width
    # How the message holds them, if a fast reader can take it: as they are, as arrays under `columns`, or as tensors.
    layout: Literal["rows", "columns", "tensors"] | None = None
    path: KeyPath = ()
    columns: tuple[str, ...] = ()
    guards: Guards = field(default_factory=dict)

    def under(self, *keys: str) -> "Request":
        guards = {(*keys, *path): allowed for path, allowed in self.guards.items()}
        return replace(self, path=(*keys, *self.path), guards=guards)


class Requests:
    """`names` are a model's numeric columns and `width` their width. A first fit has neither."""

    def __init__(self, names: Iterable[str], width: int) -> None:
        self._names, self._width = Names(names), width
        self._roots = {fold(name).partition(".")[0] for name in self._names.names}

    def find(self, node: Any) -> Request | None:
        """None for a message that is one plain row. Raises Invalid for a response, or a request that is unsound."""
        if type(node) is list:
            return self._listed(node)
        if type(node) is not dict or PROTOCOL_KEYS.isdisjoint(node) or self._is_plain_row(node):
            return None
        for key in _REQUEST_KEYS:
            if key in node and not self._names.reach(key) and (found := self._at(node, key)):
                return found
        if "ndarray" in node:
            return self._seldon(node, None)
        if self.is_response(node):
            raise Invalid("not_a_row")
        return None

    def is_response(self, node: Any) -> bool:
        if type(node) is not dict or not self._roots.isdisjoint(_RESPONSE_KEYS & node.keys()):
            return False
        if not node.keys().isdisjoint(_REQUEST_KEYS):  # a row that was logged together with its prediction
            return False
        answers = any(type(node.get(key)) in (list, dict) for key in ("predictions", "outputs"))
        return (answers or node.keys() == {"error"}) and not self._is_plain_row(node)

    def _is_plain_row(self, node: dict[str, Any]) -> bool:
        """Whether it has features of its own, beside fields that happen to be named as a request's are."""
        others = {key: value for key, value in node.items() if key not in PROTOCOL_KEYS}
        if self._roots:
            return any(fold(key).partition(".")[0] in self._roots for key in others)
        cells = [cell for path, cell in leaves(others) if path[0] not in _SETTINGS]
        if node.keys().isdisjoint(_REQUEST_KEYS) and type(node.get("outputs")) is dict:  # a response's are lists
            cells += [cell for cell in node["outputs"].values() if type(cell) is not list]
        cells = [item for cell in cells if type(cell) is list for item in cell[:2]] * ("columns" not in node) + cells
        return sum(type(cell) in (int, float) and abs(cell) < _EPOCH for cell in cells) >= 2

    def _at(self, node: dict[str, Any], key: str) -> Request | None:
        inner, found = node[key], None
        if key == "data" and "columns" in node:
            return self._named(node, "columns", "data")
        if type(inner) is list and key != "data":
            found = self._listed(inner, declared=True)
        elif type(inner) is dict and key == "data":
            found = self._seldon(inner, node.get("meta"))
            if found and not found.columns:  # with no names to go by, only `meta` tells a response
                found = found.under(key)
                return replace(found, guards=found.guards | {("meta", name): (None,) for name in _SELDON_ROUTE})
        elif type(inner) is dict and key == "dataframe_split":
            found = self._named(inner, "columns", "data")
        elif type(inner) is dict and key == "inputs":
            found = self._columnar(inner, signed="signature_name" in node)
        return found and found.under(key)

    def _listed(self, items: list[Any], *, declared: bool = False) -> Request | None:
        """An array of rows, unless it is one row of numbers, perhaps with a bad cell."""
        if are_tensors(items):
            return Request(tensor_rows(items, self._names, self._width), "tensors")
        if not items:
            return Request([]) if declared else None
        if declared and (name := self._unknown_tensor(items[0])) is not None:
            return Request([item.get(name, item) if type(item) is dict else item for item in items])
        if type(items[0]) in (list, dict):
            return Request(items, "rows")
        if {list, dict}.isdisjoint(map(type, items)):
            return None
        rows = (type(item) is dict or (type(item) is list and len(item) == self._width) for item in items)
        return Request(items) if declared or any(rows) else None

    def _unknown_tensor(self, row: Any) -> str | None:
        """The name of a row's only field, if that is of the model's width and the model knows no such name."""
        if type(row) is not dict or len(row) != 1 or not self._width:
            return None
        [(name, cell)] = row.items()
        return name if type(cell) is list and len(cell) == self._width and name not in self._names else None

    def _named(self, node: dict[str, Any], names_key: str, rows_key: str) -> Request | None:
        """Arrays, with the names of their cells beside them."""
        rows, names = node.get(rows_key), node.get(names_key)
        if type(rows) is not list or not (names is None or type(names) is list):
            return None
        many = not rows or list in set(map(type, rows))
        found = self._labelled(rows if many else [rows], names or [])
        layout = found.layout if many else None
        return replace(found, layout=layout, path=(rows_key,), guards={(names_key,): (names,)})

    def _labelled(self, rows: list[Any], names: list[Any]) -> Request:
        columns = tuple(map(str, names))
        # pandas numbers the columns of a bare array, and a model that was fitted on one knows no names.
        nameless = names == list(range(len(names))) or self._names.names == (UNNAMED,)
        if nameless and not any(name in self._names for name in columns):
            return Request(rows, "rows")
        if len(set(columns)) < len(columns):
            raise Invalid("malformed")
        return Request([_record(columns, row) for row in rows], "columns", columns=columns)

    def _seldon(self, data: dict[str, Any], meta: Any) -> Request | None:
        """A response has the same form as a request, with the names of classes and with `meta`."""
        if "ndarray" not in data and type(data.get("tensor")) is not dict:
            return None
        names = list(map(str, data["names"])) if type(data.get("names")) is list else []
        routed = type(meta) is dict and any(meta.get(key) for key in _SELDON_ROUTE)
        other = bool(names) and meta is not None and bool(self._roots) and len(names) != self._width
        classes = bool(names) and all(map(_SELDON_CLASS.fullmatch, names))
        if (routed or other or classes) and not any(name in self._names for name in names):
            raise Invalid("not_a_row")
        if "ndarray" in data:
            return self._named(data, "names", "ndarray")
        cells = shaped(data["tensor"].get("values"), data["tensor"].get("shape"))
        return Request(self._labelled([cell if type(cell) is list else [cell] for cell in cells], names).rows)

    def _columnar(self, columns: dict[str, Any], *, signed: bool) -> Request | None:
        """TensorFlow Serving's other form. To a first fit, flat lists without a signature are vectors of one row."""
        lists = columns.values()
        if set(map(type, lists)) != {list} or len(set(map(len, lists))) > 1:
            return None
        if not (self._roots or signed) and not any(list in map(type, cells[:1]) for cells in lists):
            return None
        known = not self._roots or len(columns) > 1 or any(name in self._names for name in columns)
        rows = ([_scalar(cell) for cell in cells] for cells in zip(*lists, strict=True))
        return Request([dict(zip(columns, cells, strict=True)) if known else cells[0] for cells in rows])


def _record(columns: tuple[str, ...], row: Any) -> Any:
    if type(row) is not list:
        return Invalid("malformed")
    return dict(zip(columns, row, strict=True)) if len(row) == len(columns) else Invalid("wrong_length")


def _scalar(cell: Any) -> Any:
    return cell[0] if type(cell) is list and len(cell) == 1 else cell
