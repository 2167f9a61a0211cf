"""JSON Lines files. Each line is read as a message from a topic would be."""

import io
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple

from monitor.errors import InputError
from monitor.formats.envelope import Envelope
from monitor.formats.fields import row_fields
from monitor.formats.json import JsonDecoder
from monitor.formats.json_text import parse_json
from monitor.formats.message_columns import Collected, collect_columns, skipped_note
from monitor.formats.tables.hive import Keys, lines_with
from monitor.schema.cells import Invalid
from monitor.schema.features import Features
from monitor.schema.limits import MAX_MESSAGE_BYTES
from monitor.schema.names import Names, flatten
from monitor.schema.rows import Rows

_BATCH_BYTES = 2 * 1024 * 1024
_BAD_SHARE = 0.05
_ARRAY_OF_OBJECTS = re.compile(rb"\[\s*\{[^\n]*(\n|\Z)")
_BLANK = b" \t\r\n\xef\xbb\xbf"


class _Lines(NamedTuple):
    values: list[bytes]
    numbers: list[int]  # in the file, counting blank lines too


class JsonLines(NamedTuple):
    stream: BinaryIO
    source: str  # its name
    keys: Keys
    root: str | None

    def columns(self, names: Sequence[str], warn: Callable[[str], None]) -> Iterator[Collected]:
        """A few bad lines or rows, such as a last one that was cut short, are left out with a warning."""
        good = bad = first = garbled = skipped = 0
        example = b""
        for lines in self._batches():
            garbled = garbled or next((n for n, v in zip(lines.numbers, lines.values, strict=True) if _garbled(v)), 0)
            found = collect_columns(lines.values, parse_json, self.root, names)
            if found.faults and not first:
                first, example = lines.numbers[found.faults[0][0]], lines.values[found.faults[0][0]]
            good, bad = good + found.rows, bad + len(found.faults)
            if bad and (bad > max(1, _BAD_SHARE * (good + bad)) or not good):
                raise self._not_lines(bad, good + bad, first, example)
            skipped += found.skipped
            warn(found.note)
            if found.columns:
                yield found
        if skipped and not good:
            warn(f"{self.source}: {skipped_note(skipped)}")
        if garbled:
            warn(f"{self.source}: line {garbled:,} is not UTF-8, so some letters are lost; save the file as UTF-8.")
        if bad:
            warn(f"{self.source}: {bad:,} line(s) or row(s) are unreadable and left out; the first is line {first:,}.")

    def rows(self, features: Features, fields: Sequence[str]) -> Iterator[tuple[Rows, dict[str, list[Any]]]]:
        decoder, envelope, names = JsonDecoder(features, self.root), self._envelope(features), Names(fields)
        for lines in self._batches():
            found = [row for value in lines.values for row in row_fields(envelope, value, names)] if fields else []
            yield decoder.decode(lines.values), {name: [row.get(name) for row in found] for name in fields}

    def names(self, features: Features, fields: Sequence[str]) -> Iterator[Collection[str]]:
        """The columns of each row in turn. A row without names stands for every feature."""
        envelope, wanted, others = self._envelope(features), Names(features.columns), Names(fields)
        for batch, lines in enumerate(self._batches()):
            malformed = 0
            for value in lines.values:
                try:
                    rows = envelope.open(value).rows
                except Invalid as invalid:
                    malformed += invalid.reason == "malformed"
                    continue
                for row in rows:
                    yield features.columns if type(row) is list else _names(row, wanted)
                yield from row_fields(envelope, value, others) if fields else ()
            if not batch and malformed == len(lines.values):
                raise self._not_lines(malformed, malformed, lines.numbers[0], lines.values[0])

    def _envelope(self, features: Features) -> Envelope:
        return Envelope(parse_json, self.root, features.widths, features.width)

    def _batches(self) -> Iterator[_Lines]:
        chunk, read = self.stream.read(_BATCH_BYTES), 0
        if b"\0" in chunk[:4]:
            raise UnicodeError
        start = _ARRAY_OF_OBJECTS.match(chunk.lstrip(_BLANK))
        if start and not start[0].rstrip().endswith(b"]"):
            raise InputError(
                f"{self.source} is one JSON array; write each object on a line of its own, as `jq -c '.[]'` does"
            )
        while chunk:
            lines = _lines(chunk + self.stream.readline(MAX_MESSAGE_BYTES + 1))
            if len(lines[-1]) > MAX_MESSAGE_BYTES:
                line = read + len(lines)
                raise InputError(f"{self.source}: line {line:,} is over the limit of {MAX_MESSAGE_BYTES >> 20} MiB")
            if numbers := [number for number, line in enumerate(lines, read + 1) if line.lstrip(_BLANK)]:
                yield _Lines(lines_with([lines[number - read - 1] for number in numbers], self.keys), numbers)
            chunk, read = self.stream.read(_BATCH_BYTES), read + len(lines)

    def _not_lines(self, bad: int, total: int, first: int, example: bytes) -> InputError:
        problem = "is not JSON Lines, with one UTF-8 message on each line"
        with suppress(Invalid):
            if type(parse_json(example)) in (dict, list):
                problem = "has JSON that is no row, or a request whose rows do not fit their shape or their names"
        counted = f"{bad:,} of its first {total:,} lines or rows cannot be read, from line {first:,} on"
        return InputError(f"{self.source} {problem}: {counted}")


def _lines(text: bytes) -> list[bytes]:
    """`splitlines` is several times slower, so it is kept for the line ends that need it."""
    return text.splitlines() if b"\r" in text else [line.rstrip(b"\n") for line in io.BytesIO(text)]


def _garbled(line: bytes) -> bool:
    return not line.isascii() and line.decode(errors="ignore").encode() != line


def _names(row: Any, wanted: Names) -> Collection[str]:
    with suppress(Invalid):
        return flatten(row) | flatten(row, wanted) if type(row) is dict else ()
    return flatten(row, wanted)
