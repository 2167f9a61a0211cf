"""Where windows end, and how patience turns findings into states."""

import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from numpy.random import default_rng

from bench.detection_streams import factors
from monitor.config.detect import DetectConfig, WindowConfig
from monitor.detection.hysteresis import advance
from monitor.detection.verdict import Streak
from monitor.errors import InputError
from monitor.model.detector import WindowedDetector, judge
from monitor.schema.batch import Batch
from monitor.schema.rows import Problem, Rows
from tests.support.replay import named, watch

TRAIN, LIVE = np.split(factors(default_rng(0), 25_000), [20_000])
STATES = {"h": "healthy", "s": "shifted", "d": "drifted", "b": "broken"}


@pytest.fixture(scope="module")
def model():
    return named(TRAIN, components=3)


def sizes(verdicts):
    return [verdict.rows for verdict in verdicts]


def test_repeatable_however_the_polls_are_split(model):
    random, live = default_rng(1), LIVE.copy()
    live[2000:, 3] += 2
    live[random.random(live.shape) < 0.02] = np.nan
    rows = Rows(live, problems=dict.fromkeys(range(0, 5000, 97), Problem("malformed")))
    times = np.arange(5000) / 10 + random.normal(size=5000)
    whole = watch(model, 500, 60).feed(Batch.of(rows, times))
    assert {verdict.state for verdict in whole.verdicts} == {"healthy", "drifted"}
    for count in (1, 2, 3, 5, 10, 30, 100, 300, 1000, 2000):
        cuts, watching = [0, *np.sort(random.integers(0, 5000, count)).tolist(), 5000], watch(model, 500, 60)
        parts = [watching.feed(Batch.of(rows[a:b], times[a:b])) for a, b in pairwise(cuts)]
        assert [verdict for part in parts for verdict in part.verdicts] == whole.verdicts
        np.testing.assert_allclose(np.concatenate([part.errors for part in parts]), whole.errors)


@pytest.mark.parametrize("wild", [999, 1000])
def test_leftover_rows(model, wild):
    live, watching = LIVE[:1001].copy(), watch(model)
    live[wild] = 1e9
    assert [(v.start, v.rows, v.finding) for v in watching.feed(Batch.of(Rows(live))).verdicts] == [
        (0, 1000, "healthy")
    ]
    assert (watching.flush(), watching.pending) == (None, 1)


def test_a_window_needs_its_count_and_its_span(model):
    assert sizes(watch(model, 100, 60).feed(Batch.of(Rows(LIVE), np.arange(5000) / 20)).verdicts) == [1201] * 4
    assert sizes(watch(model, 1000, 60).feed(Batch.of(Rows(LIVE), np.arange(5000.0))).verdicts) == [1000] * 5


def test_idleness_waives_the_span(model):
    watching = watch(model, 100, 60)
    assert not watching.feed(Batch.of(Rows(LIVE), np.zeros(5000))).verdicts
    assert (watching.flush().rows, watching.pending) == (5000, 0)


@pytest.mark.parametrize("stamp", [np.nan, np.inf, 4e15, -4e15])
@pytest.mark.parametrize("where", [slice(None), slice(0, 1), slice(3, None, 50)])
def test_wrong_stamps_do_not_stall_windows(model, stamp, where):
    times = np.arange(5000.0)
    times[where] += stamp
    assert sizes(watch(model, 500, 60).feed(Batch.of(Rows(LIVE), times)).verdicts) == [500] * 10


def test_memory_does_not_grow_with_a_window(model):
    watching = watch(model, 10**9)
    tracemalloc.start()
    for _ in range(100):
        watching.feed(Batch.of(Rows(LIVE)))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert watching.pending == 500_000
    assert held < 300_000


def test_judge_takes_the_rows_as_one_window(model):
    verdict = judge(model, Rows(LIVE + np.eye(10)[0] * 3), DetectConfig())
    assert (verdict.rows, verdict.finding) == (5000, "drifted")
    assert ". f0 is above " in verdict.describe()
    with pytest.raises(InputError, match="no rows"):
        judge(model, Rows(LIVE[:0]), DetectConfig())


def test_a_streak_carries_over(model):
    live, first = Rows(LIVE + np.eye(10)[0] * 3), watch(model)
    streak = first.feed(Batch.of(live[:2000])).verdicts[-1].streak
    assert (
        WindowedDetector(model, WindowConfig(), DetectConfig(), streak).feed(Batch.of(live[:1000])).verdicts[0].state
        == "drifted"
    )


@pytest.mark.parametrize(
    ("findings", "expected"),
    [
        ("d", "h"),
        ("ddhddd", "hhhhhd"),
        ("dsdsddd", "hhssssd"),
        ("dddhhdhhh", "hhddddddh"),
        ("dddsss", "hhddds"),
        ("dddshshhh", "hhdddsssh"),
        ("dddshhh", "hhdddsh"),
        ("dddbbbhhh", "hhdddbbbh"),
        ("bbbddd", "hhbbbd"),
        ("bbd", "hhs"),
    ],
)
def test_patience(findings, expected):
    streak, seen = Streak(), ""
    for letter in findings:
        streak = advance(streak, STATES[letter], {"d": ("error",), "s": ("t2",)}.get(letter, ()), patience=3)
        seen += streak.state[0]
    assert seen == expected
