"""Chooses the decoder for a source's format."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol, cast

import numpy as np
from numpy.typing import NDArray

from monitor.config.model import ModelConfig
from monitor.config.source import SourceConfig
from monitor.errors import InputError, MissingExtra
from monitor.formats.binary import BinaryDecoder
from monitor.formats.binary_rows import BinaryParser
from monitor.formats.envelope import LIVE, SNAPSHOT, Envelope, Parse
from monitor.formats.fields import row_fields
from monitor.formats.float32 import Float32Decoder, float32_table
from monitor.formats.json import JsonDecoder
from monitor.formats.json_text import parse_json
from monitor.formats.message_columns import collect_columns, skipped_note
from monitor.schema.batch import Batch, Decoded
from monitor.schema.cells import Invalid
from monitor.schema.column_types import value_length
from monitor.schema.features import Features, Table
from monitor.schema.infer_types import TypeInference
from monitor.schema.messages import Messages
from monitor.schema.names import UNNAMED, Names
from monitor.schema.rows import Reason

log = logging.getLogger(__name__)


class Decoder(Protocol):
    """Used by one thread at a time."""

    def decode(self, values: list[bytes]) -> Decoded:
        """Raises only Unavailable, in a registry outage; the call can then be repeated."""


def open_decoder(source: SourceConfig, features: Features) -> Decoder:
    if source.format == "json":
        return JsonDecoder(features, source.root, _parser(source, ()))
    if source.format != "float32":
        return BinaryDecoder(cast(BinaryParser, _parser(source, features.columns)), features, source.root)
    if categories := [name for name in features.categories if name not in features.optional]:
        raise InputError(f"float32 messages cannot carry the model's categories: {', '.join(categories)}")
    return Float32Decoder(features)


def decode_batch(decoder: Decoder, messages: Messages) -> Batch:
    rows = decoder.decode(messages.values)
    return Batch.decoded(messages, rows, rows.counts)


def count_rows(source: SourceConfig, values: list[bytes], names: Iterable[str] = ()) -> int:
    """How many rows the messages hold, valid or not. `names` are a model's, if there is one."""
    if source.format == "float32":
        return len(values)
    envelope, count = Envelope(_parser(source, ()), source.root, names, operations=(*LIVE, SNAPSHOT)), 0
    for value in values:
        try:
            count += len(envelope.open(value).rows)
        except Invalid as invalid:
            count += invalid.reason != "not_a_row"
    return count


def message_fields(
    source: SourceConfig, features: Features, value: bytes, place: int, names: Sequence[str]
) -> dict[str, object]:
    """Any fields of the row at that place in a message, or of an envelope around it, as they are written."""
    if source.format == "float32":
        return {}
    envelope = Envelope(_parser(source, features.columns), source.root, features.widths, features.width)
    rows = row_fields(envelope, value, Names(names))
    # A place counts rows only, so any update that left its vector unsent has none.
    skipped = open_decoder(source, features).decode([value]).skipped() if len(rows) > 1 else ()
    return [row for i, row in enumerate(rows) if i not in skipped][place]


def value_lengths(source: SourceConfig, values: list[bytes], recipe: ModelConfig) -> dict[str, NDArray[np.intp]]:
    """For each column and row, the length of its vector, 0 for any other value, and -1 for none."""
    if source.format == "float32":
        return {UNNAMED: np.array([len(value) // 4 for value in values])}
    columns = collect_columns(values, _parser(source, ()), source.root, recipe.columns).columns
    return {name: np.array(list(map(value_length, cells))) for name, cells in columns.items()}


def to_table(source: SourceConfig, values: list[bytes], recipe: ModelConfig | None = None) -> Table:
    """The readable messages as columns, for a fit with no model yet; empty if there are none."""
    tables = list(to_tables(source, [values], recipe))
    return tables[0] if tables else {}


def to_tables(
    source: SourceConfig, batches: Iterable[list[bytes]], recipe: ModelConfig | None = None
) -> Iterator[Table]:
    """As `to_table`, a batch at a time, with each column of one type throughout."""
    inference = TypeInference("the messages", recipe, live=True)
    parse = None if source.format == "float32" else _parser(source, ())
    unread: Counter[Reason] = Counter()
    rows = skipped = 0
    for values in batches:
        if parse is None:
            if table := float32_table(values):
                yield inference.table(table)
            continue
        found = collect_columns(values, parse, source.root, recipe.columns if recipe else ())
        unread.update(reason for _, reason in found.faults)
        rows, skipped = rows + found.rows, skipped + found.skipped
        inference.note(found.note)
        if found.columns:
            yield inference.table(found.columns, typed=found.typed or source.format != "json")
    if skipped and not rows:
        log.warning("%s", skipped_note(skipped))
    if unread:
        counts = ", ".join(f"{count:,} {reason}" for reason, count in unread.most_common())
        log.warning("messages that cannot be read as %s are left out: %s", source.format, counts)


def _parser(source: SourceConfig, names: Sequence[str]) -> Parse:
    try:
        if source.format == "avro" and source.schema_registry:
            from monitor.formats.avro import AvroParser
            from monitor.formats.registry import Registry

            return AvroParser(Registry(source.schema_registry), names)
        if source.protobuf:
            from monitor.formats.protobuf import ProtobufParser

            return ProtobufParser(source.protobuf)
    except ModuleNotFoundError:
        raise MissingExtra(f"`format: {source.format}`", source.format) from None
    if source.schema_registry:
        from monitor.formats.json_schema import JsonSchemaParser
        from monitor.formats.registry import Registry

        return JsonSchemaParser(Registry(source.schema_registry))
    return parse_json
