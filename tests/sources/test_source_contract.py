"""What every Source and Replay promises."""

from contextlib import ExitStack

import pytest

from monitor.schema.messages import Messages
from monitor.schema.rows import Problem
from monitor.sources.merge import BATCH_ROWS
from monitor.sources.sampling import newest, read_sample
from tests.services.tools import eventually
from tests.support.streams import CLIENTS, FileStream, TopicStream, numbered


@pytest.fixture(params=["file", *CLIENTS])
def stream(request, tmp_path):
    with ExitStack() as stack:
        if request.param == "file":
            yield FileStream(tmp_path, stack)
        else:
            yield TopicStream(tmp_path, stack, request.getfixturevalue("kafka"), request.param)


def test_messages_come_once_in_order_as_they_are_written(stream):
    stream.send(numbered(5))
    follower = stream.follow()
    follower.read(5)
    stream.send(numbered(5, 8))
    messages = follower.read(8)
    assert messages.values == numbered(8)
    assert messages.offsets.tolist() == list(range(8))
    assert messages.partitions.tolist() == [0] * 8
    assert follower.assignments == [{0: ""}]
    assert not len(follower.poll().messages)
    assert follower.skipped == 0


def test_an_offset_with_no_value_is_no_row_and_no_lag(stream):
    stream.send([b"a", None, b"b", None, None])
    follower = stream.follow()
    messages = follower.drained()
    assert (messages.values, messages.offsets.tolist(), follower.skipped) == ([b"a", b"b"], [0, 2], 0)


def test_a_restart_resumes_from_the_last_commit_with_its_note(stream):
    stream.send(numbered(10))
    first = stream.follow()
    first.read(10)
    for offset in range(1, 7):
        first.source.commit({0: (offset, f"note {offset} é")})
    first.source.close()
    second = stream.follow()
    assert second.read(4).values == numbered(6, 10)
    assert second.assignments == [{0: "note 6 é"}]


def test_rewind_goes_back_to_the_last_commit_without_an_assignment(stream):
    stream.send(numbered(10))
    follower = stream.follow()
    follower.read(10)
    follower.source.commit({0: (7, "")})
    follower.source.rewind()
    assert follower.read(13).values == numbered(10) + numbered(7, 10)
    assert len(follower.assignments) == 1


def test_lag_counts_what_has_not_been_polled(stream):
    stream.send(numbered(3))
    follower = stream.follow()
    follower.read(3)
    stream.send(numbered(4))
    eventually(lambda: follower.source.backlog().offsets == 4)


def test_a_backlog_of_mixed_sizes_comes_whole(stream):
    values = [value for i in range(20) for value in [*numbered(1000, size=60 + 7 * i), b"x" * (9000 * i + 1)]]
    stream.send(values)
    follower = stream.follow()
    assert follower.read(len(values)).values == values
    assert len(follower.batches) > 2


def test_no_batch_has_more_than_the_limit_of_rows(stream):
    stream.send(numbered(3 * BATCH_ROWS))
    follower = stream.follow()
    follower.read(3 * BATCH_ROWS)
    assert max(map(len, follower.batches)) <= BATCH_ROWS
    assert max(map(len, stream.replay().read(0, [range(3 * BATCH_ROWS)]))) <= BATCH_ROWS


def test_a_budget_skips_ahead_and_counts_what_it_skips(stream):
    stream.send(numbered(2000))
    follower = stream.follow(rate=20)
    assert follower.read(20).values[:20] == numbered(1900, 1920)
    assert follower.skipped == 1900
    assert max(map(len, follower.batches)) <= 20
    assert follower.read(40).values[20:40] == numbered(1920, 1940)


def test_rejecting_without_a_dead_letter_topic_changes_nothing(stream):
    stream.send(numbered(2))
    follower = stream.follow()
    follower.source.reject(follower.read(2), {0: Problem("malformed")})
    assert follower.drained().values == numbered(2)


def test_replay_reads_exactly_the_spans_asked_for(stream):
    stream.send([*numbered(50), None, *numbered(51, 100)])
    replay = stream.replay()
    assert replay.extent() == {0: range(100)}
    messages = Messages.concat(list(replay.read(0, [range(3, 6), range(9, 9), range(49, 52), range(98, 120)])))
    assert messages.offsets.tolist() == [3, 4, 5, 49, 51, 98, 99]
    assert messages.values == [b"%d" % offset for offset in messages.offsets]
    assert [part.values for part in replay.read(0, [range(1)])] == [[b"0"]]
    assert not list(replay.read(0, [range(100, 200), range(500, 600)]))


def test_a_sample_of_the_newest_reaches_both_ends(stream):
    stream.send(numbered(1000))
    replay = stream.replay()
    extent = newest(replay, replay.extent(), 600)
    offsets = Messages.concat(list(read_sample(replay, extent, 100))).offsets.tolist()
    assert extent == {0: range(400, 1000)}
    assert (len(offsets), offsets[0], offsets[-1]) == (100, 400, 999)
    assert offsets == sorted(set(offsets))
