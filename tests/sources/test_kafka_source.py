"""What is particular to topics, against the real broker and with each client."""

import functools
import time
from contextlib import ExitStack, closing

import numpy as np
import pytest
from confluent_kafka import Consumer, KafkaException, TopicPartition
from confluent_kafka.admin import NewPartitions

from monitor.config.values import Duration
from monitor.errors import InputError, Unavailable
from monitor.schema.messages import Messages
from monitor.schema.rows import Problem
from monitor.sources.kafka.dead_letters import MAX_LETTER_BYTES
from monitor.sources.sampling import newest, read_sample
from tests.services.tools import eventually
from tests.support.streams import CLIENTS, TopicStream, numbered

THEN = 1_700_000_000


@pytest.fixture(params=CLIENTS)
def topic(request, tmp_path, kafka):
    with ExitStack() as stack:
        yield functools.partial(TopicStream, tmp_path, stack, kafka, request.param)


def test_a_new_group_commits_its_start_so_that_a_restart_misses_nothing(topic):
    stream = topic(2)
    stream.send(numbered(6))
    stream.follow(start="latest").assigned().source.close()
    assert stream.committed() == {0: 3, 1: 3}
    stream.send(numbered(6, 10))
    assert sorted(stream.follow(start="latest").drained().values) == numbered(6, 10)


def test_a_commit_reaches_the_broker_while_the_topic_is_idle(topic):
    stream = topic()
    stream.send(numbered(5))
    follower = stream.follow()
    follower.read(5)
    follower.source.commit({0: (2, ""), 7: (1, "not in hand")})
    follower.source.commit({0: (4, "")})
    follower.until(lambda: stream.committed() == {0: 4})


def test_all_four_codecs_are_read(topic):
    stream = topic()
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        stream.send(numbered(300, size=200), compression_type=codec, linger_ms=50)
    assert stream.follow().read(1200).values == numbered(300, size=200) * 4


def test_aborted_and_open_transactions_are_no_rows_and_hold_nothing_up(topic, kafka):
    stream = topic(3)
    producer = kafka.producer(transactional_id=stream.group)
    producer.init_transactions(60)
    endings = {b"kept": producer.commit_transaction, b"aborted": producer.abort_transaction}
    for value, partition in [(b"aborted", 0), (b"kept", 0), (b"aborted", 0), (b"aborted", 1), (b"open", 1)]:
        producer.begin_transaction()
        producer.produce(stream.name, value, partition=partition)
        producer.flush(60)
        endings.get(value, int)()
    stream.send([b"plain", b""], partitions=[2, 2])
    follower = stream.follow()
    follower.read(3)
    follower.until(lambda: follower.source.backlog().offsets == 1)  # which is in the open transaction
    assert (follower.messages.values, follower.skipped) == ([b"kept", b"plain", b""], 0)
    replay = stream.replay()
    assert [m.values for p, span in replay.extent().items() for m in replay.read(p, [span])] == [
        [b"kept"],
        [b"plain", b""],
    ]


def test_a_schema_id_in_a_header_is_put_before_the_value(topic):
    stream = topic()
    stream.send([b"one", None], headers=[("trace", None), ("__value_schema_id", b"\x01GUID")])
    stream.send([b"two"], headers=[("about", b"__value_schema_id")])
    assert stream.follow().read(2).values == [b"\x01GUIDone", b"two"]


def test_times_are_the_records_own_unless_absent_or_far_ahead(topic):
    stream = topic()
    stream.send(numbered(4), times=[THEN + 0.001, THEN - 86400, -0.001, time.time() + 86400])
    np.testing.assert_array_equal(stream.follow().read(4).times, [THEN + 0.001, THEN - 86400, np.nan, np.nan])
    appended = topic(message_timestamp_type="LogAppendTime")
    appended.send(numbered(2), times=[THEN, THEN - 9000])
    assert appended.follow().read(2).times == pytest.approx([time.time()] * 2, abs=600)


