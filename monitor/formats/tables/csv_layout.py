"""The delimiter, the header and the decimal mark of a delimited text file, from its first lines.

A title line defeats `csv.Sniffer`. Here the delimiter is the one that gives the most rows of one width.
"""

import csv
import logging
import re
from collections import Counter
from itertools import islice, pairwise
from typing import NamedTuple

from monitor.errors import InputError
from monitor.schema.cells import LEADING_ZERO, NO_NUMBER
from monitor.schema.limits import MAX_FIELDS, MAX_MESSAGE_BYTES
from monitor.schema.names import quoted

log = logging.getLogger(__name__)

_DELIMITERS = "\t;|,"  # a tie goes to the first, since commas are also found inside numbers and text
_SAMPLE_LINES, _SAMPLE_ROWS = 2000, 200
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")
# A mark shows that it is the decimal one in a cell where it could not be grouping thousands.
_CELL = r'(?m)(?:^|;)[ "]*({})[ "]*(?:;|$)'
_SHOWS = r"[-+]?(?![1-9]\d{{0,2}}[{0}]\d{{3}}(?![\deE]))\d[\d{1}' \xa0\u202f]*[{0}]\d+(?:[eE][-+]?\d+)?"
_EITHER = re.compile(_CELL.format(r"[-+]?[1-9]\d{0,2}\.\d{3}"))


class CsvLayout(NamedTuple):
    delimiter: str
    names: list[str]  # empty for a column that is not read: a row index, or one with nothing in it
    numeric: list[bool]  # whether each column's first cells are plain numbers
    lines_before: int  # title lines and the header
    decimal: str
    grouping: str  # the marks that are known to group thousands


class _Row(NamedTuple):
    cells: list[str]
    line: int  # its last


def find_layout(text: str, source: str) -> CsvLayout:
    lines = text.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    readings = {mark: _rows(lines, mark, source) for mark in _DELIMITERS if mark == "," or mark in text}
    if not readings[","]:
        raise InputError(f"{source} is empty")
    delimiter = max(readings, key=lambda mark: _commonest_width(readings[mark])[0] or (mark == ",") / 2)
    header, body = _split(readings[delimiter])
    if len(header.cells) > MAX_FIELDS:
        raise InputError(f"{source} has {len(header.cells):,} columns, over the limit of {MAX_FIELDS:,}")
    if _is_data(header.cells) and not _words_over_numbers(header, body):
        line = quoted(delimiter.join(header.cells))
        raise InputError(f"{source} has no header: line {header.line} is {line}. Put a line of column names above it")
    names = [re.sub(r"^Unnamed: \d+$", "", cell) for cell in (header.cells[0].removeprefix("# "), *header.cells[1:])]
    if body and _is_units(body[0], body[1:]):
        log.warning("%s: line %d has no number, so it is skipped as a line of units", source, body[0].line)
        header, body = body[0], body[1:]
    table = [row.cells for row in body if len(row.cells) == len(names)]
    numeric = [_is_plain([cells[i] for cells in table if cells[i]]) for i in range(len(names))]
    marks = _marks(";".join(cell for cells in table for cell in cells[:256]), delimiter)
    if delimiter == ";" and not marks[1]:  # these go with decimal commas, so a point has to show what it is
        marks = _marks(text, delimiter)
        if not marks[1] and (cell := _EITHER.search(text)):
            raise InputError(
                f"{source}: {quoted(cell[1])} could be {cell[1].replace('.', '')} or a fraction, as no cell shows the "
                "decimal mark. Save the file without thousands separators, or with commas between its columns"
            )
    return CsvLayout(delimiter, names, numeric, header.line, marks[0], marks[1] + "' \xa0\u202f’")


def _rows(lines: list[str], delimiter: str, source: str) -> list[_Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_MESSAGE_BYTES))
    reader = csv.reader((line + "\n" for line in lines), delimiter=delimiter)
    rows = (_Row(list(map(str.strip, cells)), reader.line_num) for cells in reader)
    try:
        return list(islice((row for row in rows if any(row.cells)), _SAMPLE_ROWS))
    except csv.Error as error:
        raise InputError(f"{source} is not a table: {error}") from None


def _commonest_width(rows: list[_Row]) -> tuple[int, int]:
    """How many rows have it, or 0 if it is a single cell, and the width."""
    count, width = max(((n, width) for width, n in Counter(len(row.cells) for row in rows).items()), default=(0, 0))
    return count * (width > 1), width


def _split(rows: list[_Row]) -> tuple[_Row, list[_Row]]:
    """The header is the first row as full as any, but for its first cell, or else the one above the first numbers."""
    width = _commonest_width(rows)[1]
    filled = [sum(map(bool, row.cells[1:])) if len(row.cells) == width else -1 for row in rows]
    at = filled.index(max(filled))
    if rows[at].cells[0].startswith("#") and filled[at + 1 : at + 2] == [max(filled)] and not _has_number(rows[at + 1]):
        at += 1  # a comment, and not a header as numpy writes one
    if at and _has_number(rows[at]) and 2 * filled[at - 1] >= filled[at] and not _has_number(rows[at - 1]):
        at -= 1  # it leaves a column unnamed
    if at and len((short := rows[at - 1]).cells) == width - 1 and _is_data(rows[at].cells):
        # Either the rows end with a delimiter, or they begin with a row name, as R writes them.
        trailing = not any(row.cells[-1] for row in rows[at:])
        return _Row([*short.cells, ""] if trailing else ["", *short.cells], short.line), rows[at:]
    return rows[at], rows[at + 1 :]


def _has_number(row: _Row) -> bool:
    return any(map(_NUMBER.fullmatch, row.cells))


def _is_data(cells: list[str]) -> bool:
    """Numbers can be names too: pandas' 0, 1, 2, some years, or the rising wavelengths of a spectrum."""
    numbers = [float(cell.replace(",", ".")) for cell in cells if _NUMBER.fullmatch(cell)]
    steps = [b - a for a, b in pairwise(numbers)]
    if steps and (set(steps) == {1} or (len(steps) >= 8 and min(steps) > 0)):
        return False
    vectors = any(re.match(r"\[\s*-?\d.*\]$", cell) for cell in cells)
    return vectors or 2 * len(numbers) >= sum(map(bool, cells)) or not all(value.is_integer() for value in numbers)


def _words_over_numbers(row: _Row, below: list[_Row]) -> bool:
    pairs = zip(row.cells, below[0].cells if below else (), strict=False)
    return any(a.lower() not in NO_NUMBER and not _NUMBER.fullmatch(a) and _NUMBER.fullmatch(b) for a, b in pairs)


def _is_units(row: _Row, below: list[_Row]) -> bool:
    numbers = any(re.match(r"\W*\d(?!/[a-z])", cell) for cell in row.cells)  # 1/s is a unit
    return not numbers and (set(row.cells) <= {"", "-"} or _words_over_numbers(row, below))


def _is_plain(cells: list[str]) -> bool:
    return bool(cells) and all(map(_NUMBER.fullmatch, cells[:20])) and not any(map(LEADING_ZERO.match, cells))


def _marks(cells: str, delimiter: str) -> tuple[str, str]:
    """The decimal mark and the other, if `cells`, between semicolons, show them. Else 1,234 is reported as unread."""
    comma, point = (two[0] in cells and re.search(_CELL.format(_SHOWS.format(*two)), cells) for two in (",.", ".,"))
    if comma and (delimiter != "," or not point):
        return ",", " " if point else "."
    return ".", " " if comma else "," if point else ""
