"""Seeded rows, and the shapes in which they are sent or saved."""

import json
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Record = dict[str, Any]

VECTOR = "embedding"
CATEGORY = "region"
WIDEST_OBJECT = 64  # anything wider is one vector
COMPONENTS = 128  # kept of a vector, by every tool


def values(rows: int, width: int, seed: int) -> NDArray[Any]:
    """Rows with a power-law spectrum: unit vectors in float32, or features of many scales in float64."""
    world = np.random.default_rng(width)
    mixing = np.linalg.qr(world.standard_normal((width, width)))[0] * np.arange(1, width + 1) ** -0.6
    if width > WIDEST_OBJECT:
        mixed = np.random.default_rng(seed).standard_normal((rows, width), np.float32) @ mixing.T.astype(np.float32)
        return mixed / np.linalg.norm(mixed, axis=1, keepdims=True)
    mixed = np.random.default_rng(seed).standard_normal((rows, width)) @ mixing.T
    return (mixed + world.uniform(0, 2, width)) * 10 ** world.uniform(0, 3, width)


def table(rows: int, width: int, seed: int, category: bool = False) -> pa.Table:
    numbers = values(rows, width, seed)
    if width > WIDEST_OBJECT:
        columns = {VECTOR: pa.FixedSizeListArray.from_arrays(numbers.ravel(), width)}
    else:
        columns = {f"feature_{i}": column for i, column in enumerate(numbers.T)}
    if category:
        columns[CATEGORY] = np.random.default_rng(seed).choice(["north", "south", "east", "west", "abroad"], rows)
    return pa.table(columns)


def dumps(record: Record, _: random.Random) -> str:
    return json.dumps(record)


def rounded(record: Record, _: random.Random) -> str:
    return json.dumps({k: [round(x, 6) for x in v] if k == VECTOR else round(v, 3) for k, v in record.items()})


def reordered(record: Record, _: random.Random) -> str:
    return json.dumps(record, sort_keys=True)


def shuffled(record: Record, chance: random.Random) -> str:
    return json.dumps(dict(chance.sample(list(record.items()), len(record))))


def with_extras(record: Record, chance: random.Random) -> str:
    before = {"id": f"{chance.getrandbits(128):032x}", "user": {"id": chance.getrandbits(30), "tags": ["new", "app"]}}
    return json.dumps(before | record | {"at": "2026-03-01T12:00:00Z", "note": "lorem ipsum " * chance.randrange(8)})


def with_nulls(record: Record, chance: random.Random) -> str:
    return json.dumps({key: None if chance.random() < 0.01 else value for key, value in record.items()})


def with_keys_left_out(record: Record, chance: random.Random) -> str:
    return json.dumps({key: value for key, value in record.items() if chance.random() >= 0.01})


def sometimes_bad(record: Record, chance: random.Random) -> str:
    text, draw = json.dumps(record), chance.random()
    if draw < 0.005:
        return text[: chance.randrange(1, len(text))]
    return json.dumps(record | {chance.choice(list(record)): "oops"}) if draw < 0.01 else text


@dataclass(frozen=True)
class Shape:
    """A kind of message."""

    width: int
    note: str
    write: Callable[[Record, random.Random], str] = dumps
    category: bool = False
    producer: dict[str, Any] = field(default_factory=dict)
    fast: bool = False  # by its record times, so that a window holds a minute of rows

    @property
    def name(self) -> str:
        return f"{'vector of ' * (self.width > WIDEST_OBJECT)}{self.width:,}, {self.note}"

    @property
    def model(self) -> tuple[int, bool, bool]:
        """Equal for shapes that have the same training rows."""
        return self.width, self.category, self.write is rounded and self.width <= WIDEST_OBJECT

    def training(self) -> pa.Table:
        """Rounded where the features in messages are, or every window would differ from it."""
        rows = table(10_000, self.width, 1, self.category)
        return pa.table({name: rows[name].to_numpy().round(3) for name in rows.column_names}) if self.model[2] else rows

    def messages(self) -> list[bytes]:
        """Distinct messages, which a backlog repeats."""
        chance, count = random.Random(2), 2000 if self.width > WIDEST_OBJECT else 10_000
        return [self.write(row, chance).encode() for row in table(count, self.width, 2, self.category).to_pylist()]


SHAPES = [
    Shape(16, "rounded", rounded),
    Shape(16, "full precision"),
    Shape(16, "full precision, a fast topic", fast=True),
    Shape(64, "rounded", rounded),
    Shape(64, "full precision"),
    Shape(64, "keys in another order", reordered),
    Shape(64, "keys shuffled per message", shuffled),
    Shape(64, "extra fields", with_extras),
    Shape(64, "1% of cells null", with_nulls),
    Shape(64, "1% of keys left out", with_keys_left_out),
    Shape(64, "1% bad messages", sometimes_bad),
    Shape(64, "16 kB producer batches", producer={"batch_size": 16_384}),
    Shape(64, "a category column", category=True),
    Shape(384, "rounded", rounded),
    Shape(384, "full precision"),
    Shape(1024, "rounded", rounded),
    Shape(1024, "full precision"),
]