def test_a_backlog_larger_than_the_buffers_comes_in_time_order(topic):
    stream = topic(4)
    partitions = np.random.default_rng(1).choice(3, 30_000, p=[0.7, 0.25, 0.05])
    partitions[-8000:] = 0
    partitions[15_000:22_000] = 2
    stream.send(numbered(30_000, size=1000), partitions=partitions, times=THEN + np.arange(30_000) / 100)
    assert list(map(int, stream.follow().read(30_000).values)) == list(range(30_000))


def test_batches_that_are_far_more_than_the_buffers_hold_come_whole_and_in_time_order(topic):
    stream, count = topic(40), 3600
    stream.send(numbered(count, size=10_000), times=THEN + np.arange(count), linger_ms=5000)
    assert list(map(float, stream.follow().read(count).values)) == list(range(count))


def test_newest_and_sample_follow_record_time_across_partitions(topic):
    stream = topic(3)
    partitions = [2] * 400 + [0, 0, 0, 1] * 150
    stream.send(numbered(1000), partitions=partitions, times=THEN + np.arange(1000))
    replay = stream.replay()
    extent = replay.extent()
    assert replay.extent(since=THEN + 398, until=THEN + 404) == {0: range(3), 1: range(1), 2: range(398, 400)}
    recent = newest(replay, extent, 200)
    assert {p: len(span) for p, span in recent.items()} == {0: 150, 1: 50, 2: 0}
    assert Messages.concat(list(read_sample(replay, recent, 500))).values == numbered(800, 1000)
    assert not stream.committed()


def test_offsets_that_retention_removed_first_are_counted(topic, kafka):
    stream = topic()
    stream.send(numbered(100))
    stream.follow().assigned().source.close()
    for done in kafka.admin.delete_records([TopicPartition(stream.name, 0, 60)]).values():
        done.result(60)
    follower = stream.follow()
    assert (follower.read(40).values, follower.skipped) == (numbered(60, 100), 60)
    assert Messages.concat(list(stream.replay().read(0, [range(10), range(50, 62)]))).values == numbered(60, 62)


@pytest.mark.parametrize("damaged", [1, 2])
def test_a_corrupt_batch_is_skipped_whole_and_counted(topic, kafka, damaged):
    stream = topic()
    batches = [[b"batch %d row %d" % (batch, row) for row in range(5)] for batch in range(3)]
    for batch in batches:
        stream.send(batch, linger_ms=1000, batch_num_messages=5)
    (segment,) = (kafka.folder / "data" / f"{stream.name}-0").glob("*.log")
    with segment.open("r+b") as file:
        file.seek(file.read().index(batches.pop(damaged)[2]))
        file.write(b"X")
    follower = stream.follow()
    assert (follower.drained().values, follower.skipped) == (batches[0] + batches[1], 5)
    stream.send([b"later"])
    assert follower.read(11).values[-1] == b"later"


def test_a_rebalance_goes_back_to_the_commits_and_hands_on_their_notes(topic):
    stream = topic(2)
    stream.send(numbered(20))
    first = stream.follow()
    first.read(20)
    first.source.commit({0: (1, "old"), 1: (1, "old")})
    first.source.commit({0: (4, "note 0"), 1: (6, "note 1")})
    second = stream.follow()
    both = first, second
    first.until(lambda: second.poll() and all(one.assignments and len(one.assignments[-1]) == 1 for one in both))
    assert first.assignments[-1] | second.assignments[-1] == {0: "note 0", 1: "note 1"}
    read = {int(messages.partitions[0]): messages.offsets.tolist() for messages in (one.drained() for one in both)}
    assert read == {0: list(range(4, 10)), 1: list(range(6, 10))}
    second.source.close()
    first.until(lambda: len(first.assignments[-1]) == 2)
    assert len(first.drained()) == 10


