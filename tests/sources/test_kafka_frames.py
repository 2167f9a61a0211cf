"""The receiver of answers, on kafka-python's own parser and a real socket."""

import select
import socket
from types import SimpleNamespace

import pytest
from kafka.errors import InvalidReceiveError, KafkaConnectionError
from kafka.protocol.consumer import FetchRequest, FetchResponse
from kafka.protocol.parser import KafkaProtocol

from monitor.sources.kafka.python.frames import receive_in_frames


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
