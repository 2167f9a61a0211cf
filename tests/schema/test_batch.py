import numpy as np

import monitor
from monitor.schema.batch import Batch
from monitor.schema.messages import Messages
from monitor.schema.rows import Problem, Rows
from tests.support.replay import watch


def messages(count):
    return Messages([b""] * count, np.arange(count, dtype=np.int32) % 2, 10 + np.arange(count), np.arange(count) / 2)


def test_each_row_knows_its_message_and_its_place_in_it():
    problems = {2: Problem("not_a_row"), 4: Problem("malformed")}
    batch = Batch.decoded(messages(4), Rows(np.arange(12.0).reshape(6, 2), problems=problems), np.array([2, 1, 0, 3]))
    assert batch.rows.values[:, 0].tolist() == [0, 2, 6, 8, 10]
    assert batch.rows.problems == {3: Problem("malformed")}
    assert batch.counts.tolist() == [2, 0, 0, 3]
    assert batch.partitions.tolist() == [0, 0, 1, 1, 1]
    assert batch.offsets.tolist() == [10, 10, 13, 13, 13]
    assert batch.times.tolist() == [0, 0, 1.5, 1.5, 1.5]
    assert batch.places.tolist() == [0, 1, 0, 1, 2]
    head, tail = batch.split(1)
    assert (len(head), head.messages.offsets.tolist()) == (2, [10, 11, 12])
    assert (tail.offsets.tolist(), tail.rows.problems) == ([13, 13, 13], {1: Problem("malformed")})


def test_windows_end_with_a_message():
    values = np.random.default_rng(0).normal(size=(960, 4))
    batch = Batch.decoded(messages(30), Rows(values), np.full(30, 32))
    verdicts = watch(monitor.fit(values, components=2), 100).feed(batch).verdicts
    assert [verdict.rows for verdict in verdicts] == [128] * 7
