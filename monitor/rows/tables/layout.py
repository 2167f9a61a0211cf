"""Works out from its first lines how a delimited text file is laid out.

`csv.Sniffer` goes by character counts, so a title line defeats it and it takes decimal commas for delimiters. Here the
`csv` module parses the lines with each delimiter, and the one that gives the most rows of one width wins.
"""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice, pairwise

from monitor.errors import InputError
from monitor.rows.decode.limits import MAX_FIELDS, MAX_MESSAGE_BYTES
from monitor.rows.decode.names import quoted

_DELIMITERS = "\t;|,"  # a tie goes to the first, since commas are also found inside numbers and text
_SAMPLE_ROWS = 200

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")
_INDEX = re.compile(r"(Unnamed: \d+)?")
# A mark shows that it is the decimal one where it could not be grouping thousands.
_DECIMAL = r"[-+]?(?![1-9]\d{{0,2}}{0}\d{{3}}$)(\d[\d{1}' \xa0\u202f]*){0}\d+([eE][-+]?\d+)?"
_DECIMAL_COMMA = re.compile(_DECIMAL.format(",", "."))
_DECIMAL_POINT = re.compile(_DECIMAL.format(r"\.", ","))


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: list[str]  # empty for a column that is not read: a row index, or one with nothing in it
    lines_before: int  # title lines and the header
    decimal: str
    grouping: str  # the marks that are known to group thousands


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    line: int  # its last

    @property
    def filled(self) -> int:
        """Not counting the first cell, which is a title's only one and is blank in a pandas header."""
        return sum(map(bool, self.cells[1:]))


def find_layout(text: str, source: str) -> Layout:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_MESSAGE_BYTES))
    try:
        parsed = {delimiter: _rows(text, delimiter) for delimiter in _DELIMITERS}
    except csv.Error as error:
        raise InputError(f"{source} is not a table: {error}") from None
    delimiter = max(
        reversed(_DELIMITERS) if not any(map(_fit, parsed.values())) else _DELIMITERS, key=lambda d: _fit(parsed[d])
    )
    if not parsed[delimiter]:
        raise InputError(f"{source} is empty")
    header, body = _split(parsed[delimiter])
    if len(header.cells) > MAX_FIELDS:
        raise InputError(f"{source} has {len(header.cells):,} columns, over the limit of {MAX_FIELDS:,}")
    if _is_data(header.cells):
        raise InputError(
            f"{source} has no header that names every column: line {header.line} is "
            f"{quoted(delimiter.join(header.cells))}. Put a line of column names above the rows"
        )
    names = ["" if _INDEX.fullmatch(cell) else cell for cell in header.cells]
    return Layout(delimiter, names, header.line, *_marks(body, delimiter))


def _rows(text: str, delimiter: str) -> list[_Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter)
    rows = (_Row([cell.strip() for cell in cells], reader.line_num) for cells in reader)
    filled = (row for row in rows if any(row.cells))
    return list(islice(filled, _SAMPLE_ROWS))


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


def _marks(rows: list[_Row], delimiter: str) -> tuple[str, str]:
    """With no evidence either way, 1,234 stays unread, and is reported."""
    cells = {cell for row in rows for cell in row.cells[:256]}
    comma, point = (any(map(pattern.fullmatch, cells)) for pattern in (_DECIMAL_COMMA, _DECIMAL_POINT))
    spaces = "' \xa0\u202f’"
    if comma and (delimiter != "," or not point):
        return ",", spaces if point else spaces + "."
    return ".", spaces + "," if point and not comma else spaces
