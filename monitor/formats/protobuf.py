"""Protobuf messages, bare or in Confluent's framing, read by a descriptor set."""

from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from monitor.config.source import ProtobufConfig
from monitor.errors import InputError
from monitor.formats.binary_fields import Field, Payloads
from monitor.formats.framing import is_framed, split_frame
from monitor.formats.protobuf_scan import TIMESTAMP, WRAPPERS, enum_name, scan_protobuf, timestamp
from monitor.schema.cells import Invalid

_HOW = "make one with `protoc --include_imports --descriptor_set_out=FILE`"


class ProtobufParser:
    def __init__(self, config: ProtobufConfig) -> None:
        descriptor = _descriptor(config)
        self._class: Any = message_factory.GetMessageClass(descriptor)
        indexes = _indexes(descriptor)
        spelled = b"".join(map(_zigzag, [len(indexes), *indexes]))
        self._headers = (spelled, b"\x00") if indexes == [0] else (spelled,)

    def __call__(self, value: bytes) -> Any:
        try:
            return _plain(self._class.FromString(self._payload(value) if is_framed(value) else value))
        except (DecodeError, OverflowError, ValueError):
            raise Invalid("malformed") from None

    def scan(self, values: list[bytes], sample: bytes) -> Field:
        skip = len(sample) - len(self._payload(sample)) if is_framed(sample) else 0
        payloads = Payloads(values, skip)
        if skip:  # the type's position follows the frame
            payloads.leave(payloads.read(payloads.starts - skip, f"V{skip}") != np.void(sample[:skip]))
        return scan_protobuf(payloads, self._class.DESCRIPTOR, self._parses)

    def _parses(self, payload: bytes) -> bool:
        try:
            self._class.FromString(payload)
        except (DecodeError, ValueError):
            return False
        return True

    def _payload(self, value: bytes) -> bytes:
        """The frame gives the type's place in its .proto file. Another type's bytes would parse, into nonsense."""
        _, rest = split_frame(value)
        for header in self._headers:
            if rest.startswith(header):
                return rest[len(header) :]
        raise Invalid("unknown_schema")


def _descriptor(config: ProtobufConfig) -> Any:
    path, pool = config.descriptor_set, descriptor_pool.DescriptorPool()
    try:
        files = descriptor_pb2.FileDescriptorSet.FromString(Path(path).read_bytes()).file
        for file in files:
            pool.Add(file)
        return pool.FindMessageTypeByName(config.message.lstrip("."))
    except OSError as error:
        raise InputError(f"cannot read the descriptor set {path}: {error.strerror}") from None
    except DecodeError:
        raise InputError(f"{path} is not a descriptor set; {_HOW}") from None
    except TypeError as error:
        raise InputError(f"the descriptor set {path} is incomplete ({error}); {_HOW}") from None
    except KeyError:
        names = [f"{file.package}.{kind.name}".lstrip(".") for file in reversed(files) for kind in file.message_type]
        raise InputError(f"{path} has no message {config.message}; it has {', '.join(names[:10]) or 'none'}") from None


def _indexes(descriptor: Any) -> list[int]:
    parent = descriptor.containing_type
    siblings = parent.nested_types_by_name if parent else descriptor.file.message_types_by_name
    return [*(_indexes(parent) if parent else ()), list(siblings).index(descriptor.name)]


def _zigzag(count: int) -> bytes:
    rest, out = 2 * count, bytearray()
    while rest > 0x7F:
        out.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*out, rest])


def _plain(message: Any) -> Any:
    """A proto3 scalar without `optional` is not sent when it is 0, so it is read as 0 and not as missing."""
    descriptor = message.DESCRIPTOR
    if descriptor.full_name == TIMESTAMP:
        return timestamp(message.seconds, message.nanos)
    if descriptor.file.name == WRAPPERS:
        return message.value
    return {
        field.name: _value(field, getattr(message, field.name))
        for field in descriptor.fields
        if not field.has_presence or message.HasField(field.name)
    }


def _value(field: Any, value: Any) -> Any:
    if type(value) is int and field.enum_type:
        return enum_name(field, value)
    if isinstance(value, float | int | str | bytes):
        return value
    if field.message_type is None:
        return value[:]
    if field.message_type.GetOptions().map_entry:
        inner = field.message_type.fields_by_name["value"]
        # A proto2 key that is not UTF-8 comes as bytes, which the library cannot look up and no feature is named by.
        return {str(key): _value(inner, value[key]) for key in value if type(key) is not bytes}
    return _plain(value) if field.has_presence else list(map(_plain, value))
