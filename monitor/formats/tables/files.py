"""Finds the table files at a location, and opens them."""

import gzip
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import BinaryIO, Literal, cast

import pyarrow as pa

from monitor.errors import InputError
from monitor.formats.tables.hive import Keys, folder_keys
from monitor.storage.base import ObjectInfo, Objects
from monitor.storage.open import open_objects
from monitor.wording import listed

Format = Literal["csv", "parquet", "jsonl", "npy"]

_FORMATS: dict[str, Format] = {
    **dict.fromkeys(("csv", "tsv", "tab", "txt"), "csv"),
    **dict.fromkeys(("parquet", "parq", "pq"), "parquet"),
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

    @property
    def keys(self) -> Keys:
        return folder_keys(self.key)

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


def find_files(location: str, warn: Callable[[str], None]) -> list[TableFile]:
    """The file at the location, or those under it in natural order: part-2 comes before part-10."""
    objects = open_objects(location)
    if info := objects.info(""):
        if not (kind := _format(location) or _unmarked(objects, "", info.size)):
            raise InputError(f"cannot tell the format of {location}; its name must end in {_KNOWN}")
        return [TableFile(objects, "", location, info.size, kind)]
    found = sorted(objects.list(), key=lambda info: re.sub(r"\d+", lambda digits: digits[0].zfill(24), info.key))
    if not found:
        raise InputError(f"{location} does not exist, or is an empty folder")
    found = [info for info in found if not _is_hidden(info.key)]
    files = [
        TableFile(objects, info.key, f"{location.rstrip('/')}/{info.key}", info.size, kind)
        for info in found
        if (kind := "parquet" if is_parquet_part(objects, info) else _format(info.key))
    ]
    if not files:
        raise InputError(f"{location} holds no file whose name ends in {_KNOWN}")
    # Beside Parquet parts, other files are mostly notes and manifests.
    parts = [file for file in files if file.format == "parquet"]
    read = {file.key for file in parts or files}
    if others := [info.key for info in found if info.size and info.key not in read]:
        why = "only Parquet files are read from a folder that has any" if parts else f"a name must end in {_KNOWN}"
        warn(f"Passed over {len(others):,} file(s), since {why}: {listed(others)}.")
    return parts or files


def is_parquet_part(objects: Objects, info: ObjectInfo) -> bool:
    """Whether a file in a folder is one of its Parquet data files."""
    if _is_hidden(info.key):
        return False
    suffix = PurePosixPath(info.key).suffix
    return (_FORMATS.get(suffix[1:].lower()) if suffix else _unmarked(objects, info.key, info.size)) == "parquet"


def _is_hidden(key: str) -> bool:
    return any(part.startswith(".") or (part.startswith("_") and "=" not in part) for part in key.split("/"))


def _unmarked(objects: Objects, key: str, size: int) -> Format | None:
    """Hive and Athena give their Parquet files no suffix."""
    if size < 4:
        return None
    try:
        with objects.open(key) as file:
            return "parquet" if file.read(4) == b"PAR1" else None
    except FileNotFoundError:
        return None


def _format(name: str) -> Format | None:
    return _FORMATS.get(name.lower().removesuffix(".gz").removesuffix(".gzip").rpartition(".")[2])
