"""Chooses the decoder for a source's format."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from monitor.config.model import ModelConfig
from monitor.config.source import SourceConfig
from monitor.errors import InputError, MissingExtra
from monitor.formats.envelope import LIVE, SNAPSHOT, Envelope
from monitor.formats.float32 import Float32Decoder, float32_table
from monitor.formats.json import JsonDecoder, parse_json
from monitor.formats.message_columns import collect_columns
from monitor.formats.records import Parse, RecordDecoder, open_message
from monitor.schema.batch import Batch
from monitor.schema.cells import Invalid
from monitor.schema.features import Features, Table
from monitor.schema.infer_types import TypeInference
from monitor.schema.messages import Messages
from monitor.schema.rows import Reason, Rows

log = logging.getLogger(__name__)


class Decoder(Protocol):
    """Used by one thread at a time."""

    def decode(self, values: list[bytes]) -> Rows:
        """One row for each message. Raises only Unavailable, in a registry outage; the call can then be repeated."""


def open_decoder(source: SourceConfig, features: Features) -> Decoder:
    if source.format == "json":
        return JsonDecoder(features, source.root)
    if source.format != "float32":
        return RecordDecoder(_parser(source, features.columns), features, source.root)
    if categories := [name for name in features.categories if name not in features.optional]:
        raise InputError(f"float32 messages cannot carry the model's categories: {', '.join(categories)}")
    return Float32Decoder(features)


def decode_batch(decoder: Decoder, messages: Messages) -> Batch:
    return Batch.decoded(messages, decoder.decode(messages.values))


def count_rows(source: SourceConfig, values: list[bytes], names: Iterable[str] = ()) -> int:
    """How many rows the messages hold, valid or not. `names` are a model's, if there is one."""
    if source.format == "float32":
        return len(values)
    parse, envelope = _parser(source, ()), Envelope(source.root, names, (*LIVE, SNAPSHOT))
    count = 0
    for value in values:
        try:
            open_message(value, parse, envelope)
            count += 1
        except Invalid as invalid:
            count += invalid.reason != "not_a_row"
    return count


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
    for values in batches:
        columns, faults = collect_columns(values, parse, source.root) if parse else (float32_table(values), {})
        unread.update(reason for reason in faults.values() if reason != "not_a_row")
        if columns:
            yield inference.table(columns)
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
    return parse_json
