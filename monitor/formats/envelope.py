"""Finds a message's rows: inside a CloudEvent, a Connect or Debezium envelope, a request, or a configured path."""

import base64
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from monitor.formats.inference_logs import PROTOCOL_KEYS, Guards, Request, Requests
from monitor.formats.json_text import parse_json
from monitor.formats.logical_types import json_converter
from monitor.schema.cells import Invalid
from monitor.schema.limits import MAX_MESSAGE_BYTES
from monitor.schema.names import KeyPath, Names, fold

# Bytes to dicts, lists and scalars. Raises Invalid for a bad message.
Parse = Callable[[bytes], Any]

LIVE = ("c", "u")  # Debezium's create and update
SNAPSHOT = "r"
_OPERATIONS = (*LIVE, SNAPSHOT, "d", "t", "m")
MARKERS = ("__op", "__deleted")  # what Debezium's flattening transform adds to a row
# With one of these, whether a message is a plain row depends on its values.
ENVELOPE_KEYS = frozenset({"op", "payload", "specversion", *MARKERS, *PROTOCOL_KEYS})
_ANSWERS = ("inference.response", "serving.feedback")  # how the types of KServe's and Seldon's events end


@dataclass
class Opened:
    nodes: list[Any]  # the message, and then what each key of `path` leads to
    path: KeyPath = ()
    guards: Guards = field(default_factory=dict)
    request: Request | None = None  # unless the last node is the one row
    typed: bool = False  # it carries a schema
    embedded: bool = False  # the path leads through JSON that is held as text
    time: Any = None  # that of its CloudEvent

    @property
    def rows(self) -> list[Any]:
        """Each a dict or a list, unless it is invalid."""
        return self.request.rows if self.request else self.nodes[-1:]

    def enter(self, key: str, node: Any) -> None:
        if type(node) is str and node.lstrip().startswith(("{", "[")):
            node, self.embedded = parse_json(node.encode(errors="replace")), True
        self.nodes.append(node)
        self.path += (key,)

    def back_to(self, depth: int) -> None:
        self.nodes, self.path = self.nodes[: depth + 1], self.path[:depth]

    def require(self, key: str, allowed: tuple[Any, ...]) -> None:
        if self.nodes[-1][key] not in allowed:
            raise Invalid("not_a_row")
        self.guards[*self.path, key] = allowed


class Envelope:
    """`names` are a model's numeric columns, and `width` is its width.

    Where the names spell out an envelope's keys, as in `after.x`, it stays around the row.
    """

    def __init__(
        self,
        parse: Parse,
        root: str | None,
        names: Iterable[str] = (),
        width: int = 0,
        operations: Collection[str] = LIVE,
    ) -> None:
        names = tuple(names)
        self._parse, self._operations = parse, tuple(operations)
        self._root = [Names([key]) for key in root.split(".")] if root else []
        self._kept = {fold(name).partition(".")[0] for name in names if "." in name}
        self._requests = Requests(names, width)
        # No format spells a row in less. It bounds the matrix that a message of empty rows would ask for.
        self._row_bytes = 3 + max(width, 2) / 4

    def open(self, value: bytes) -> Opened:
        if len(value) > MAX_MESSAGE_BYTES:
            raise Invalid("too_large")
        opened = Opened([message := self._parse(value)])
        if type(message) is dict and not ENVELOPE_KEYS.isdisjoint(message):
            _open_cloud_event(opened)
            _open_connect(opened)
            self._open_debezium(opened)
        if self._root:
            self._go_to_root(opened)
        elif self._kept and opened.path:
            opened.back_to(next((i for i, key in enumerate(opened.path) if key in self._kept), len(opened.path)))
        if type(opened.nodes[-1]) not in (dict, list):
            raise Invalid("malformed")
        opened.request = self._requests.find(opened.nodes[-1])
        if opened.request and len(opened.rows) > max(1, len(value) / self._row_bytes):
            raise Invalid("wrong_length")
        return opened

    def _open_debezium(self, opened: Opened) -> None:
        if _is_change_event(event := opened.nodes[-1]):
            opened.require("op", self._operations)
            opened.enter("after", event.get("after"))
        if (row := opened.nodes[-1]) is None:
            raise Invalid("not_a_row")
        for key, allowed in zip(MARKERS, (self._operations, ("false", False)), strict=True):
            if type(row) is dict and key in row:
                opened.require(key, allowed)

    def _go_to_root(self, opened: Opened) -> None:
        """The configured path may start at the message, or inside any of its envelopes."""
        for depth, node in enumerate(opened.nodes):
            if steps := self._follow(node):
                opened.back_to(depth)
                for step in steps:
                    opened.enter(*step)
                return
        raise Invalid("not_a_row" if self._requests.is_response(opened.nodes[-1]) else "no_features")

    def _follow(self, node: Any) -> list[tuple[str, Any]]:
        steps = []
        for step in self._root:
            if type(node) is not dict or (key := step.spelled_in(node)[0]) not in node:
                return []
            steps.append((key, node := node[key]))
        return steps


def _open_cloud_event(opened: Opened) -> None:
    """The structured mode. In the binary mode, the message is the event's data."""
    event = opened.nodes[-1]
    if "specversion" not in event or type(event.get("type")) is not str:
        return
    opened.require("type", () if event["type"].endswith(_ANSWERS) else (event["type"],))
    opened.time = event.get("time")
    if "data_base64" in event:
        try:
            data = base64.b64decode(event["data_base64"])
        except (TypeError, ValueError):
            raise Invalid("malformed") from None
        opened.enter("data", parse_json(data))
        opened.embedded = True
    elif "data" in event:
        opened.enter("data", event["data"])


def _open_connect(opened: Opened) -> None:
    node = opened.nodes[-1]
    if type(node) is not dict or not {"schema", "payload"} <= node.keys():
        return
    if len(node) == 2 or (type(node["schema"]) is dict and "fields" in node["schema"]):
        if convert := json_converter(node["schema"]):
            node["payload"] = convert(node["payload"])
        opened.enter("payload", node["payload"])
        opened.typed = True


def _is_change_event(row: Any) -> bool:
    """A plain row may have fields named `op`, `source` or `after` too, but not objects in them."""
    if type(row) is not dict or row.get("op") not in _OPERATIONS:
        return False
    return any(type(row.get(key)) is dict for key in ("after", "before", "source")) or row.get("after", 0) is None
