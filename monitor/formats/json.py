"""JSON messages.

A reader made for the shape of recent messages takes those that it can. Each of the others goes, alone, through the
general reader, which gives the same answer for any message that both accept.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from monitor.formats.envelope import Parse
from monitor.formats.framing import is_framed, unframed
from monitor.formats.json_arrays import MatrixReader, TensorReader, VectorReader
from monitor.formats.json_numbers import NumberReader
from monitor.formats.json_shape import FastReader, Shape, shape_of
from monitor.formats.json_text import is_too_large, parse_json
from monitor.formats.records import RecordDecoder
from monitor.schema.batch import Decoded
from monitor.schema.cells import Invalid
from monitor.schema.features import Features
from monitor.schema.limits import MAX_CONTAINERS

# The shape is checked this often, in case the order of the keys has changed; and much sooner if most messages miss it.
_RELEARN_AFTER, _MISS_WEIGHT = 100_000, 500
_SAMPLES = 4  # pairs, since requests and responses may come in turn
_SEARCHED = 16  # messages of each batch, for an output that has not been seen yet


class JsonDecoder:
    def __init__(self, features: Features, root: str | None = None, parse: Parse = parse_json) -> None:
        self._features = features
        self._general = RecordDecoder(parse, features, root)
        self._shape: Shape | None = None
        self._reader: FastReader | None = None
        self._wear = _RELEARN_AFTER

    def decode(self, values: list[bytes]) -> Decoded:
        if values and self._wear >= _RELEARN_AFTER:
            self._learn(_samples(values))
            self._wear = 0
        if unseen := self._shape and self._shape.optional.difference(self._shape.order):
            self._learn(_mentioning(values, [path[-1] for path in unseen]))
        if not (values and self._reader):
            self._wear += _MISS_WEIGHT * len(values)
            return self._general.decode(values)
        draft, left = self._reader.read(payloads(values))
        self._wear += len(values)
        if not draft.beside:  # rows without names have no categories or outputs
            draft.beside.extend([None] * len(draft.values) for _ in self._features.beside)
        if left:
            others = self._general.read([values[index] for index in left])
            missed = len(others.values) - sum(problem.reason == "not_a_row" for problem in others.problems.values())
            self._wear += _MISS_WEIGHT * len(left) if missed > len(draft.values) else 0
            draft = draft.with_others(others, left)
        return draft.finish(self._features)

    def _learn(self, samples: Iterable[bytes]) -> None:
        for value in samples:
            with suppress(Invalid):
                opened = self._general.envelope.open(value)
                if shape := shape_of(opened, self._features, self._general.names):
                    if shape != self._shape:
                        self._shape, self._reader = shape, _reader(shape, opened.rows[0])
                    return


def _samples(values: list[bytes]) -> Iterator[bytes]:
    """The newest first."""
    step = max(2, len(values) // _SAMPLES)
    return (value for end in range(len(values), 0, -step) for value in values[max(end - 2, 0) : end][::-1])


def _mentioning(values: list[bytes], keys: list[str]) -> Iterator[bytes]:
    """A message that may show how the producer spells one of these keys."""
    words = [b'%s"' % key.lower().encode(errors="replace") for key in keys]
    return islice((value for value in values[:_SEARCHED] if any(map(value.lower().__contains__, words))), 1)


def _reader(shape: Shape, row: object) -> FastReader | None:
    try:
        if shape.tensors:
            return TensorReader(shape)
        if shape.rows_at is not None and isinstance(row, list):
            return MatrixReader(shape)
        if not shape.columns:
            return VectorReader(shape) if shape.vectors else NumberReader(shape)
        if shape.vectors:
            return None
        numeric = isinstance(row, dict) and set(map(type, row.values())) <= {float, int}
        return MatrixReader(shape) if numeric and len(shape.order) == len(shape.numbers) else NumberReader(shape)
    except (TypeError, ValueError):  # a key or a layout that the reader cannot match
        return None


def payloads(values: list[bytes]) -> list[bytes]:
    """What a fast reader is given. It fails on an empty payload, which leaves that message to the general one."""
    if max(map(len, values)) > MAX_CONTAINERS:
        values = [b"" if is_too_large(value) else value for value in values]
    return list(map(unframed, values)) if is_framed(values[0]) else values
