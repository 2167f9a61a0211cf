"""A topic or a file that tests can write to and open, and a reader that keeps what a source gave it."""

import uuid

import msgspec

from monitor.config.kafka import KafkaConfig
from monitor.config.source import SourceConfig
from monitor.config.values import Location
from monitor.errors import Unavailable
from monitor.schema.messages import Messages
from monitor.sources.open import open_replay, open_source
from tests.services.tools import eventually

CLIENTS = ["kafka-python", "confluent"]
QUICK_GROUP = {"heartbeat_interval_ms": 200}


def numbered(start, stop=None, size=0):
    return [(b"%d" % i).rjust(size, b"0") for i in (range(start) if stop is None else range(start, stop))]


class Follower:
    def __init__(self, source):
        self.source = source
        self.batches, self.assignments, self.errors, self.skipped = [], [], [], 0

    @property
    def messages(self):
        """Those since the last assignment."""
        return Messages.concat(self.batches)

    def poll(self, timeout=0.05):
        polled = self.source.poll(timeout)
        if polled.assigned is not None:
            self.assignments.append(dict(polled.assigned))
            self.batches = []
        self.batches.append(polled.messages)
        self.skipped += polled.skipped
        return polled

    def until(self, condition):
        """Poll through any outage until the condition holds."""

        def step():
            try:
                while len(self.poll().messages) and not condition():
                    pass
            except Unavailable as error:
                self.errors.append(str(error))
            return condition()

        eventually(step, what=lambda: f"{len(self.messages)} messages, {self.assignments}, {self.errors[-1:]}")
        return self

    def assigned(self):
        return self.until(lambda: self.assignments)

    def read(self, count):
        return self.until(lambda: sum(map(len, self.batches)) >= count).messages

    def drained(self):
        self.assigned().until(lambda: self.source.backlog().offsets == 0)
        return self.messages


class Stream:
    def __init__(self, folder, stack):
        self._folder, self._stack = folder, stack

    def follow(self, rate=None, **settings):
        config = msgspec.structs.replace(self.config(**settings), max_rows_per_second=rate)
        source = open_source(config, self._folder / "state" / "checkpoint.json")
        self._stack.callback(source.close)
        return Follower(source)

    def replay(self, **settings):
        replay = open_replay(self.config(**settings))
        self._stack.callback(replay.close)
        return replay


class FileStream(Stream):
    def __init__(self, folder, stack):
        super().__init__(folder, stack)
        self.path = folder / "rows.jsonl"

    def config(self):
        return SourceConfig(file=Location(self.path))

    def append(self, data):
        with self.path.open("ab") as file:
            file.write(data)

    def send(self, values):
        self.append(b"".join((value or b"") + b"\n" for value in values))


class TopicStream(Stream):
    def __init__(self, folder, stack, broker, client, partitions=1, **topic_settings):
        super().__init__(folder, stack)
        self.broker, self.client = broker, client
        self.name = broker.topic(partitions, **topic_settings)
        self.group = f"group-{uuid.uuid4().hex[:12]}"

    def config(self, options=None, **settings):
        usual = {"bootstrap_servers": (self.broker.address,), "topic": self.name, "group_id": self.group}
        usual |= {"start": "earliest", "client": self.client, "options": QUICK_GROUP | (options or {})}
        return SourceConfig(kafka=KafkaConfig(**usual | settings))

    def send(self, values, **options):
        self.broker.send(self.name, values, **options)

    def committed(self):
        return self.broker.committed(self.group, self.name)
