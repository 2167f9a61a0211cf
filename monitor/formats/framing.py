"""The prefix that Confluent's serializers put before a payload, to name its schema."""

from collections import defaultdict
from uuid import UUID

from monitor.schema.cells import Invalid

# Neither JSON nor Protobuf can begin with one of these, so a prefix is never mistaken for a payload.
_PREFIX_BYTES = {b"\x00": 5, b"\x01": 17}


def is_framed(value: bytes) -> bool:
    return value[:1] in _PREFIX_BYTES


def unframed(value: bytes) -> bytes:
    return value[_PREFIX_BYTES.get(value[:1], 0) :]


def by_frame(values: list[bytes]) -> list[range] | list[list[int]]:
    """The indexes of the messages with each prefix, and of those with none."""
    lowest, highest = min(values), max(values)
    if lowest and _frame(lowest) == _frame(highest):
        return [range(len(values))]
    groups = defaultdict[bytes, list[int]](list)
    for index, frame in enumerate(map(_frame, values)):
        groups[frame].append(index)
    return list(groups.values())


def _frame(value: bytes) -> bytes:
    return value[: _PREFIX_BYTES.get(value[:1], 0)]


def split_frame(value: bytes) -> tuple[int | UUID, bytes]:
    """The schema's id and the payload."""
    size = _PREFIX_BYTES.get(value[:1])
    if size is None or len(value) < size:
        raise Invalid("malformed")
    return UUID(bytes=value[1:size]) if value[0] else int.from_bytes(value[1:size]), value[size:]
