"""What goes to the dead-letter topic: the original record, with headers that say why and where from."""

from collections.abc import Mapping

from monitor.schema.messages import Messages
from monitor.schema.rows import Problem
from monitor.sources.kafka.client import SCHEMA_HEADER, Headers, Original, Record

MAX_LETTER_BYTES = 900_000  # with driftmon's headers, this fits a topic's default limit
_HEADER_OVERHEAD = 10  # its two lengths, at most


def dead_letters(topic: str, messages: Messages, problems: Mapping[int, Problem]) -> list[Record]:
    return [_letter(topic, messages, i, problems[i]) for i in sorted(problems)]


def _letter(topic: str, messages: Messages, i: int, problem: Problem) -> Record:
    record = _as_produced(messages.values[i])
    key, value, headers = cut = _cut(record)
    facts = {
        "reason": problem.reason,
        "feature": problem.feature,
        "topic": topic,
        "partition": messages.partitions[i],
        "offset": messages.offsets[i],
        "truncated_from": len(record.value) if cut != record else None,
    }
    added: Headers = [(f"driftmon.{name}", str(fact).encode()) for name, fact in facts.items() if fact is not None]
    return Record(key, value, headers + added)


def _as_produced(value: bytes) -> Record:
    if not isinstance(value, Original):
        return Record(None, value, [])
    headers = value.headers()
    return Record(value.key, bytes(value[len(dict(headers).get(SCHEMA_HEADER) or b"") :]), headers)


def _cut(record: Record) -> Record:
    """The value gives way first. A letter that no topic would take would stop the watcher for good."""
    key, value, headers = record
    attached = len(key or b"") + sum(len(name.encode()) + len(text or b"") + _HEADER_OVERHEAD for name, text in headers)
    if attached > MAX_LETTER_BYTES:
        return Record(None, value[:MAX_LETTER_BYTES], [])
    return Record(key, value[: MAX_LETTER_BYTES - attached], headers)
