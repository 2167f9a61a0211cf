"""Healthy streams stay healthy, by rates pooled over seeds."""

from functools import partial

import numpy as np
import pytest
from numpy.random import default_rng

from bench import detection_streams as streams
from bench.detection_streams import DAY
from tests.support.replay import alarm_rate, findings, named, replay, states


def pooled(stream, rows, window, windows, seeds, options=None, **detect):
    verdicts = []
    for seed in range(seeds):
        train, live = np.split(stream(default_rng(seed), rows + window * windows), [rows])
        verdicts += replay(named(train, **options or {}), live, window, **detect)
    return verdicts


def test_ordered_data():
    verdicts = pooled(partial(streams.factors, memory=0.95), 20_000, 500, 500, 4, {"components": 3})
    assert alarm_rate(verdicts) <= 0.002
    assert states(verdicts) == {"healthy"}


@pytest.mark.parametrize("stream", [streams.seasonal, streams.nightly])
def test_seasons(stream):
    verdicts = pooled(stream, 14 * DAY, 60, 24 * 14, 6)
    assert alarm_rate(verdicts) <= 0.002
    assert states(verdicts) == {"healthy"}


@pytest.mark.parametrize(
    ("stream", "rows"), [(streams.heavy_tailed, 20_000), (partial(streams.factors, width=200, rank=10), 3000)]
)
def test_heavy_tails_and_wide_tables(stream, rows):
    assert alarm_rate(pooled(stream, rows, 100, 400, 5)) <= 0.002


@pytest.mark.parametrize("rate", [0.01, 0.1])
def test_the_rate_that_is_asked_for_is_about_the_rate_that_comes(rate):
    measured = alarm_rate(pooled(streams.factors, 20_000, 50, 1000, 3, false_alarm_rate=rate, min_rise=0))
    assert rate / 4 < measured < rate * 1.5


@pytest.mark.parametrize("length", [1, 10, 50])
@pytest.mark.parametrize("window", [20, 1000])
def test_sparse_counters_are_never_broken(length, window):
    def stream(random, rows):
        return np.column_stack([streams.factors(random, rows), streams.bursts(random, rows, 0.01, length)])

    assert "broken" not in findings(pooled(stream, 20_000, window, 300, 2))


def test_telemetry_is_never_broken_and_asks_for_no_refit():
    assert states(pooled(streams.telemetry, 14 * DAY, 60, 24 * 7, 4)) <= {"healthy", "shifted"}


@pytest.mark.parametrize("rows", [4, 10, 50, 300])
def test_thin_baselines_are_not_falsely_tight(rows):
    verdicts = pooled(partial(streams.factors, width=6, rank=2), rows, 1000, 2, 50)
    assert np.isfinite([reading.limit for verdict in verdicts for reading in verdict.readings.values()]).all()
    assert alarm_rate(verdicts) <= 0.04


@pytest.mark.parametrize("share", [0.01, 0.05])
@pytest.mark.parametrize("width", [10, 64])
def test_scattered_gaps_are_no_drift(share, width):
    random = default_rng(0)
    train, live = np.split(streams.factors(random, 30_000, width, noise=0.1), [20_000])
    live[random.random(live.shape) < share] = np.nan
    assert states(replay(named(train), live)) == {"healthy"}


@pytest.mark.parametrize("rows", [150, 600, 1500, 3000])
@pytest.mark.parametrize("decimals", [0, 2])
def test_rounded_values_in_windows_longer_than_a_quarter_of_training(rows, decimals):
    def stream(random, count):
        return streams.factors(random, count, 5, 2, noise=0.6).round(decimals)

    assert alarm_rate(pooled(stream, rows, 1000, 10, 3)) == 0