def test_an_idle_partition_holds_up_nothing_after_going_back_to_the_commits(topic, caplog):
    stream = topic(2)
    stream.send(numbered(5), partitions=[0] * 5)
    follower = stream.follow()
    follower.drained()
    follower.source.rewind()
    assert follower.read(10).values == numbered(5) * 2
    assert "give no messages" not in caplog.text


def test_a_partition_added_later_is_read_from_its_beginning(topic, kafka):
    stream = topic()
    quick = {"topic.metadata.refresh.interval.ms" if stream.client == "confluent" else "metadata.max.age.ms": 300}
    follower = stream.follow(start="latest", options=quick).assigned()
    follower.source.commit({0: (0, "kept")})
    kafka.admin.create_partitions([NewPartitions(stream.name, 2)])[stream.name].result(60)
    eventually(lambda: len(kafka.ends(stream.name)) == 2, ignoring=(KafkaException,))
    stream.send([b"new"], partitions=[1])
    assert follower.read(1).values == [b"new"]
    assert follower.assignments[-1] == {0: "kept", 1: ""}


@pytest.mark.parametrize("topic", ["kafka-python"], indirect=True)
def test_a_leader_takes_up_a_rebalance_that_ended_between_two_of_its_polls(topic, kafka):
    stream = topic(2)
    leader, other = stream.follow().assigned(), stream.follow()

    def shared():
        return sorted(partition for one in (leader, other) for partition in (one.assignments or [{}])[-1])

    leader.until(lambda: other.poll() and other.assignments and shared() == [0, 1])
    kafka.admin.create_partitions([NewPartitions(stream.name, 3)])[stream.name].result(60)
    eventually(lambda: len(kafka.ends(stream.name)) == 3, ignoring=(KafkaException,))
    eventually(lambda: leader.source.backlog() and leader.source._member.client._net.must_rejoin)
    leader.poll(1)
    seen, other.assignments = len(leader.assignments), []
    other.assigned()
    leader.until(lambda: other.poll() and len(leader.assignments) > seen and shared() == [0, 1, 2])


@pytest.mark.parametrize("count", [3, 30])
def test_a_topic_made_again_is_read_from_its_beginning(topic, kafka, count):
    stream = topic()
    follower = stream.follow(start="latest", timeout=Duration(2)).assigned()
    stream.send([b"old"] * 10)
    follower.read(10)
    kafka.admin.delete_topics([stream.name])[stream.name].result(60)
    eventually(lambda: stream.name not in kafka.topics() and not stream.committed())
    kafka.topic(name=stream.name)
    stream.send(numbered(count))
    follower.until(lambda: follower.messages.values == numbered(count))


def test_a_mistyped_topic_is_named_and_never_created(topic, kafka):
    stream = topic()
    typo = stream.name[:-1]
    follower = stream.follow(topic=typo, start="latest")
    for call in (follower.poll, follower.source.backlog, stream.replay(topic=typo).extent):
        with pytest.raises(Unavailable, match=f"'{typo}' does not exist.*Did you mean '{stream.name}'"):
            call()
    with pytest.raises(Unavailable, match=f"'{typo}' does not exist"):
        stream.follow(dead_letter_topic=typo).poll()
    kafka.topic(name=typo)  # which fails if it is there
    kafka.send(typo, [b"first"])
    assert follower.read(1).values == [b"first"]


def test_dead_letters_carry_their_reason_and_origin(topic, kafka):
    stream, dead = topic(max_message_bytes=3_000_000), kafka.topic()
    stream.send([b"good", b"bad", b"x" * 2_500_000], message_max_bytes=3_000_000)
    follower = stream.follow(dead_letter_topic=dead)
    follower.source.reject(follower.read(3), {1: Problem("not_a_number", "größe"), 2: Problem("too_large")})
    assert kafka.ends(dead) == {0: 2}
    consumer = Consumer({"bootstrap.servers": kafka.address, "group.id": "unused"})
    consumer.assign([TopicPartition(dead, 0, 0)])
    bad, large = consumer.consume(2, 60)
    consumer.close()
    assert (bad.value(), len(large.value())) == (b"bad", MAX_LETTER_BYTES)
    assert {key.removeprefix("driftmon."): value.decode() for key, value in bad.headers()} == {
        "reason": "not_a_number",
        "feature": "größe",
        "topic": stream.name,
        "partition": "0",
        "offset": "1",
    }
    assert dict(large.headers())["driftmon.truncated_from"] == b"2500000"


