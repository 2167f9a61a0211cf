"""CSV and TSV files, in batches, with every number spelled plainly."""

import csv
import io
import re
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from functools import reduce
from itertools import chain
from typing import BinaryIO, TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from monitor.arrays import count_byte
from monitor.errors import InputError
from monitor.formats.tables.csv_layout import CsvLayout, find_layout
from monitor.schema.category import NO_TEXT
from monitor.schema.limits import MAX_MESSAGE_BYTES
from monitor.schema.names import quoted

_CHUNK = 4 * 1024 * 1024
_BLANKS = sorted({spelling for word in NO_TEXT for spelling in (word, word.upper())} | {"NaN"})
_NEWLINE, _QUOTE = b'\n"'
_TOTAL = re.compile(r"(grand |sub-? ?)?(totals?|sum)\s*:?", re.IGNORECASE)


def read_delimited(
    stream: BinaryIO, source: str, is_text: Callable[[str], bool], left_out: Container[str] = ()
) -> Iterator[pa.RecordBatch]:
    """A column is float64 where a whole batch of it is plain numbers and `is_text` does not claim it.

    Numbers in the columns that are `left_out` stay as they are written.
    """
    chunks = _chunks(io.TextIOWrapper(stream, encoding="utf-8-sig"), source)
    if not (first := next(chunks, b"")).decode().strip():
        return
    layout = find_layout(first.decode(), source)
    line = layout.lines_before + 1
    for chunk in chain(first.split(b"\n", layout.lines_before)[layout.lines_before :], chunks):
        if chunk and not chunk.isspace():
            table = _data_rows(_parse(chunk, layout, is_text, source, line), layout)
            for batch in table.combine_chunks().to_batches():
                if batch.num_rows:
                    _check_total(batch, source)
                    yield _named(batch, layout, source, left_out)
        line += count_byte(chunk, _NEWLINE)


def _chunks(text: TextIO, source: str) -> Iterator[bytes]:
    """Whole rows, in UTF-8. A line break inside quotes is not the end of one."""
    while chunk := text.read(_CHUNK):
        parts = [chunk, text.readline(MAX_MESSAGE_BYTES + 1)]
        if len(parts[1]) + len(chunk) - chunk.rfind("\n") > MAX_MESSAGE_BYTES + 2:
            raise InputError(f"{source} has a line over the limit of {MAX_MESSAGE_BYTES >> 20} MiB")
        if "\0" in chunk:
            raise UnicodeError
        data = [part.encode() for part in parts]
        quotes, room = count_byte(data[0], _QUOTE) + parts[1].count('"'), MAX_MESSAGE_BYTES
        while quotes % 2 and room > 0 and (more := text.readline(MAX_MESSAGE_BYTES)):
            data.append(more.encode())
            quotes, room = quotes + more.count('"'), room - len(more)
        yield b"".join(data)


def _parse(data: bytes, layout: CsvLayout, is_text: Callable[[str], bool], source: str, line: int) -> pa.Table:
    if count_byte(data, _QUOTE) % 2:
        _check_rows(data.decode(), layout, source, line)
    numeric = [plain and not is_text(name) for name, plain in zip(layout.names, layout.numeric, strict=True)]
    with suppress(pa.ArrowInvalid):
        return _read(data, layout, [pa.float64() if plain else pa.string() for plain in numeric])
    try:
        return _read(data, layout, [pa.string()] * len(numeric))
    except pa.ArrowInvalid:
        _check_rows(data.decode(), layout, source, line)
        raise


def _read(data: bytes, layout: CsvLayout, types: list[pa.DataType]) -> pa.Table:
    columns = {str(place): kind for place, kind in enumerate(types)}
    return pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=list(columns), use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=layout.delimiter,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "skip" if _is_aside(row.text, layout) else "error",
        ),
        pyarrow.csv.ConvertOptions(
            column_types=columns,
            decimal_point=layout.decimal,
            null_values=_BLANKS,
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )


