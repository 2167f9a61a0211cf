"""Objects under a prefix of an S3 bucket. The standard AWS_* variables give the endpoint, region and credentials."""

import errno
import io
import os
import random
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar

from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError
from obstore.store import S3Store

from monitor.errors import InputError, Refused, Unavailable
from monitor.storage.base import ObjectInfo

if TYPE_CHECKING:
    from obstore import GetOptions, ObjectMeta

_T = TypeVar("_T")

_REPEATS = 8
_REPEAT_SECONDS = 2
_PIECE_BYTES = 1 << 20


class Bucket:
    def __init__(self, location: str) -> None:
        self._name, _, prefix = location.removeprefix("s3://").partition("/")
        self._prefix = prefix.strip("/")
        if not re.fullmatch(r"[\w.-]+", self._name):
            raise InputError("an S3 location is s3://bucket/prefix; credentials belong in the AWS_* variables")
        endpoint = next(filter(None, map(os.getenv, ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"))), "")
        if endpoint and not re.fullmatch(r"https?://[\w.:\[\]-]+(/\S*)?", endpoint):
            raise InputError("AWS_ENDPOINT_URL must be a URL such as https://s3.example.com:9000")
        with self._failing("open", ""):
            self._store = S3Store(
                self._name,
                client_options={
                    "allow_http": endpoint.startswith("http://"),
                    "connect_timeout": timedelta(seconds=3),
                    "read_timeout": timedelta(seconds=15),
                    "timeout": timedelta(minutes=5),
                },
                retry_config={
                    "max_retries": 3,
                    "retry_timeout": timedelta(seconds=5),
                    "backoff": {"init_backoff": timedelta(seconds=0.1), "max_backoff": timedelta(seconds=1), "base": 2},
                },
            )

    def get(self, key: str) -> bytes:
        return self.fetch(key, {})

    def fetch(self, key: str, options: "GetOptions") -> bytes:
        with self._failing("read", key):
            reply, data = self._store.get(self._path(key), options=options), io.BytesIO()
            # In pieces, into a buffer that becomes the result, so that a large object is never held twice.
            if size := reply.range[1] - reply.range[0]:
                data.seek(size - 1)
                data.write(b"\0")
                data.seek(0)
            data.writelines(reply.stream(_PIECE_BYTES))
            data.truncate()
            return data.getvalue()

    def open(self, key: str) -> BinaryIO:
        if info := self.info(key):
            return io.BufferedReader(_Reader(self, info), 64 * 1024)
        raise FileNotFoundError(errno.ENOENT, "No such object", self.url(key))

    def info(self, key: str) -> ObjectInfo | None:
        if self._path(key):
            with suppress(FileNotFoundError), self._failing("read", key):
                return _info(key, self._store.head(self._path(key)))
        return None

    def put(self, key: str, data: bytes) -> None:
        with self._failing("write", key):
            self._store.put(self._path(key), data)

    def create(self, key: str, data: bytes) -> bool:
        def attempt() -> bool:
            try:
                self._store.put(self._path(key), data, mode="create")
            except AlreadyExistsError as error:
                # The library takes S3's 409 for a 412. It says that two writes met, and both may have failed.
                if "409 Conflict" in str(error) and not self.info(key):
                    raise Unavailable(f"cannot write {self.url(key)}: {_cause(str(error))}") from None
                return False
            return True

        return self._repeated("write", key, attempt)

    def delete(self, keys: Iterable[str]) -> None:
        if paths := [self._path(key) for key in keys]:
            self._repeated("delete from", "", lambda: self._store.delete(paths))

    def url(self, key: str) -> str:
        return f"s3://{self._name}/{self._path(key)}".rstrip("/")

    def list(self, prefix: str = "", after: str | None = None) -> list[ObjectInfo]:
        skip = len(self._prefix) + 1 if self._prefix else 0
        with self._failing("list", prefix):
            found = self._store.list(self._path(prefix) or None, offset=after and self._path(after)).collect()
        return sorted(_info(meta["path"][skip:], meta) for meta in found if meta["path"][skip:])

    def _path(self, key: str) -> str:
        return f"{self._prefix}/{key}".strip("/")

    def _repeated(self, verb: str, key: str, request: Callable[[], _T]) -> _T:
        """A server may drop its connection after refusing a create, and the library repeats only plain requests."""
        deadline = time.monotonic() + _REPEAT_SECONDS
        for attempt in range(_REPEATS):
            try:
                with self._failing(verb, key):
                    return request()
            except Unavailable:
                if time.monotonic() > deadline:
                    raise
            time.sleep(random.uniform(0, 0.02 * attempt))  # so that two writers do not meet again
        with self._failing(verb, key):
            return request()

    @contextmanager
    def _failing(self, verb: str, key: str) -> Iterator[None]:
        try:
            yield
        except PreconditionError:
            raise Unavailable(f"{self.url(key)} was replaced while it was being read") from None
        except (BaseError, OSError) as error:
            cause = _cause(str(error))
            if cause == "NoSuchBucket":
                raise InputError(f"the bucket {self._name} does not exist") from None
            if cause == "NotImplemented" and verb == "write":
                raise Refused(f"the server of {self.url('')} has no create-if-absent (If-None-Match)") from None
            if isinstance(error, FileNotFoundError) and verb == "read":
                raise FileNotFoundError(errno.ENOENT, "No such object", self.url(key)) from None
            raise Unavailable(f"cannot {verb} {self.url(key)}: {cause}") from None
        except ValueError:
            raise InputError(f"{self.url(key)!r} is not a valid S3 location") from None


class _Reader(io.RawIOBase):
    """Ranged reads of one version of an object."""

    def __init__(self, bucket: Bucket, info: ObjectInfo) -> None:
        self._bucket, self._info, self._at = bucket, info, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = max(0, offset + (0, self._at, self._info.size)[whence])
        return self._at

    def readinto(self, buffer: Any) -> int:
        data = self._take(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return self._take(self._info.size)

    def _take(self, count: int) -> bytes:
        stop = min(self._at + count, self._info.size)
        if stop <= self._at:
            return b""
        data = self._bucket.fetch(self._info.key, {"range": (self._at, stop), "if_match": self._info.tag})
        self._at += len(data)
        return data


def _info(key: str, meta: "ObjectMeta") -> ObjectInfo:
    return ObjectInfo(key, meta["size"], meta["e_tag"] or meta["last_modified"].isoformat())


def _cause(message: str) -> str:
    """The server's error code, or else the summary. The body of a refusal may quote the signed request."""
    if code := re.search(r"<Code>(\w+)</Code>", message):
        return code[1]
    reason = re.search(r'message: "([^"]+)"|(TimedOut)', message)
    summary = message.partition("\n")[0][:300]
    return f"{summary} ({reason[1] or reason[2]})" if reason else summary