def test_a_dead_letter_is_the_original_record_with_headers_added(topic, kafka):
    stream, dead, producer = topic(), kafka.topic(), kafka.producer()
    records = [
        (b"key", b"framed", [("trace", b"1"), ("__value_schema_id", b"\x01GUID"), ("trace", b"2")]),
        (b"", b"keyed", []),
        (None, b"", [("größe", b"")]),
    ]
    for key, value, headers in records:
        producer.produce(stream.name, value, key, headers=headers)
    producer.flush(60)
    follower = stream.follow(dead_letter_topic=dead)
    messages = follower.read(3)
    assert messages.values == [b"\x01GUIDframed", b"keyed", b""]
    follower.source.reject(messages, dict.fromkeys(range(3), Problem("malformed")))
    with closing(Consumer({"bootstrap.servers": kafka.address, "group.id": "unused"})) as consumer:
        consumer.assign([TopicPartition(dead, 0, 0)])
        letters = consumer.consume(3, 60)
    assert [(letter.key(), letter.value(), letter.headers()[:-4]) for letter in letters] == records
    assert [letter.headers()[-1] for letter in letters] == [("driftmon.offset", b"%d" % i) for i in range(3)]


def test_rows_behind_an_open_transaction_count_as_lag_and_as_a_stall(topic, kafka):
    stream = topic()
    producer = kafka.producer(transactional_id=stream.group)
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(stream.name, b"open")
    producer.flush(60)
    stream.send(numbered(5000))
    follower = stream.follow().assigned()
    follower.until(lambda: follower.source.backlog().stalled_seconds > 0.3)
    assert (follower.source.backlog().offsets, len(follower.messages)) == (5001, 0)
    producer.commit_transaction(60)
    follower.read(5001)
    assert (len(follower.drained()), follower.source.backlog().stalled_seconds) == (5001, 0)


def test_a_dead_letter_that_is_refused_is_an_error(topic, kafka):
    stream = topic()
    stream.send([b"x" * 5000])
    follower = stream.follow(dead_letter_topic=kafka.topic(max_message_bytes=1000))
    with pytest.raises(Unavailable, match=r"(?i)too.?large"):
        follower.source.reject(follower.read(1), {0: Problem("malformed")})


def test_options_reach_the_client_and_a_wrong_one_is_named(topic, kafka):
    stream = topic()
    stream.follow(options={"client_id": "my-name", "session.timeout.ms": "7000"}).assigned()
    (member,) = kafka.admin.describe_consumer_groups([stream.group])[stream.group].result(60).members
    assert member.client_id == "my-name"
    for options, named in [({"clientid": "x"}, "clientid"), ({"session_timeout_ms": "soon"}, "session.timeout.ms")]:
        with pytest.raises(InputError, match=named):
            stream.follow(options=options).poll()


@pytest.mark.parametrize("options", [{"fetch.wait.max.ms": "50000"}, {"max.partition.fetch.bytes": "104857600"}])
def test_confluent_does_not_hold_live_rows_back_under_a_users_settings_for_fetches(tmp_path, kafka, options):
    with ExitStack() as stack:
        stream = TopicStream(tmp_path, stack, kafka, "confluent")
        follower = stream.follow(options=options).assigned()
        stream.send([b"row"])
        assert eventually(lambda: follower.poll().messages.values, 25) == [b"row"]