def _is_aside(text: str, layout: CsvLayout) -> bool:
    """A blank line or a comment."""
    return not text.replace(layout.delimiter, "").strip() or text.startswith("#")


def _check_rows(chunk: str, layout: CsvLayout, source: str, line: int) -> None:
    """Name the line at fault, which Arrow cannot do. It also takes an unclosed quote for a cell of many rows."""
    reader, read = csv.reader(io.StringIO(chunk + "\n\0"), delimiter=layout.delimiter), 0
    try:
        for cells in reader:
            if cells and cells[-1].endswith("\0"):
                if cells == ["\0"]:
                    return
                raise csv.Error
            if len(cells) != len(layout.names) and not _is_aside(layout.delimiter.join(cells), layout):
                raise InputError(
                    f"{source}: line {line + read:,} has {len(cells)} cell(s) where the header has "
                    f"{len(layout.names)}. Remove it if it is no row; quote any cell that holds {layout.delimiter!r}"
                )
            read = reader.line_num
    except csv.Error:
        raise InputError(f"{source}: line {line + read:,} opens a quote that is never closed") from None


def _data_rows(table: pa.Table, layout: CsvLayout) -> pa.Table:
    """Without empty rows, and without the header where joined files repeat it."""
    if all(column.null_count for column in table.columns):
        table = table.filter(reduce(pc.or_, map(pc.is_valid, table.columns)))
    if pa.float64() in table.schema.types:
        return table
    header = None
    for name, column in zip(layout.names, table.columns, strict=True):
        if name and not name[0].isdigit():  # a number could be a name and a value alike
            same = pc.match_substring_regex(column, rf"^\s*{re.escape(name)}\s*$")
            header = same if header is None else pc.and_(header, same)
            if not pc.any(header).as_py():
                return table
    return table if header is None else table.filter(pc.or_kleene(pc.invert(header), pc.is_null(header)))


def _check_total(batch: pa.RecordBatch, source: str) -> None:
    labels = batch.column(0)
    label = str(labels[-1].as_py())
    if _TOTAL.fullmatch(label.strip()) and labels.to_pylist().count(label) == 1:
        raise InputError(f"{source} ends with a row labelled {quoted(label)}, which is no observation; remove it")


def _named(batch: pa.RecordBatch, layout: CsvLayout, source: str, left_out: Container[str]) -> pa.RecordBatch:
    """An unnamed first column is a row index."""
    for place, (name, column) in enumerate(zip(layout.names, batch.columns, strict=True)):
        if place and not name and any(str(cell).strip() for cell in column.drop_null().to_pylist()):
            raise InputError(f"{source}: column {place + 1} has values but no name in the header")
    named = ((name, column) for name, column in zip(layout.names, batch.columns, strict=True) if name)
    columns = [column if name in left_out else _plain_numbers(column, layout) for name, column in named]
    return pa.RecordBatch.from_arrays(columns, list(filter(None, layout.names)))


def _plain_numbers(texts: pa.Array, layout: CsvLayout) -> pa.Array:
    """1.234,5 or 1,234.5 as 1234.5. Cells that are no such number stay as they are."""
    if texts.type != pa.string():
        return texts
    data = texts.buffers()[2].to_pybytes()
    if not any(mark.encode()[0] in data for mark in layout.grouping + layout.decimal.strip(".")):
        return texts
    group = f"[{layout.grouping}]"
    whole = rf"[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}}|\d*"  # 1,234,567 or 12,34,567
    number = rf"^\s*[-+−]?({whole})([{layout.decimal}]\d+)?([eE][-+]?\d+)?\s*$"
    matches = pc.match_substring_regex(texts, number)
    if not pc.any(matches).as_py():
        return texts
    plain = pc.replace_substring(pc.replace_substring_regex(texts, group, ""), layout.decimal, ".")
    return pc.if_else(matches, plain, texts)
