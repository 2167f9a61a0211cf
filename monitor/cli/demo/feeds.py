"""The two ways that the demo sends rows. Each yields the `source` settings and a function that sends."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from monitor.errors import Unavailable

Feed = tuple[dict[str, object], Callable[[list[bytes]], object]]


@contextmanager
def file_feed(path: Path) -> Iterator[Feed]:
    with path.open("ab", buffering=0) as file:
        yield {"file": str(path)}, lambda values: file.write(b"\n".join(values) + b"\n")


@contextmanager
def kafka_feed(address: str) -> Iterator[Feed]:
    from kafka import KafkaAdminClient, KafkaProducer
    from kafka.errors import KafkaError

    topic = f"driftmon-demo-{secrets.token_hex(4)}"

    def send(values: list[bytes]) -> None:
        for value in values:
            producer.send(topic, value)
        producer.flush(timeout=30)

    try:
        with ExitStack() as stack:
            admin = stack.enter_context(closing(KafkaAdminClient(bootstrap_servers=address, bootstrap_timeout_ms=5000)))
            admin.create_topics({topic: {"num_partitions": 3, "replication_factor": 1}})
            stack.callback(admin.delete_topics, [topic])
            producer = stack.enter_context(closing(KafkaProducer(bootstrap_servers=address)))
            yield (
                {"kafka": {"bootstrap_servers": [address], "topic": topic, "group_id": topic, "start": "earliest"}},
                send,
            )
    except KafkaError as error:
        raise Unavailable(f"cannot use the Kafka broker at {address} (`make kafka` starts one): {error}") from None
