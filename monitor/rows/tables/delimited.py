"""CSV and TSV files, as batches of text columns whose numbers are spelled plainly."""

import csv
import io
import re
from collections.abc import Iterator
from functools import reduce
from itertools import chain
from typing import BinaryIO, TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from monitor.errors import InputError
from monitor.model.category import NO_TEXT
from monitor.rows.decode.limits import MAX_MESSAGE_BYTES
from monitor.rows.decode.names import quoted
from monitor.rows.tables.layout import Layout, find_layout

_CHUNK = 8 * 1024 * 1024
_BLANKS = sorted({spelling for word in NO_TEXT for spelling in (word, word.upper())} | {"NaN"})
_TOTAL = re.compile(r"(grand |sub-? ?)?(totals?|sum)\s*:?", re.IGNORECASE)


def read_delimited(stream: BinaryIO, source: str) -> Iterator[pa.RecordBatch]:
    chunks = _chunks(io.TextIOWrapper(stream, encoding="utf-8-sig"), source)
    first = next(chunks, "")
    layout = find_layout(first, source)
    line = layout.lines_before + 1
    for chunk in chain(first.split("\n", layout.lines_before)[layout.lines_before :], chunks):
        if chunk.strip():
            table = _data_rows(_parse(chunk, layout, source, line), layout)
            for batch in table.combine_chunks().to_batches():
                if batch.num_rows:
                    _check_total(batch, source)
                    yield _named(batch, layout, source)
        line += chunk.count("\n")


def _chunks(text: TextIO, source: str) -> Iterator[str]:
    """Whole rows. A line break inside quotes is not the end of one."""
    while chunk := text.read(_CHUNK):
        parts = [chunk, text.readline(MAX_MESSAGE_BYTES + 1)]
        if len(parts[1]) + len(chunk) - chunk.rfind("\n") > MAX_MESSAGE_BYTES + 2:
            raise InputError(f"{source} has a line over the limit of {MAX_MESSAGE_BYTES >> 20} MiB")
        if "\0" in chunk:
            raise UnicodeError
        quotes, room = (chunk.count('"') if '"' in chunk else 0) + parts[1].count('"'), MAX_MESSAGE_BYTES
        while quotes % 2 and room > 0 and (more := text.readline(MAX_MESSAGE_BYTES)):
            parts.append(more)
            quotes, room = quotes + more.count('"'), room - len(more)
        yield "".join(parts)


def _parse(chunk: str, layout: Layout, source: str, line: int) -> pa.Table:
    if '"' in chunk and chunk.count('"') % 2:
        _check_rows(chunk, layout, source, line)
    data, keys = chunk.encode(), [str(i) for i in range(len(layout.names))]
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=keys, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=True,
                invalid_row_handler=lambda row: "skip" if _is_aside(row.text, layout) else "error",
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(keys, pa.string()),
                null_values=_BLANKS,
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        _check_rows(chunk, layout, source, line)
        raise


def _is_aside(text: str, layout: Layout) -> bool:
    """A blank line or a comment."""
    return not text.replace(layout.delimiter, "").strip() or text.startswith("#")


def _check_rows(chunk: str, layout: Layout, source: str, line: int) -> None:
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
                    f"{source}: line {line + read:,} has {len(cells)} cell(s) where the header has {len(layout.names)}. "
                    f"Remove it if it is no row, and put quotes around a cell that holds {layout.delimiter!r}"
                )
            read = reader.line_num
    except csv.Error:
        raise InputError(f"{source}: line {line + read:,} opens a quote that is never closed") from None


def _data_rows(table: pa.Table, layout: Layout) -> pa.Table:
    """Without empty rows, and without the header where joined files repeat it."""
    if all(column.null_count for column in table.columns):
        table = table.filter(reduce(pc.or_, map(pc.is_valid, table.columns)))
    named = [(name, column) for name, column in zip(layout.names, table.columns, strict=True) if name][-2:]
    if any(name[0].isdigit() for name, _ in named):  # a row of data could match those
        return table
    header = reduce(pc.and_, (_equals(column, name) for name, column in named))
    return table.filter(pc.or_kleene(pc.invert(header), pc.is_null(header))) if pc.any(header).as_py() else table


def _equals(texts: pa.ChunkedArray, text: str) -> pa.ChunkedArray:
    trimmed = pc.ascii_trim_whitespace(texts)
    return pc.and_(pc.starts_with(trimmed, text), pc.ends_with(trimmed, text))


def _check_total(batch: pa.RecordBatch, source: str) -> None:
    labels = batch.column(0)
    label = labels[-1].as_py() or ""
    if _TOTAL.fullmatch(label.strip()) and labels.to_pylist().count(label) == 1 and batch.num_rows < 10_000:
        raise InputError(f"{source} ends with a row labelled {quoted(label)}, which is no observation; remove it")


def _named(batch: pa.RecordBatch, layout: Layout, source: str) -> pa.RecordBatch:
    """An unnamed first column is a row index."""
    for place, (name, column) in enumerate(zip(layout.names, batch.columns, strict=True)):
        if (
            place
            and not name
            and column.null_count < len(column)
            and any(map(str.strip, column.drop_null().to_pylist()))
        ):
            raise InputError(f"{source}: column {place + 1} has values but no name in the header")
    columns = [_plain_numbers(column, layout) for name, column in zip(layout.names, batch.columns, strict=True) if name]
    return pa.RecordBatch.from_arrays(columns, list(filter(None, layout.names)))


def _plain_numbers(texts: pa.Array, layout: Layout) -> pa.Array:
    """1.234,5 or 1,234.5 as 1234.5. Cells that are no such number stay as they are."""
    data = texts.buffers()[2].to_pybytes()
    if not any(mark.encode() in data for mark in layout.grouping + layout.decimal.strip(".")):
        return texts
    group = f"[{layout.grouping}]"
    whole = rf"[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}}|\d*"  # 1,234,567 or 12,34,567
    number = rf"^\s*[-+−]?({whole})([{layout.decimal}]\d+)?([eE][-+]?\d+)?\s*$"
    plain = pc.replace_substring(pc.replace_substring_regex(texts, group, ""), layout.decimal, ".")
    return pc.if_else(pc.match_substring_regex(texts, number), plain, texts)
