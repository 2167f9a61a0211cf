"""Named blobs in a folder or an S3 bucket, behind one interface."""

from collections.abc import Iterable
from typing import BinaryIO, NamedTuple, Protocol


class ObjectInfo(NamedTuple):
    key: str
    size: int
    tag: str  # changes whenever the content does


class Objects(Protocol):
    """Keys are relative, with `/` between folders. The key "" is the location itself, where that is a file.

    A write is durable, and all or nothing. An outage, a full disk or a denied request raises Unavailable, and reading
    a key that is not there raises FileNotFoundError. Threads may share an instance.
    """

    def get(self, key: str) -> bytes: ...

    def open(self, key: str) -> BinaryIO:
        """A seekable reader."""

    def info(self, key: str) -> ObjectInfo | None: ...

    def put(self, key: str, data: bytes) -> None: ...

    def create(self, key: str, data: bytes) -> bool:
        """Write unless the key exists. After a lost reply, what exists may be this call's own first attempt."""

    def delete(self, keys: Iterable[str]) -> None:
        """A key that is already gone is no error."""

    def url(self, key: str) -> str:
        """The absolute path or the URL by which other programs find the key."""

    def list(self, prefix: str = "", after: str | None = None) -> list[ObjectInfo]:
        """Everything under the folder `prefix`, at any depth, in key order; only keys past `after`, if given."""
