"""A model as bytes: a signature, a format number, a MessagePack body, and the SHA-256 of all three.

Only the body may change between formats, so that any release can tell a newer file from a damaged one.
"""

import hashlib
from typing import Any

import msgspec
import numpy as np

from monitor.errors import Corrupt
from monitor.model.model import Model
from monitor.model.upgrade import ARTEFACT_FORMAT, HEAD, SIGNATURE, format_of
from monitor.model.wire import Body, StoredArray
from monitor.model.wire_1 import Body1

_BODIES: dict[int, type[Body1 | Body]] = {1: Body1, ARTEFACT_FORMAT: Body}
_DIGEST = hashlib.sha256().digest_size
_PICKLES = (b"\x80", b"(", b"}", b"]", b"c")  # how they begin, under each protocol; all end in a full stop


def dumps(model: Model) -> bytes:
    body, head = Body.of(model), SIGNATURE + ARTEFACT_FORMAT.to_bytes(4, "little")
    content, encoder = bytearray(head), msgspec.msgpack.Encoder(enc_hook=_encode)
    encoder.encode_into(body, content, HEAD)
    # A reader can use a wide model's axes without a copy only if they are aligned in the file.
    while model.pca.wide and not _body(memoryview(content)[HEAD:], ARTEFACT_FORMAT).pca.axes.view().flags.aligned:
        body.pca.padding += " "
        encoder.encode_into(body, content, HEAD)
    return b"".join([content, hashlib.sha256(content).digest()])


def loads(data: bytes) -> Model:
    view = memoryview(data)
    digest = hashlib.sha256(SIGNATURE)
    digest.update(view[len(SIGNATURE) : -_DIGEST])
    signed, intact = data.startswith(SIGNATURE), digest.digest() == data[-_DIGEST:]
    if not signed and not intact:
        raise Corrupt(_foreign(data))
    if not signed or not intact:
        raise Corrupt("the model is damaged or cut short: its checksum does not match")
    if (number := format_of(data)) not in _BODIES:
        reads = f"this release reads up to {ARTEFACT_FORMAT}"
        raise Corrupt(f"the model is in the newer format {number}, and {reads}; upgrade driftmon")
    return _body(view[HEAD:-_DIGEST], number).load()


def _body(data: memoryview, number: int) -> Body1 | Body:
    try:
        body: Body1 | Body = msgspec.msgpack.decode(data, type=_BODIES[number], dec_hook=_decode)
    except msgspec.DecodeError as error:
        raise Corrupt(f"the model's contents do not follow format {number}: {error}") from error
    return body


def _foreign(data: bytes) -> str:
    if data.startswith(_PICKLES) and data.endswith(b"."):
        return (
            "this is a pickle, which driftmon never loads because it can run any code. "
            "Bring the model over with `monitor.from_sklearn` or `driftmon import`"
        )
    return "this is not a driftmon model: it does not begin with the signature"


def _encode(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else StoredArray.of(value)


def _decode(_: type, value: Any) -> Any:
    return msgspec.convert(value, StoredArray).view()
