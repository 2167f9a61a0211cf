"""Finds the table files at a location, and opens them."""

import gzip
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO, Literal, cast

import pyarrow as pa

from monitor.errors import InputError
from monitor.formats.tables.parts import PARQUET_SUFFIXES, Part, find_parts, is_parquet
from monitor.storage.base import Objects
from monitor.storage.open import open_objects
from monitor.wording import listed

Format = Literal["csv", "parquet", "jsonl", "npy"]

_FORMATS: dict[str, Format] = {
    **dict.fromkeys(("csv", "tsv", "tab", "txt"), "csv"),
    **dict.fromkeys(PARQUET_SUFFIXES, "parquet"),
    **dict.fromkeys(("jsonl", "ndjson", "json"), "jsonl"),
    "npy": "npy",
}
_KNOWN = ".csv, .tsv, .parquet, .jsonl or .npy, with .gz after it if gzipped"


@dataclass(frozen=True)
class TableFile:
    objects: Objects
    part: Part
    name: str  # for messages
    format: Format

    @property
    def size(self) -> int:
        return self.part.info.size

    @contextmanager
    def open(self) -> Iterator[tuple[BinaryIO, BinaryIO]]:
        """The content, and the stored bytes under it, whose position is the progress. Names this file in errors."""
        try:
            with self.objects.open(self.part.info.key) as stored:
                gzipped = stored.read(2) == b"\x1f\x8b"
                stored.seek(0)
                yield cast(BinaryIO, gzip.GzipFile(fileobj=stored)) if gzipped else stored, stored
        except UnicodeError:
            raise InputError(f'{self.name} is not UTF-8 text; save it as UTF-8 ("CSV UTF-8" in Excel)') from None
        except (EOFError, OSError, pa.ArrowException, zlib.error) as error:
            raise InputError(f"{self.name} is damaged, cut short or not {self.format}: {error}") from None


def find_files(location: str, warn: Callable[[str], None]) -> list[TableFile]:
    """The file at the location, or the parts of the table under it."""
    objects = open_objects(location)
    if info := objects.info(""):
        if not (kind := _format(location) or ("parquet" if is_parquet(objects, info) else None)):
            raise InputError(f"cannot tell the format of {location}; its name must end in {_KNOWN}")
        return [TableFile(objects, Part(info), location, kind)]
    if not (listing := objects.list()):
        raise InputError(f"{location} does not exist, or is an empty folder")
    parts = find_parts(objects, listing, location)
    files = [
        TableFile(objects, part, f"{location.rstrip('/')}/{part.info.key}", kind)
        for part in parts
        if (kind := "parquet" if part.delta or is_parquet(objects, part.info) else _format(part.info.key))
    ]
    if parts and not files:
        raise InputError(f"{location} holds no file whose name ends in {_KNOWN}")
    if any(info.key.startswith("_temporary/") for info in listing):
        warn(f"{location} has a `_temporary` folder, so the job that writes it may not have finished.")
    # Beside Parquet parts, other files are mostly notes and manifests.
    parquet = [file for file in files if file.format == "parquet"]
    read = {file.part.info.key for file in parquet or files}
    if others := [part.info.key for part in parts if part.info.key not in read]:
        why = "only Parquet files are read from a folder that has any" if parquet else f"a name must end in {_KNOWN}"
        warn(f"Passed over {len(others):,} file(s), since {why}: {listed(others)}.")
    return parquet or files


def _format(name: str) -> Format | None:
    return _FORMATS.get(name.lower().removesuffix(".gz").removesuffix(".gzip").rpartition(".")[2])
