"""The source finds its way back by itself, leaks nothing meanwhile, and can always be closed."""

import os
import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest

from monitor.config.kafka import KafkaConfig
from monitor.config.values import Duration
from monitor.errors import Unavailable
from monitor.sources.kafka.replay import KafkaReplay
from tests.services.kafka import Broker
from tests.services.tools import ROOT, eventually, free_port
from tests.support.streams import CLIENTS, TopicStream, numbered

SHORT_SESSION = {"session_timeout_ms": 1500}


def test_reading_goes_on_from_the_commit_after_a_stall_and_a_restart(tmp_path):
    with Broker(tmp_path / "kafka") as broker, ExitStack() as stack:
        streams = [TopicStream(tmp_path, stack, broker, client) for client in CLIENTS]
        quick = {"timeout": Duration(1), "options": SHORT_SESSION}
        followers = [stream.follow(**quick) for stream in streams]
        leavers = [stream.follow(group_id=f"leaves-{stream.name}", **quick).assigned() for stream in streams]
        for stream, follower in zip(streams, followers, strict=True):
            stream.send(numbered(10))
            follower.read(10)
            follower.source.commit({0: (6, "note")})
            follower.until(lambda stream=stream: stream.committed() == {0: 6})

        with broker.stalled():
            for follower in followers:
                follower.until(lambda follower=follower: "no answer within 1s" in "".join(follower.errors))
            closing = [threading.Thread(target=leaver.source.close) for leaver in leavers]
            for step in (threading.Thread.start, threading.Thread.join):
                list(map(step, closing))  # which ends although the broker never answers
        for follower in followers:
            follower.assignments.clear()
            assert follower.assigned().drained().values == numbered(6, 10)

        broker.stop()
        newcomers = [stream.follow(group_id=f"new-{stream.name}", **quick) for stream in streams]
        for follower in newcomers:
            follower.until(lambda follower=follower: "nothing is listening" in "".join(follower.errors))
        for follower in followers:
            follower.assignments.clear()
            follower.errors.clear()
            follower.until(lambda follower=follower: follower.errors)
        broker.start()
        for stream, follower, newcomer in zip(streams, followers, newcomers, strict=True):
            stream.send(numbered(10, 12))
            assert follower.assigned().read(6).values == numbered(6, 12)
            assert follower.assignments[-1] == {0: "note"}
            assert newcomer.read(12).values == numbered(12)


MEMBER = """
import os, signal, sys
from monitor.config.kafka import KafkaConfig
from monitor.sources.kafka.consumer import KafkaSource
address, topic, group, client = sys.argv[1:]
options = {"session_timeout_ms": 1500, "heartbeat_interval_ms": 200}
source = KafkaSource(KafkaConfig(address, topic, group, "earliest", client, options=options))
while not len(source.poll(0.1).messages):
    pass
os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.parametrize("client", CLIENTS)
def test_the_rows_of_a_killed_member_are_read_by_the_next(kafka, tmp_path, client):
    with ExitStack() as stack:
        stream = TopicStream(tmp_path, stack, kafka, client)
        stream.send(numbered(5))
        member = subprocess.run(
            [sys.executable, "-c", MEMBER, kafka.address, stream.name, stream.group, client], cwd=ROOT
        )
        assert member.returncode == -9
        assert stream.follow(start="latest").read(5).values == numbered(5)


@pytest.mark.parametrize("client", CLIENTS)
def test_failing_to_connect_leaks_no_thread_or_descriptor(client):
    def held():
        return len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))  # noqa: PTH208

    replay = KafkaReplay(KafkaConfig(f"127.0.0.1:{free_port()}", "rows", client=client, timeout=Duration(0.05)))
    for attempt in range(8):
        with pytest.raises(Unavailable, match=r"Kafka at 127\.0\.0\.1"):
            replay.extent()
        if attempt == 0:
            threads, descriptors = held()
    eventually(lambda: held()[0] <= threads and held()[1] <= descriptors, 20, held)
