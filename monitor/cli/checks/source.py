"""Checks of the broker, topic and group, or of the file. Nothing here joins the group or writes."""

import math
from contextlib import closing
from dataclasses import dataclass

from monitor.cli.checks.finding import Check, Finding, attempt
from monitor.cli.checks.messages import check_messages
from monitor.cli.checks.timing import TopicTraffic, check_timing
from monitor.config.kafka import KafkaConfig
from monitor.config.root import Config
from monitor.model.model import Model
from monitor.schema.messages import Messages
from monitor.sources.base import Replay
from monitor.sources.kafka.adapters import open_client
from monitor.sources.kafka.client import LATEST, NO_LEADER, Client, in_background
from monitor.sources.kafka.errors import NoSuchTopic, offline_partitions
from monitor.sources.kafka.offsets import available_offsets
from monitor.sources.open import open_replay
from monitor.sources.sampling import newest, read_sample, rows_per_message

MESSAGES = 200
_CLOSE_SECONDS = 2


@dataclass(frozen=True)
class _Topic:
    retention: float | None  # seconds; None where there is no limit, or the broker will not say
    partitions: int
    members: int


def check_source(config: Config, model: Model | None, store_id: str, replicas: int | None) -> Check[None]:
    kafka, topic = config.source.kafka and config.source.kafka.for_store(store_id), None
    if kafka and not (topic := (yield from attempt("broker", _broker(kafka)))):
        yield Finding("messages", "skipped", "the topic cannot be read")
        return
    with closing(open_replay(config.source)) as replay:
        extent = replay.extent()
        if not kafka:
            yield Finding("source", "ok", f"{config.source.file}: {len(extent[0]):,} lines")
        yield from attempt("messages", _messages(config, model, replay, extent))
        if topic and any(extent.values()):
            columns = model.features.columns if model else ()
            each = rows_per_message(replay, newest(replay, extent, MESSAGES), config.source, columns)
            recent = newest(replay, extent, max(math.ceil(max(config.refit.min_rows, config.window.rows) / each), 2))
            times = Messages.concat(list(read_sample(replay, recent, MESSAGES))).times
            replicas = min(replicas or topic.members or 1, topic.partitions)
            count, budget = sum(map(len, recent.values())), config.source.max_rows_per_second
            traffic = TopicTraffic(count, each, times, topic.retention, replicas, budget)
            yield check_timing(traffic, config.window, config.detect, config.refit)


def _messages(config: Config, model: Model | None, replay: Replay, extent: dict[int, range]) -> Check[None]:
    messages = Messages.concat(list(read_sample(replay, newest(replay, extent, MESSAGES), MESSAGES)))
    yield from check_messages(config, model, messages)


def _broker(kafka: KafkaConfig) -> Check[_Topic | None]:
    client = open_client(kafka, member=True)
    answers = Finding("broker", "ok", f"{', '.join(kafka.servers)} answers {kafka.client} over {kafka.protocol}")
    try:
        leaders = client.leaders()
        yield answers
        topic = yield from attempt("topic", _topic(kafka, client, leaders))
        yield from attempt("group", _group(kafka, client, sorted(leaders)))
        if kafka.dead_letter_topic:
            yield from attempt("dead letters", _dead_letters(client, kafka.dead_letter_topic))
        return topic
    except NoSuchTopic as error:
        yield from (answers, Finding("topic", "error", str(error)))
        return None
    finally:
        in_background(client.close, _CLOSE_SECONDS)


def _topic(kafka: KafkaConfig, client: Client, leaders: dict[int, int]) -> Check[_Topic | None]:
    if offline := [partition for partition, leader in leaders.items() if leader == NO_LEADER]:
        yield Finding("topic", "error", offline_partitions(kafka.topic, offline))
        return None
    milliseconds = client.retention()
    yield Finding("topic", "ok", f"{kafka.topic}: {len(leaders)} partition{'s' * (len(leaders) > 1)}")
    return _Topic(milliseconds / 1000 if milliseconds and milliseconds > 0 else None, len(leaders), client.members())


def _group(kafka: KafkaConfig, client: Client, partitions: list[int]) -> Check[None]:
    if not (committed := client.committed(partitions)):
        yield Finding("group", "ok", f"{kafka.group_id} is new to this topic, and will start at the {kafka.start} row")
        return
    ends = available_offsets(client, committed, LATEST)
    lag = sum(max(0, end - committed[partition][0]) for partition, end in ends.items())
    yield Finding("group", "ok", f"{kafka.group_id} is {lag:,} offsets behind", {"lag": lag})


def _dead_letters(client: Client, topic: str) -> Check[None]:
    client.leaders(topic)
    yield Finding("dead letters", "ok", f"{topic} exists")
