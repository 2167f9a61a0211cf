"""Works out from its first lines how a delimited text file is laid out.

`csv.Sniffer` goes by character counts, so a title line defeats it. Here the `csv` module parses the lines with each
delimiter, and the one that gives the most rows of one width wins.
"""

import csv
import logging
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import islice, pairwise

from monitor.errors import InputError
from monitor.schema.cells import LEADING_ZERO, NO_NUMBER
from monitor.schema.limits import MAX_FIELDS, MAX_MESSAGE_BYTES
from monitor.schema.names import quoted

log = logging.getLogger(__name__)

_DELIMITERS = "\t;|,"  # a tie goes to the first, since commas are also found inside numbers and text
_SAMPLE_LINES, _SAMPLE_ROWS = 2000, 200

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")
_STARTS_AS_NUMBER = re.compile(r"\W*\d(?!/[a-z])")  # 1/s is a unit
_INDEX = re.compile(r"(Unnamed: \d+)?")
# A mark shows that it is the decimal one where it could not be grouping thousands.
_DECIMAL = r"[-+]?(?![1-9]\d{{0,2}}{0}\d{{3}}$)(\d[\d{1}' \xa0\u202f]*){0}\d+([eE][-+]?\d+)?"
_DECIMAL_COMMA = re.compile(_DECIMAL.format(",", "."))
_DECIMAL_POINT = re.compile(_DECIMAL.format(r"\.", ","))
_POINT_OR_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
_SPACES = "' \xa0\u202f’"


@dataclass(frozen=True)
class CsvLayout:
    delimiter: str
    names: list[str]  # empty for a column that is not read: a row index, or one with nothing in it
    numeric: list[bool]  # whether each column's first cells are plain numbers
    lines_before: int  # title lines and the header
    decimal: str
    grouping: str  # the marks that are known to group thousands
    shown: bool  # whether any cell has shown the decimal mark


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    line: int  # its last

    @property
    def filled(self) -> int:
        """Not counting the first cell, which is a title's only one and is blank in a pandas header."""
        return sum(map(bool, self.cells[1:]))

    @property
    def has_number(self) -> bool:
        return any(map(_NUMBER.fullmatch, self.cells))


def find_layout(text: str, source: str) -> CsvLayout:
    delimiter, rows = _best_reading(text.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES], source)
    header, body = _split(rows)
    if len(header.cells) > MAX_FIELDS:
        raise InputError(f"{source} has {len(header.cells):,} columns, over the limit of {MAX_FIELDS:,}")
    if _is_data(header.cells) and not _words_over_numbers(header, body):
        raise InputError(
            f"{source} has no header: line {header.line} is {quoted(delimiter.join(header.cells))}. "
            "Put a line of column names above the rows"
        )
    names, before = ["" if _INDEX.fullmatch(cell) else cell for cell in header.cells], header.line
    if body and _is_units(body[0], body[1:]):
        log.warning("%s: line %d has no number, so it is skipped as a line of units", source, body[0].line)
        before, body = body[0].line, body[1:]
    cells = {cell for row in body for cell in row.cells[:256]}
    return CsvLayout(delimiter, names, _numeric(body, len(names)), before, *_marks(cells, delimiter))


def with_marks(layout: CsvLayout, chunk: str, source: str) -> CsvLayout:
    """Semicolons go with decimal commas, so such a file has to show that a point is its decimal mark."""
    if layout.shown or layout.delimiter != ";" or not ("." in chunk or "," in chunk):
        return layout
    cells = dict.fromkeys(cell.strip(' "') for cell in chunk.replace("\n", ";").split(";"))
    decimal, grouping, shown = _marks(cells, ";")
    if not shown and (cell := next(filter(_POINT_OR_THOUSANDS.fullmatch, cells), None)):
        raise InputError(
            f"{source}: {quoted(cell)} could be {cell.replace('.', '')} or a fraction, as no cell shows the decimal "
            "mark. Save the file without thousands separators or, if the point is decimal, with commas between columns"
        )
    return replace(layout, decimal=decimal, grouping=grouping, shown=shown)


def _best_reading(lines: list[str], source: str) -> tuple[str, list[_Row]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_MESSAGE_BYTES))
    present = {*filter("".join(lines).__contains__, _DELIMITERS), ","}
    try:
        readings = [(delimiter, _rows(lines, delimiter)) for delimiter in _DELIMITERS if delimiter in present]
    except csv.Error as error:
        raise InputError(f"{source} is not a table: {error}") from None
    best = max(readings, key=lambda reading: _fit(reading[1]))
    delimiter, rows = best if _fit(best[1]) else readings[-1]
    if not rows:
        raise InputError(f"{source} is empty")
    return delimiter, rows


def _rows(lines: list[str], delimiter: str) -> list[_Row]:
    reader = csv.reader((line + "\n" for line in lines), delimiter=delimiter)
    rows = (_Row(list(map(str.strip, cells)), reader.line_num) for cells in reader)
    return list(islice((row for row in rows if any(row.cells)), _SAMPLE_ROWS))


def _width(rows: list[_Row]) -> int:
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _fit(rows: list[_Row]) -> int:
    width = _width(rows)
    return sum(len(row.cells) == width for row in rows) if width > 1 else 0


def _split(rows: list[_Row]) -> tuple[_Row, list[_Row]]:
    """The header is the first row as full as any. It may be a cell short of the others."""
    width = _width(rows)
    table = [row for row in rows if len(row.cells) == width]
    fullest = max(row.filled for row in table)
    at = next(i for i, row in enumerate(rows) if len(row.cells) == width and row.filled == fullest)
    if at and rows[at].has_number and len(rows[at - 1].cells) == width and 2 * rows[at - 1].filled >= fullest:
        at -= not rows[at - 1].has_number  # a header that leaves a column unnamed
    header = rows[at]
    if at and len(rows[at - 1].cells) == width - 1 and _is_data(header.cells):
        short, trailing = rows[at - 1], not any(row.cells[-1] for row in table)
        # Either the rows end with a delimiter, or they begin with a row name, as R writes them.
        return _Row([*short.cells, ""] if trailing else ["", *short.cells], short.line), rows[at:]
    return header, rows[at + 1 :]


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
    if any(map(_STARTS_AS_NUMBER.match, row.cells)):
        return False
    return set(row.cells) <= {"", "-"} or _words_over_numbers(row, below)


def _numeric(rows: list[_Row], width: int) -> list[bool]:
    columns = [[row.cells[i] for row in rows[:20] if len(row.cells) == width and row.cells[i]] for i in range(width)]
    full = (row.cells for row in rows if len(row.cells) == width)
    codes = {i for cells in full for i, cell in enumerate(cells) if cell[:1] == "0" and LEADING_ZERO.match(cell)}
    return [bool(cells) and i not in codes and all(map(_NUMBER.fullmatch, cells)) for i, cells in enumerate(columns)]


def _marks(cells: Collection[str], delimiter: str) -> tuple[str, str, bool]:
    """With no evidence either way, 1,234 stays unread, and is reported."""
    comma = any(_DECIMAL_COMMA.fullmatch(cell) for cell in cells if "," in cell)
    point = any(_DECIMAL_POINT.fullmatch(cell) for cell in cells if "." in cell)
    if comma and (delimiter != "," or not point):
        return ",", _SPACES if point else _SPACES + ".", True
    return ".", _SPACES + "," if point and not comma else _SPACES, point
