"""The folder or bucket prefix that holds a target's generations.

A file is written once. Its name holds the job that wrote it, a digest of its content, and a seal that ties the name to
this store and this folder. Only sealed names are ever deleted, so nobody else's file is, nor a copy of one of ours. A
job reuses only its own files and those of a kept generation, and deletes only what earlier jobs wrote: so a runner that
froze during a sweep holds no name that a later job can want.
"""

import hashlib
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
import xxhash

from monitor.errors import Corrupt, Refused
from monitor.storage.base import Objects
from monitor.storage.open import open_objects
from monitor.targets.paths import real

_MARKER = "_driftmon.json"
_NAME = re.compile(r"(?P<folder>v\d+(?:/.+)?)/part-(?P<job>\d+)-(?P<digest>[0-9a-f]{20})[0-9a-f]{8}\.(?P<kind>\w+)")
_DELETED_AT_ONCE = 500


class _Owner(msgspec.Struct):
    store: str = msgspec.field(name="store")
    target: str = msgspec.field(name="target")


def key_digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def content_digest(source: str, data: bytes) -> str:
    """`source` keeps equal rows from two input files apart."""
    return key_digest(source, xxhash.xxh3_128_hexdigest(data))


def _format_1_digest(source: str, data: bytes) -> str:
    return key_digest(source, hashlib.sha256(data).hexdigest())


def named_digest(key: str) -> str | None:
    match = _NAME.fullmatch(key)
    return match and match["digest"]


def named_job(key: str) -> int:
    match = _NAME.fullmatch(key)
    return int(match["job"]) if match else 0


@dataclass(frozen=True)
class Output:
    location: str
    target: str
    store_id: str
    job: int

    @cached_property
    def objects(self) -> Objects:
        return open_objects(self.location)

    def __getstate__(self) -> dict[str, object]:
        """Without the client, so that each Dask worker makes its own, with its own credentials."""
        return {name: value for name, value in vars(self).items() if name != "objects"}

    def claim(self) -> None:
        if not self.is_claimed():
            self.objects.create(_MARKER, msgspec.json.encode(_Owner(self.store_id, self.target)))
            self.is_claimed()

    def is_claimed(self) -> bool:
        """Raises Refused if the claim is another's."""
        try:
            owner = msgspec.json.decode(self.objects.get(_MARKER), type=_Owner)
        except FileNotFoundError:
            return False
        except msgspec.DecodeError:
            raise Corrupt(f"{self.objects.url(_MARKER)}, which names the owner of that output, is damaged") from None
        if owner != _Owner(self.store_id, self.target):
            whose = f"target {owner.target!r}" if owner.store == self.store_id else f"another store ({owner.store})"
            raise Refused(
                f"{self.location} belongs to {whose}; give target {self.target!r} an `output` of its own, "
                "or empty that folder if nothing reads it any more"
            )
        return True

    def key(self, folder: str, identity: str, kind: str) -> str:
        return self._sealed(folder, self.job, identity, kind)

    def create(self, key: str, data: bytes) -> bool:
        if not self._is_inside(key):
            raise Refused(f"{Path(self.objects.url(key)).parent} is reached through a link; an output may hold none")
        return self.objects.create(key, data)

    def write(self, folder: str, source: str, data: bytes, kind: str, reusable: Collection[str] = ()) -> str:
        """The key of a file with this content: one of `reusable`, or else this job's own."""
        identity = content_digest(source, data)
        if same := next((key for key in reusable if identity in key), None):
            return same
        key = self.key(folder, identity, kind)
        if not self.create(key, data):
            self.read(key, source)
        return key

    def read(self, key: str, source: str) -> bytes:
        with suppress(FileNotFoundError):
            data = self.objects.get(key)
            if any(of(source, data) == named_digest(key) for of in (content_digest, _format_1_digest)):
                return data
        raise Corrupt(f"verification failed: {self.objects.url(key)} is missing or damaged")

    def tags(self, version: str) -> dict[str, str]:
        return {info.key: info.tag for info in self.objects.list(version)}

    def sweep(self, keep: Collection[str], check: Callable[[], None]) -> None:
        names = {Path(key).name for key in keep}  # another machine may mount the folder at another path
        doomed = [i.key for i in self.objects.list() if Path(i.key).name not in names and self._is_earlier(i.key)]
        for start in range(0, len(doomed), _DELETED_AT_ONCE):
            check()
            self.objects.delete(filter(self._is_inside, doomed[start : start + _DELETED_AT_ONCE]))

    def _sealed(self, folder: str, job: int, identity: str, kind: str) -> str:
        return (
            f"{folder}/part-{job}-{identity}{key_digest(self.store_id, self.target, folder, job, identity)[:8]}.{kind}"
        )

    def _is_earlier(self, key: str) -> bool:
        name = _NAME.fullmatch(key)
        if not name or int(name["job"]) >= self.job or name["kind"] not in ("parquet", "json", "faiss"):
            return False
        return key == self._sealed(name["folder"], int(name["job"]), name["digest"], name["kind"])

    def _is_inside(self, key: str) -> bool:
        return real(self.objects.url(key)) == real(self.location) / key
