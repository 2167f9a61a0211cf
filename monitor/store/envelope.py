"""The envelope of the store's JSON objects: a format number, and a checksum of the body's exact bytes."""

import hashlib
from typing import TypeVar

import msgspec

from monitor.errors import Corrupt

# Each format so far only adds keys and values, so one schema reads them all.
STORE_FORMAT = 2

_T = TypeVar("_T")


class _Envelope(msgspec.Struct):
    format: int = msgspec.field(name="format")
    sha256: str = msgspec.field(name="sha256", default="")
    body: msgspec.Raw = msgspec.field(name="body", default=msgspec.Raw())


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def seal(value: object) -> bytes:
    body = msgspec.json.encode(value)
    return msgspec.json.encode(_Envelope(STORE_FORMAT, digest(body), msgspec.Raw(body))) + b"\n"


def unseal(data: bytes, kind: type[_T], place: str) -> _T:
    try:
        envelope = msgspec.json.decode(data, type=_Envelope)
        if not 1 <= envelope.format <= STORE_FORMAT:
            raise Corrupt(
                f"{place} has store format {envelope.format}, and this release reads 1 to {STORE_FORMAT}; upgrade it"
            )
        if digest(bytes(envelope.body)) != envelope.sha256:
            raise Corrupt(f"{place} is damaged: its checksum does not match")
        return msgspec.json.decode(envelope.body, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Corrupt(f"{place} is damaged: {error}") from None
