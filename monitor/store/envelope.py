"""The envelope of the store's JSON objects: a format number, and a checksum of the body's exact bytes."""

import hashlib
from typing import TypeVar

import msgspec

from monitor.errors import Corrupt

STORE_FORMAT = 1

_T = TypeVar("_T")


class _Envelope(msgspec.Struct):
    format: int
    sha256: str = ""
    body: msgspec.Raw = msgspec.Raw()


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def seal(value: object) -> bytes:
    body = msgspec.json.encode(value)
    return msgspec.json.encode(_Envelope(STORE_FORMAT, digest(body), msgspec.Raw(body))) + b"\n"


def unseal(data: bytes, kind: type[_T], place: str) -> _T:
    try:
        envelope = msgspec.json.decode(data, type=_Envelope)
        if envelope.format != STORE_FORMAT:
            raise Corrupt(
                f"{place} has store format {envelope.format}, and this release reads {STORE_FORMAT}; upgrade it"
            )
        if digest(bytes(envelope.body)) != envelope.sha256:
            raise Corrupt(f"{place} is damaged: its checksum does not match")
        return msgspec.json.decode(envelope.body, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Corrupt(f"{place} is damaged: {error}") from None
