"""What monitor/sources/kafka/python/internals.py takes for granted of kafka-python, and its receiver of answers."""

import inspect
import re
import select
import socket
from pathlib import Path
from types import SimpleNamespace

import kafka
import pytest
from kafka.cluster import ClusterMetadata
from kafka.coordinator.consumer import ConsumerCoordinator
from kafka.errors import InvalidReceiveError, KafkaConnectionError
from kafka.net.compat import KafkaNetClient
from kafka.net.connection import KafkaConnection
from kafka.net.manager import KafkaConnectionManager
from kafka.net.transport import KafkaTCPTransport
from kafka.protocol.consumer import FetchRequest, FetchResponse
from kafka.protocol.metadata import ApiVersionsRequest, ApiVersionsResponse
from kafka.protocol.parser import KafkaProtocol

from monitor.sources.kafka.python import internals
from monitor.sources.kafka.python.internals import receive_in_frames

CHANGED = f"kafka-python {kafka.__version__} has changed under monitor/sources/kafka/python/internals.py"
# For each function of the library: how its parameters begin, and what its body must still go through.
RELIED_ON = [
    (kafka.KafkaConsumer.__init__, "", ["['kafka_client'](", "self._coordinator ="]),
    (KafkaNetClient.__init__, "net manager", []),
    (KafkaConnectionManager.__init__, "net", ["self._net =", "self.cluster =", "self.closed ="]),
    (KafkaConnectionManager.send, "request node_id request_timeout_ms", []),
    (KafkaConnectionManager.get_connection, "node_id", ["self._connect(node, conn"]),
    (KafkaConnectionManager._connect, "node conn", ["conn.connection_made(transport)"]),
    (KafkaConnectionManager.wait_for, "future timeout_ms", []),
    (KafkaConnectionManager.call_soon, "coro args", []),
    (KafkaConnectionManager.run, "coro args", []),
    (KafkaConnection.data_received, "data", ["self.parser.receive_bytes(data)"]),
    (KafkaTCPTransport._read_from_sock, "", ["err = self._sock_recv()", "self._sock)"]),
    (KafkaProtocol._process_response, "", []),
    (KafkaProtocol._validate_frame_size, "", []),
    (ClusterMetadata.metadata_request, "", ["self.config['allow_auto_create_topics']"]),
    (ConsumerCoordinator._send_group_coordinator_request, "", ["FindCoordinatorRequest(", "self._manager.send("]),
    (ConsumerCoordinator.join_group_async, "timeout_ms", ["self.need_rejoin()", "self.rejoining"]),
    (ConsumerCoordinator.ensure_active_group_async, "timeout_ms", []),
    (ConsumerCoordinator.poll, "", ["self._invoke_completed_offset_commit_callbacks()", "self.poll_heartbeat()"]),
    (ConsumerCoordinator.fetch_committed_offsets, "partitions timeout_ms", []),
]


@pytest.mark.parametrize("function, parameters, uses", RELIED_ON, ids=[each[0].__qualname__ for each in RELIED_ON])
def test_the_library_still_has_the_private_parts_that_are_relied_on(function, parameters, uses):
    source, expected = inspect.getsource(function), parameters.split()
    assert list(inspect.signature(function).parameters)[1 : 1 + len(expected)] == expected, CHANGED
    assert [use for use in uses if use not in source] == [], CHANGED


def test_no_other_module_reaches_into_the_library():
    modules = [path for path in Path(internals.__file__).parent.glob("*.py") if path.name != "internals.py"]
    private = re.compile(r"(?<!self)\._[a-z]|kafka\.net\.(?!sasl)")
    assert len(modules) > 3
    assert [(path.name, found) for path in modules for found in private.findall(path.read_text())] == []


class Line:
    def __init__(self, near, far):
        near.setblocking(False)
        self.broker, self.parser, self.transport = far, KafkaProtocol(), SimpleNamespace(_sock=near)
        connection = SimpleNamespace(connection_made=lambda transport: None, parser=self.parser)
        receive_in_frames(connection)
        connection.connection_made(self.transport)

    def answer(self, records):
        """Ask, and give the bytes that a broker would answer with."""
        topic = FetchResponse.FetchableTopicResponse
        response = FetchResponse[12](responses=[topic(topic="t", partitions=[topic.PartitionData(records=records)])])
        response.with_header(correlation_id=self.parser.send_request(FetchRequest[12]()))
        return bytes(response.encode(framed=True, header=True))

    def wakes(self, seconds):
        return bool(select.select([self.transport._sock], [], [], seconds)[0])

    def receive(self):
        frames, error = self.transport._sock_recv()
        if error:
            raise error
        return [response.responses[0].partitions[0].records for _, response in self.parser.receive_bytes(frames)]


@pytest.fixture
def line():
    with socket.create_server(("127.0.0.1", 0)) as server:
        near, far = socket.create_connection(server.getsockname()), server.accept()[0]
    with near, far:
        far.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield Line(near, far)


@pytest.mark.parametrize("step", [1, 3, 4099, 50_000])
def test_answers_come_whole_however_their_bytes_are_split(line, step):
    records = [b"a", bytes(range(256)) * 300, b"", b"last"]
    data, received = b"".join(map(line.answer, records)), []
    for at in range(0, len(data), step):
        line.broker.sendall(data[at : at + step])
        received += line.receive()
    while len(received) < len(records) and line.wakes(10):
        received += line.receive()
    assert received == records


def test_the_first_answer_of_a_connection_is_decoded_though_it_is_read_twice(line):
    response = ApiVersionsResponse[3](throttle_time_ms=7)
    response.with_header(correlation_id=line.parser.send_request(ApiVersionsRequest[3]()))
    line.broker.sendall(response.encode(framed=True, header=True))
    assert line.wakes(10)
    [(_, answer)] = line.parser.receive_bytes(line.transport._sock_recv()[0])
    assert answer.throttle_time_ms == 7


def test_a_large_answer_does_not_wake_it_for_each_packet_and_its_end_and_the_next_do(line):
    records = bytes(100_000)
    data = line.answer(records)
    line.broker.sendall(data[:100])
    assert line.wakes(10) and line.receive() == []
    line.broker.sendall(data[100:1500])
    assert not line.wakes(0.1)
    for piece, whole in [(data[1500:-1], []), (data[-1:], [records]), (line.answer(b"small"), [b"small"])]:
        line.broker.sendall(piece)
        assert line.wakes(10) and line.receive() == whole


def test_last_words_come_before_the_hanging_up(line):
    line.broker.sendall(line.answer(b"why") + line.answer(b"cut short")[:-1])
    line.broker.shutdown(socket.SHUT_WR)
    assert line.wakes(10) and line.receive() == [b"why"]
    assert line.wakes(10)
    with pytest.raises(KafkaConnectionError, match="disconnected"):
        line.receive()


@pytest.mark.parametrize("first", [b"HTTP/1.1 400", b"\x15\x03\x03\x00\x02", b"\xff\xff\xff\xff"])
def test_what_is_not_kafka_is_refused_before_room_is_made_for_it(line, first):
    line.broker.sendall(first)
    assert line.wakes(10)
    with pytest.raises(InvalidReceiveError):
        line.receive()
