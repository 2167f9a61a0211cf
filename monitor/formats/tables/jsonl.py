"""JSON Lines files. Each line is read as a message from a topic would be."""

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import takewhile
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.errors import InputError
from monitor.formats.envelope import Envelope
from monitor.formats.json import JsonDecoder, parse_json
from monitor.formats.message_columns import collect_columns
from monitor.formats.records import open_message
from monitor.formats.tables.arrow import find_columns
from monitor.formats.tables.hive import Keys, lines_with
from monitor.formats.tables.times import to_seconds
from monitor.schema.cells import Invalid
from monitor.schema.features import Features
from monitor.schema.limits import MAX_MESSAGE_BYTES
from monitor.schema.names import Names, flatten
from monitor.schema.rows import Rows

_BATCH_BYTES = 2 * 1024 * 1024
_BAD_SHARE = 0.05
_FIELDS_SHOWN = 100
_ARRAY_OF_OBJECTS = re.compile(rb"\[\s*\{")
_BLANK = b" \t\r\n\xef\xbb\xbf"


class _Lines(NamedTuple):
    values: list[bytes]
    numbers: list[int]  # in the file, counting blank lines too
    last: bool


def jsonl_columns(
    stream: BinaryIO, source: str, keys: Keys, root: str | None, warn: Callable[[str], None]
) -> Iterator[Mapping[str, list[Any]]]:
    """A few bad lines, such as a last one that was cut short, are left out with a warning."""
    total = count = first = 0
    for lines in _batches(stream, source, keys):
        columns, faults = collect_columns(lines.values, parse_json, root)
        bad = [lines.numbers[index] for index, reason in faults.items() if reason != "not_a_row"]
        total, count, first = total + len(lines.values), count + len(bad), first or next(iter(bad), 0)
        if count > max(1, _BAD_SHARE * total) or count == total:
            raise _not_lines(source, count, total, first)
        if columns:
            yield columns
    if count:
        warn(f"{source}: {count:,} line(s) are not JSON objects and are left out; the first is line {first:,}.")


def jsonl_rows(
    stream: BinaryIO, source: str, keys: Keys, root: str | None, features: Features, time_column: str | None
) -> Iterator[tuple[Rows, NDArray[np.float64] | None]]:
    """A line may lack a field. A field that no line has is an error, though that shows only at the end of the file."""
    decoder = JsonDecoder(features, root)
    wanted = (*features.columns, *filter(None, [time_column]))
    envelope, names, clock = Envelope(root, wanted), Names(wanted), Names(wanted[-1:])
    required = Names(name for name in wanted if name not in features.optional)
    seen: dict[str, None] = {}
    for batch, lines in enumerate(_batches(stream, source, keys)):
        for value in takewhile(lambda _: not _has_all(seen, required), lines.values):
            fields = _fields(value, envelope, names, features)
            seen.update(dict.fromkeys(key for key in fields if key in names or len(seen) < _FIELDS_SHOWN))
        if not batch and not seen:
            _require_objects(lines, source, root)
        if lines.last:
            find_columns(seen, required.names, source)
        times = None
        if time_column:
            records = (_fields(value, envelope, names, features) for value in lines.values)
            times = to_seconds([record.get(clock.spelled_in(record)[0]) for record in records], time_column, source)
        yield decoder.decode(lines.values), times


def _fields(value: bytes, envelope: Envelope, names: Names, features: Features) -> dict[str, Any]:
    try:
        row = open_message(value, parse_json, envelope).row
        # A bare array stands for every feature.
        return dict.fromkeys(features.columns) if type(row) is list else flatten(row, names.__contains__)
    except Invalid:
        return {}


def _has_all(seen: dict[str, None], names: Names) -> bool:
    return all(key in seen for key in names.spelled_in(seen))


def _require_objects(lines: _Lines, source: str, root: str | None) -> None:
    _, faults = collect_columns(lines.values, parse_json, root)
    if all(faults.get(index) == "malformed" for index in range(len(lines.values))):
        raise _not_lines(source, len(faults), len(faults), lines.numbers[0])


def _batches(stream: BinaryIO, source: str, keys: Keys) -> Iterator[_Lines]:
    chunk, read = stream.read(_BATCH_BYTES), 0
    if b"\0" in chunk[:4]:
        raise UnicodeError
    if _ARRAY_OF_OBJECTS.match(chunk.lstrip(_BLANK)):
        raise InputError(f"{source} is one JSON array; write each object on a line of its own, as `jq -c '.[]'` does")
    while chunk:
        lines = (chunk + stream.readline(MAX_MESSAGE_BYTES + 1)).splitlines()
        if len(lines[-1]) > MAX_MESSAGE_BYTES:
            raise InputError(f"{source}: line {read + len(lines):,} is over the limit of {MAX_MESSAGE_BYTES >> 20} MiB")
        numbers = [number for number, line in enumerate(lines, read + 1) if line.strip(_BLANK)]
        chunk = stream.read(_BATCH_BYTES)
        if numbers:
            values = lines_with([lines[number - read - 1] for number in numbers], keys)
            yield _Lines(values, numbers, not chunk.strip(_BLANK))
        read += len(lines)


def _not_lines(source: str, bad: int, total: int, first: int) -> InputError:
    return InputError(
        f"{source} is not JSON Lines, with one UTF-8 object on each line: {bad:,} of its first {total:,} lines "
        f"cannot be read, from line {first:,} on"
    )
