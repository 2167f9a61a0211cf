"""Finds the table files at a location, and opens them."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO, Literal, cast

import pyarrow as pa

from monitor.errors import InputError
from monitor.rows.objects import Objects, open_objects

Format = Literal["csv", "parquet", "jsonl", "npy"]

_FORMATS: dict[str, Format] = {
    **dict.fromkeys(("csv", "tsv", "tab", "txt"), "csv"),
    **dict.fromkeys(("parquet", "pq"), "parquet"),
    **dict.fromkeys(("jsonl", "ndjson", "json"), "jsonl"),
    "npy": "npy",
}
_KNOWN = ".csv, .tsv, .parquet, .jsonl or .npy, with .gz after it if gzipped"


@dataclass(frozen=True)
class TableFile:
    objects: Objects
    key: str
    name: str  # for messages
    size: int
    format: Format

    @contextmanager
    def open(self) -> Iterator[tuple[BinaryIO, BinaryIO]]:
        """The content, and the stored bytes under it, whose position is the progress. Names this file in errors."""
        try:
            with self.objects.open(self.key) as stored:
                gzipped = stored.read(2) == b"\x1f\x8b"
                stored.seek(0)
                yield cast(BinaryIO, gzip.GzipFile(fileobj=stored)) if gzipped else stored, stored
        except UnicodeError:
            raise InputError(f'{self.name} is not UTF-8 text; save it as UTF-8 ("CSV UTF-8" in Excel)') from None
        except (EOFError, OSError, pa.ArrowException, zlib.error) as error:
            raise InputError(f"{self.name} is damaged, cut short or not {self.format}: {error}") from None


def find_files(location: str) -> list[TableFile]:
    """The file at the location, or those under it in natural order: part-2 comes before part-10."""
    objects = open_objects(location)
    if info := objects.info(""):
        if not (kind := _format(location)):
            raise InputError(f"cannot tell the format of {location}; its name must end in {_KNOWN}")
        return [TableFile(objects, "", location, info.size, kind)]
    listed = sorted(objects.list(), key=lambda info: re.sub(r"\d+", lambda digits: digits[0].zfill(24), info.key))
    if not listed:
        raise InputError(f"{location} does not exist, or is an empty folder")
    files = [
        TableFile(objects, info.key, f"{location.rstrip('/')}/{info.key}", info.size, kind)
        for info in listed
        if (kind := _format(info.key)) and not re.search(r"(^|/)[._]", info.key)
    ]
    if not files:
        raise InputError(f"{location} holds no file whose name ends in {_KNOWN}")
    # Beside Parquet parts, other files are notes and manifests.
    return [file for file in files if file.format == "parquet"] or files


def _format(name: str) -> Format | None:
    return _FORMATS.get(name.lower().removesuffix(".gz").removesuffix(".gzip").rpartition(".")[2])
