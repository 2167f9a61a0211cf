"""A real Apache Kafka broker on loopback. `python -m tests.services.kafka` runs one on port 9092 until Ctrl-C."""

import contextlib
import functools
import itertools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from tests.services.tools import eventually, free_port, installed, run_installer, unavailable

VERSION = "4.3.1"
POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>driftmon</groupId><artifactId>test-broker</artifactId><version>1</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
      <version>{VERSION}</version></dependency>
    <dependency><groupId>org.apache.logging.log4j</groupId><artifactId>log4j-slf4j-impl</artifactId>
      <version>2.25.4</version></dependency>
  </dependencies>
</project>
"""
PROPERTIES = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 2,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "broker.session.timeout.ms": 3000,
    "broker.heartbeat.interval.ms": 500,
    "log.cleaner.dedupe.buffer.size": 4 << 20,
    # Tests stamp records as they please: none is refused for its time, and none expires.
    "log.retention.ms": -1,
    "log.message.timestamp.after.max.ms": 2**63 - 1,
}


def _install(folder):
    folder.mkdir()
    (folder / "pom.xml").write_text(POM)
    goal = ["dependency:copy-dependencies", f"-DoutputDirectory={folder / 'jars'}"]
    run_installer("mvn", "-q", "-B", "-f", folder / "pom.xml", *goal)


def java():
    if not shutil.which("java"):
        unavailable("java is not on PATH, and is needed for the Kafka broker")
    jars = installed(f"kafka-{VERSION}", _install) / "jars"
    return ["java", "-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", f"{jars}/*"]


class Broker:
    """A broker with its data in `folder`. As a context manager it starts, and is killed at the end.

    `listeners` names further security protocols to listen with; `addresses` then has the address of each.
    """

    def __init__(self, folder, port=None, listeners=(), properties=None, format_options=()):
        self.folder = Path(folder)
        self.addresses = {name: f"127.0.0.1:{free_port()}" for name in ("CONTROLLER", *listeners)}
        self.address = self.addresses["PLAINTEXT"] = f"127.0.0.1:{port or free_port()}"
        self.properties = PROPERTIES | (properties or {})
        self._format_options = format_options
        self._process = None

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()

    @property
    def pid(self):
        return self._process.pid

    @property
    def running(self):
        return self._process is not None and self._process.poll() is None

    def start(self):
        """Start, or start again with the same data and ports, and wait until the broker answers."""
        return self.launch().wait()

    def launch(self):
        file = self.folder / "server.properties"
        if not file.exists():
            self._format(file)
        with (self.folder / "broker.log").open("a") as log:
            command = [*java(), "-Dlog4j2.level=WARN", "kafka.Kafka", file]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        return self

    def wait(self):
        eventually(self._answers, 180, "the broker answers", ignoring=(KafkaException,))
        return self

    def stop(self):
        self._end(signal.SIGTERM)

    def kill(self):
        self._end(signal.SIGKILL)

    @contextlib.contextmanager
    def stalled(self):
        """Freeze the broker: its connections stay open, and nothing answers."""
        os.kill(self.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(self.pid, signal.SIGCONT)

    @functools.cached_property
    def admin(self):
        return AdminClient(self._client_settings())

    def producer(self, **settings):
        """A confluent-kafka producer. Write settings with underscores, as in `compression_type`."""
        return Producer(self._client_settings(**settings))

    def topic(self, partitions=1, name=None, replicas=None, **config):
        """Make a topic and give its name. Write its settings with underscores, as in `retention_ms`.

        In a cluster, `replicas` lists each partition's nodes, the leader first.
        """
        name = name or f"topic-{uuid.uuid4().hex[:12]}"
        config = {key.replace("_", "."): str(value) for key, value in config.items()}
        layout = {"replica_assignment": replicas} if replicas else {"replication_factor": 1}
        self.admin.create_topics([NewTopic(name, partitions, config=config, **layout)])[name].result(60)
        eventually(lambda: len(self.ends(name)) == partitions, what=f"{name} is served", ignoring=(KafkaException,))
        return name

    def send(self, topic, values, partitions=None, times=None, headers=None, **settings):
        """Send bytes (None is a tombstone) to the given partitions, or to each in turn, at times in epoch seconds."""
        failures = []
        producer = self.producer(**settings)
        if partitions is None:
            partitions = itertools.cycle(range(self._partition_count(topic)))
        stamps = itertools.repeat(0) if times is None else (round(time * 1000) for time in times)
        options = {"headers": headers, "on_delivery": lambda error, _: error and failures.append(error)}
        for value, partition, stamp in zip(values, partitions, stamps, strict=False):
            while len(producer) > 50_000:
                producer.poll(0.05)
            producer.produce(topic, value, partition=int(partition), timestamp=stamp, **options)
        assert producer.flush(120) == 0
        assert not failures, failures[0]

    def ends(self, topic):
        """Each partition's next offset."""
        asked = {TopicPartition(topic, p): OffsetSpec.latest() for p in range(self._partition_count(topic))}
        answers = self.admin.list_offsets(asked, request_timeout=30) if asked else {}
        return {place.partition: answer.result().offset for place, answer in answers.items()}

    def committed(self, group, topic):
        """The group's committed offset in each partition that has one."""
        asked = [TopicPartition(topic, partition) for partition in range(self._partition_count(topic))]
        # A consumer that joins nothing, because it waits for a coordinator that is loading and the admin call fails.
        with contextlib.closing(Consumer(self._client_settings(group_id=group, enable_auto_commit=False))) as consumer:
            (found,) = eventually(lambda: [consumer.committed(asked, 60)], ignoring=(KafkaException,))
        return {each.partition: each.offset for each in found if each.offset >= 0}

    def topics(self):
        return self.admin.list_topics(timeout=30).topics

    def _partition_count(self, topic):
        described = self.topics().get(topic)
        return len(described.partitions) if described else 0

    def _client_settings(self, **settings):
        quick = {"reconnect_backoff_max_ms": 300, "enable_metrics_push": False}
        settings = {"bootstrap_servers": self.address} | quick | settings
        return {key.replace("_", "."): value for key, value in settings.items()} | {"log_level": 0}

    def _format(self, file):
        listeners = ",".join(f"{name}://{address}" for name, address in self.addresses.items())
        protocols = dict(zip(self.addresses, self.addresses, strict=True)) | {"CONTROLLER": "PLAINTEXT"}
        properties = self.properties | {
            "log.dirs": self.folder / "data",
            "listeners": listeners,
            "advertised.listeners": listeners,
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
        }
        alone = "controller.quorum.voters" not in properties
        if alone:
            properties["controller.quorum.bootstrap.servers"] = self.addresses["CONTROLLER"]
        self.folder.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        options = ["-t", "driftmonTestCluster000", "-c", file, *["--standalone"] * alone, *self._format_options]
        done = subprocess.run([*java(), "kafka.tools.StorageTool", "format", *options], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def _answers(self):
        assert self._process.poll() is None, (self.folder / "broker.log").read_text()[-3000:]
        return self.admin.list_topics(timeout=1).brokers

    def _end(self, how):
        if self._process:
            self._process.send_signal(how)
            self._process.wait(120)


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """A broker that tests share. To stop or stall one, make your own: `with Broker(tmp_path / "kafka") as broker`."""
    with Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        contextlib.suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory() as scratch,
        Broker(scratch, port=int(sys.argv[1]) if sys.argv[1:] else 9092) as running,
    ):
        print(f"Kafka {VERSION} is listening on {running.address}. Ctrl-C stops it.", flush=True)
        signal.pause()
