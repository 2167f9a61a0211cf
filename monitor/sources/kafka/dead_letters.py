"""What goes to the dead-letter topic."""

from collections.abc import Mapping

from monitor.schema.messages import Messages
from monitor.schema.rows import Problem
from monitor.sources.kafka.client import DeadLetter

MAX_LETTER_BYTES = 900_000  # with its headers, this fits a topic's default limit


def dead_letters(topic: str, messages: Messages, problems: Mapping[int, Problem]) -> list[DeadLetter]:
    return [_letter(topic, messages, i, problems[i]) for i in sorted(problems)]


def _letter(topic: str, messages: Messages, i: int, problem: Problem) -> DeadLetter:
    value = messages.values[i]
    facts = {
        "reason": problem.reason,
        "feature": problem.feature,
        "topic": topic,
        "partition": messages.partitions[i],
        "offset": messages.offsets[i],
        "truncated_from": len(value) if len(value) > MAX_LETTER_BYTES else None,
    }
    headers = [(f"driftmon.{name}", str(fact).encode()) for name, fact in facts.items() if fact is not None]
    return value[:MAX_LETTER_BYTES], headers
