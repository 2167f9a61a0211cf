"""Files as people and programs really write them."""

from contextlib import ExitStack

import numpy as np
import pytest

from monitor.config.source import SourceConfig
from monitor.errors import InputError, Unavailable
from monitor.schema.limits import MAX_MESSAGE_BYTES
from monitor.schema.messages import Messages
from monitor.sources.lines import BLOCK_BYTES
from monitor.sources.open import open_replay
from tests.support.streams import FileStream, numbered


@pytest.fixture
def stream(tmp_path):
    with ExitStack() as stack:
        yield FileStream(tmp_path, stack)


def test_a_byte_order_mark_crlf_and_blank_lines_change_nothing_but_line_numbers(stream):
    stream.append(b"\xef\xbb\xbfa\r\n\r\n \t\nb\n\xef\xbb\xbfc\r\n")
    messages = stream.follow().drained()
    assert (messages.values, messages.offsets.tolist()) == ([b"a", b"b", b"c"], [0, 3, 4])
    assert np.isnan(messages.times).all()


@pytest.mark.parametrize("size", [1, 3 * BLOCK_BYTES])
def test_a_partial_last_line_is_waited_for(stream, size):
    stream.append(b"a\n" + b"b" * size)
    follower = stream.follow()
    assert follower.drained().values == [b"a"]
    assert stream.replay().extent() == {0: range(1)}
    stream.append(b"c\nd\n")
    assert follower.read(3).values == [b"a", b"b" * size + b"c", b"d"]


def test_a_line_past_the_limit_is_one_message_cut_to_just_over_it(stream):
    stream.send([b"a", b"x" * (3 * MAX_MESSAGE_BYTES), b"b"])
    first, long, last = stream.follow().read(3).values
    assert (first, last) == (b"a", b"b")
    assert MAX_MESSAGE_BYTES < len(long) < MAX_MESSAGE_BYTES + 100


def test_a_file_that_is_not_there_yet_is_waited_for_and_named(stream):
    follower = stream.follow().assigned()
    for call in (follower.source.backlog, stream.replay().extent):
        with pytest.raises(Unavailable, match=r"rows\.jsonl does not exist yet"):
            call()
    stream.send([b"a"])
    assert follower.read(1).values == [b"a"]


def test_a_folder_or_no_source_is_refused(stream):
    stream.path.mkdir()
    with pytest.raises(Unavailable, match="not a regular file"):
        stream.follow().poll()
    with pytest.raises(InputError, match=r"set `source\.kafka` or `source\.file`"):
        open_replay(SourceConfig())


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("count", [3, 10, 50])
def test_a_file_written_anew_is_read_from_the_top(stream, count, restart):
    stream.send([b"old"] * 10)
    follower = stream.follow()
    follower.read(10)
    follower.source.commit({0: (10, "about the old rows")})
    stream.path.write_bytes(b"")
    stream.send(numbered(count, size=3))
    if restart:
        follower.source.close()
        follower = stream.follow()
    assert follower.until(lambda: follower.messages.values == numbered(count, size=3)).assignments[-1] == {0: ""}


def test_a_rotated_file_is_read_to_its_end_before_its_successor(stream):
    stream.send([b"a"])
    follower = stream.follow().assigned()
    follower.drained()
    follower.poll()
    stream.send([b"b"])
    stream.path.rename(stream.path.with_suffix(".1"))
    stream.send([b"c"])
    assert [follower.poll(1).messages.values for _ in range(2)] == [[b"b"], [b"c"]]
    assert len(follower.assignments) == 2


def test_a_file_saved_again_with_more_lines_is_read_on(stream):
    stream.send([b"a"])
    follower = stream.follow()
    follower.read(1)
    stream.path.with_suffix(".new").write_bytes(b"a\nb\n")
    stream.path.with_suffix(".new").replace(stream.path)
    assert follower.read(2).values == [b"a", b"b"]
    assert len(follower.assignments) == 1


def test_a_restart_and_a_replay_find_their_line_in_a_long_file(stream):
    stream.send(numbered(40_000, size=100))
    first = stream.follow()
    first.read(40_000)
    first.source.commit({0: (25_001, "")})
    first.source.close()
    assert stream.follow().drained().values == numbered(25_001, 40_000, size=100)
    replay = stream.replay()
    for span in range(30_000, 30_002), range(5, 20_000):
        assert Messages.concat(list(replay.read(0, [span]))).values == numbered(span.start, span.stop, size=100)


def test_a_damaged_checkpoint_means_reading_from_the_top(stream, tmp_path, caplog):
    (tmp_path / "state").mkdir()
    (tmp_path / "state" / "checkpoint.json").write_text('{"line": 1, "no')
    stream.send([b"a", b"b"])
    assert stream.follow().drained().values == [b"a", b"b"]
    assert "damaged" in caplog.text
