"""Objects as files in a local or mounted folder."""

import errno
import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from typing import BinaryIO

from monitor.errors import InputError, Refused, Unavailable
from monitor.storage.base import ObjectInfo

_STAGED = ".driftmon-staged-"
_ABANDONED_SECONDS = 3600
_ATTEMPTS = 20
_CACHED_BYTES = 1 << 20  # a larger file leaves the page cache once it is on disk, and the next one reuses its pages
_ABSENT = (FileNotFoundError, NotADirectoryError)


class Folder:
    def __init__(self, location: str) -> None:
        self._root = Path(location).absolute()

    def get(self, key: str) -> bytes:
        with self.open(key) as file, self._failing("read", key):
            return file.read()

    def open(self, key: str) -> BinaryIO:
        with self._failing("read", key, passing=FileNotFoundError):
            return self._path(key).open("rb")

    def info(self, key: str) -> ObjectInfo | None:
        with self._failing("read", key), suppress(*_ABSENT):
            status = self._path(key).stat()
            return _info(key, status) if S_ISREG(status.st_mode) else None
        return None

    def put(self, key: str, data: bytes) -> None:
        with self._staged(key, data) as staged:
            staged.replace(self._path(key))

    def create(self, key: str, data: bytes) -> bool:
        with self._staged(key, data) as staged:
            try:
                os.link(staged, self._path(key))
            except FileExistsError:
                return False
            except OSError as error:
                if error.errno in (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS):
                    raise Refused(
                        f"{self._root} is on a file system without hard links, so it has no create-if-absent; "
                        "use a local disk, NFS or S3"
                    ) from None
                raise
        return True

    def delete(self, keys: Iterable[str]) -> None:
        folders: set[Path] = set()
        for key in keys:
            with self._failing("delete", key):
                self._path(key).unlink(missing_ok=True)
            folders.update(Path(key).parents[:-1])
        for folder in sorted(folders, reverse=True):
            _tidy(self._root / folder)

    def url(self, key: str) -> str:
        return str(self._path(key))

    def list(self, prefix: str = "", after: str | None = None) -> list[ObjectInfo]:
        prefix = prefix.strip("/")
        with self._failing("list", prefix):
            return sorted(_walk(self._path(prefix), prefix and f"{prefix}/", after or "", frozenset()))

    def _path(self, key: str) -> Path:
        if key.startswith("/") or ".." in key.split("/"):
            raise InputError(f"{key!r} is not a name inside {self._root}")
        return self._root / key

    @contextmanager
    def _staged(self, key: str, data: bytes) -> Iterator[Path]:
        """A hidden file beside the key, with `data` on disk. The name that the caller gives it is synced too."""
        staged = self._path(key).with_name(_STAGED + os.urandom(12).hex())
        with self._failing("write", key):
            try:
                with _new_file(staged) as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                    if sys.platform == "linux" and len(data) > _CACHED_BYTES:
                        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                yield staged
            finally:
                staged.unlink(missing_ok=True)
            with suppress(FileNotFoundError):  # another process has deleted the key already
                _sync(staged.parent)

    @contextmanager
    def _failing(self, verb: str, key: str, passing: type[OSError] | tuple[()] = ()) -> Iterator[None]:
        try:
            yield
        except passing:
            raise
        except NotADirectoryError:
            raise InputError(f"cannot {verb} {self._path(key)}: a part of that path is a file, not a folder") from None
        except OSError as error:
            raise Unavailable(f"cannot {verb} {self._path(key)}: {error.strerror}") from None


def _info(key: str, status: os.stat_result) -> ObjectInfo:
    # The change time moves even when a copy keeps the size and the modification time.
    return ObjectInfo(key, status.st_size, f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}")


def _walk(folder: Path, prefix: str, after: str, above: frozenset[Path]) -> Iterator[ObjectInfo]:
    """Follows links, except those that lead back to a folder on the way here."""
    try:
        entries = list(os.scandir(folder))
    except _ABSENT:
        return
    above |= {folder.resolve()}
    for entry in entries:
        key = prefix + entry.name
        if entry.name.startswith(_STAGED) or (key <= after and not entry.is_dir()):
            continue
        with suppress(*_ABSENT):
            status = entry.stat()
            if S_ISREG(status.st_mode):
                yield _info(key, status)
            elif S_ISDIR(status.st_mode) and entry.name != "lost+found" and Path(entry).resolve() not in above:
                yield from _walk(Path(entry), f"{key}/", after, above)


def _new_file(path: Path) -> BinaryIO:
    """Another process's delete may remove the folder while it is still empty."""
    for _ in range(_ATTEMPTS):
        with suppress(FileNotFoundError, FileExistsError):
            _make(path.parent)
            return path.open("xb")
    return path.open("xb")


def _make(folder: Path) -> None:
    if not folder.exists():
        _make(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync(folder.parent)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _tidy(folder: Path) -> None:
    """Remove what killed writers left, then the folder if it is empty."""
    with suppress(OSError):
        for staged in folder.glob(f"{_STAGED}*"):
            if staged.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                staged.unlink()
        folder.rmdir()
