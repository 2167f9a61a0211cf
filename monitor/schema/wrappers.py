"""Objects that stand for one value, such as Spark's vectors, whichever format carries them."""

import base64
import re
from collections.abc import Callable, Collection
from datetime import date
from decimal import Decimal
from typing import Any

import numpy as np

from monitor.schema.cells import Invalid, Moment, number, seconds
from monitor.schema.features import MAX_FEATURES

SPARK_VECTOR = frozenset({"type", "size", "indices", "values"})
_RECORD_NAME = re.compile(r"(\w+\.)+[A-Z]\w*")


def unwrapped(value: dict[str, Any]) -> Any:
    """The value that the object stands for, or else the object itself."""
    if len(value) <= 4 and (read := _READERS.get(frozenset(value))):
        try:
            return read(value)
        except (ArithmeticError, Invalid, LookupError, TypeError, ValueError):
            pass
    return value


def may_wrap(keys: Collection[str]) -> bool:
    return len(keys) > 1 and frozenset(keys) in _READERS


def holds_wrapper(keys: Collection[str]) -> bool:
    """Whether an object with some of these keys may stand for one value."""
    return any(shape.issubset(keys) for shape in _READERS)


def union_branch(value: dict[str, Any]) -> str | None:
    """Avro's JSON encoding puts a nullable record or map under the name of its type."""
    if len(value) == 1:
        [(key, inner)] = value.items()
        if type(inner) is dict and (key == "map" or _RECORD_NAME.fullmatch(str(key))):
            return key
    return None


def decimal(unscaled: bytes | str, scale: int | str) -> Decimal:
    """From a big-endian two's complement integer, which JSON carries in base64."""
    if not isinstance(unscaled, bytes | str):
        raise TypeError
    data = base64.b64decode(unscaled, validate=True) if isinstance(unscaled, str) else unscaled
    return Decimal(f"{int.from_bytes(data, signed=True)}e{-int(scale)}")


def _spark_vector(value: dict[str, Any]) -> Any:
    if value["type"] == 1:
        return value["values"]
    if value["type"] != 0 or min(value["indices"], default=0) < 0:
        raise ValueError
    size = int(value["size"])  # which pandas makes a float, beside the nulls of dense ones
    if size > MAX_FEATURES:  # refused for its width, without being allocated
        return np.broadcast_to(0.0, size)
    dense = np.zeros(size)
    dense[list(value["indices"])] = value["values"]
    return dense


def _only(kind: Any) -> Callable[[dict[str, Any]], Any]:
    def read(value: dict[str, Any]) -> Any:
        [inner] = value.values()
        if not isinstance(inner, kind):
            raise TypeError
        return inner

    return read


def _mongo_date(value: dict[str, Any]) -> Moment:
    inner = unwrapped(value["$date"]) if type(value["$date"]) is dict else value["$date"]
    return Moment(round(1000 * seconds(inner)) if isinstance(inner, str) else inner, 1e-3)


_SHAPES: dict[str, Callable[[dict[str, Any]], Any]] = {
    "type size indices values": _spark_vector,
    "type values": _spark_vector,  # in JSON, a dense one lacks the others
    # Debezium's VariableScaleDecimal, and Confluent's Decimal in Protobuf.
    **dict.fromkeys(("scale value", "scale precision value"), lambda value: decimal(value["value"], value["scale"])),
    # Connect's Date and Time in Protobuf.
    "year month day": lambda value: date(**value),
    "hours minutes seconds nanos": lambda v: Moment(3600 * v["hours"] + 60 * v["minutes"] + v["seconds"], 1),
    # The branches of a union in Avro's JSON encoding.
    **dict.fromkeys(("double", "float"), _only(float | int | str)),
    **dict.fromkeys(("int", "long"), _only(int)),
    "boolean": _only(bool),
    "string": _only(str),
    "array": _only(list),
    # MongoDB's extended JSON.
    **{f"$number{kind}": lambda value: number(*value.values()) for kind in ("Double", "Decimal")},
    **{f"$number{kind}": lambda value: int(*value.values()) for kind in ("Int", "Long")},
    "$oid": _only(str),
    "$date": _mongo_date,
}
_READERS = {frozenset(keys.split()): read for keys, read in _SHAPES.items()}
