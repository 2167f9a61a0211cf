"""Which files in a folder hold its table's rows. Files to fit on and Parquet targets go by the same rules."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from monitor.errors import InputError, Unavailable
from monitor.formats.tables.delta import DeltaFile, delta_files
from monitor.formats.tables.hive import Keys, folder_keys
from monitor.storage.base import ObjectInfo, Objects
from monitor.storage.open import open_objects

PARQUET_SUFFIXES = ("parquet", "parq", "pq")
_DELTA_LOG = "_delta_log"
_HUDI_OR_ICEBERG = re.compile(r"(^|/)(\.hoodie/|metadata/.*\.metadata\.json(\.gz)?$)")


@dataclass(frozen=True)
class Part:
    info: ObjectInfo
    delta: DeltaFile | None = None

    @property
    def keys(self) -> Keys:
        """The columns that the file has by its place in the table."""
        return self.delta.keys if self.delta else folder_keys(self.info.key)


def find_parts(objects: Objects, listed: list[ObjectInfo], location: str) -> list[Part]:
    """Of a Delta table, its live files. Else those that are not hidden or empty, with part-2 before part-10."""
    if any(info.key.startswith(f"{_DELTA_LOG}/") for info in listed):
        infos = {info.key: info for info in listed}
        files = delta_files(objects.url("").rstrip("/"))
        return [Part(infos.get(file.key) or _committed_since(objects, file, location), file) for file in files]
    _refuse_deleted_rows(objects, listed, location)
    found = [info for info in listed if info.size and not _is_hidden(info.key)]
    return list(map(Part, sorted(found, key=lambda info: re.sub(r"\d+", lambda n: n[0].zfill(24), info.key))))


def is_parquet(objects: Objects, info: ObjectInfo) -> bool:
    """Hive and Athena give their Parquet files no suffix."""
    if suffix := PurePosixPath(info.key).suffix:
        return suffix[1:].lower() in PARQUET_SUFFIXES
    try:
        with objects.open(info.key) as file:
            return info.size >= 4 and file.read(4) == b"PAR1"
    except FileNotFoundError:
        return False


def _committed_since(objects: Objects, file: DeltaFile, location: str) -> ObjectInfo:
    if "://" not in file.key and not file.key.startswith("/") and (info := objects.info(file.key)):
        return info
    raise InputError(f"the Delta table {location} lists {file.key}, which is not in its folder")


def _refuse_deleted_rows(objects: Objects, listed: list[ObjectInfo], location: str) -> None:
    if any(_HUDI_OR_ICEBERG.search(info.key) for info in listed):
        raise InputError(
            f"{location} is a Hudi or Iceberg table, whose files include rows that were deleted; "
            "give an export of it as plain Parquet"
        )
    if log := next((info.key for info in listed if f"/{_DELTA_LOG}/" in info.key), None):
        raise InputError(f"{location} holds the Delta table {log.partition(f'/{_DELTA_LOG}/')[0]}; give its own folder")
    table = re.sub(r"(/[^/]+=[^/]*)+$", "", folder := objects.url("").rstrip("/"))
    with suppress(Unavailable):  # the credentials may reach no further than the partition
        if table != folder and table and open_objects(table).list(_DELTA_LOG):
            raise InputError(f"{location} is a partition of a Delta table, and may hold deleted rows; give {table}")


def _is_hidden(key: str) -> bool:
    return any(part.startswith(".") or (part.startswith("_") and "=" not in part) for part in key.split("/"))
