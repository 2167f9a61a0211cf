"""A model as bytes: a signature, a format number, a MessagePack body, and the SHA-256 of all three.

Only the body may change between formats, so that any release can tell a newer file from a damaged one.
"""

import hashlib
from dataclasses import fields
from typing import Any, Literal

import msgspec
import numpy as np

from monitor.errors import Corrupt
from monitor.model.model import Model

SIGNATURE = b"DRIFTMON"
ARTEFACT_FORMAT = 1

_HEAD = len(SIGNATURE) + 4
_DIGEST = hashlib.sha256().digest_size
_PICKLES = (b"\x80", b"(", b"}", b"]", b"c")  # how they begin, under each protocol; all end in a full stop
_SET_BY_STORE = ("version", "projections")


class _Array(msgspec.Struct):
    """Plain values in C order. No dtype here can hold an object."""

    dtype: Literal["<f8", "<f4", "<i8", "<i4", "|b1"]
    shape: tuple[int, ...]
    data: bytes


def dumps(model: Model) -> bytes:
    body = {field.name: getattr(model, field.name) for field in fields(model) if field.name not in _SET_BY_STORE}
    content = SIGNATURE + ARTEFACT_FORMAT.to_bytes(4, "little") + msgspec.msgpack.encode(body, enc_hook=_encode)
    return content + hashlib.sha256(content).digest()


def loads(data: bytes) -> Model:
    view = memoryview(data)
    digest = hashlib.sha256(SIGNATURE)
    digest.update(view[len(SIGNATURE) : -_DIGEST])
    signed, intact = data.startswith(SIGNATURE), digest.digest() == data[-_DIGEST:]
    if not signed and not intact:
        raise Corrupt(_foreign(data))
    if not signed or not intact:
        raise Corrupt("the model is damaged or cut short: its checksum does not match")
    if (number := int.from_bytes(view[len(SIGNATURE) : _HEAD], "little")) > ARTEFACT_FORMAT:
        raise Corrupt(
            f"the model is in the newer format {number}, and this release reads {ARTEFACT_FORMAT}; upgrade driftmon"
        )
    try:
        return msgspec.msgpack.decode(view[_HEAD:-_DIGEST], type=Model, dec_hook=_decode)
    except msgspec.DecodeError as error:
        raise Corrupt(f"the model's contents do not follow format {ARTEFACT_FORMAT}: {error}") from error


def _foreign(data: bytes) -> str:
    if data.startswith(_PICKLES) and data.endswith(b"."):
        return (
            "this is a pickle, which driftmon never loads because it can run any code. "
            "Bring the model over with `monitor.from_sklearn` or `driftmon import`"
        )
    return "this is not a driftmon model: it does not begin with the signature"


def _encode(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    array = value.astype(value.dtype.newbyteorder("<"), copy=False)
    return msgspec.convert({"dtype": array.dtype.str, "shape": array.shape, "data": array.tobytes()}, _Array)


def _decode(_: type, value: Any) -> Any:
    array = msgspec.convert(value, _Array)
    return np.frombuffer(array.data, array.dtype).reshape(array.shape)
