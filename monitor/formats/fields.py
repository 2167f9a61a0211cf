"""Any fields of a message's rows, as they are written: to show beside a row, or as its time."""

from typing import Any

from monitor.formats.envelope import Envelope
from monitor.schema.cells import Invalid
from monitor.schema.names import Names, flatten


def row_fields(envelope: Envelope, value: bytes, names: Names) -> list[dict[str, Any]]:
    """For each entry that the message is decoded to, the fields that it has, or else that an envelope around it has."""
    try:
        opened = envelope.open(value)
    except Invalid:
        return [{}]
    shared: dict[str, Any] = {}
    for node in opened.nodes if opened.request else opened.nodes[:-1]:
        shared |= _found(node, names)
    return [shared | _found(row, names) for row in opened.rows]


def _found(node: Any, names: Names) -> dict[str, Any]:
    fields = flatten(node, names) if type(node) is dict else {}
    return {name: fields[key] for name, key in zip(names.names, names.spelled_in(fields), strict=True) if key in fields}
