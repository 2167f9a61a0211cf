"""Real changes are found, classed and blamed."""

import numpy as np
import pytest
from numpy.random import default_rng

from bench import detection_streams as streams
from bench.detection_streams import DAY, factors
from monitor.config.detect import DetectConfig, WindowConfig
from monitor.model.fit import fit
from monitor.model.refit import refit
from monitor.model.scoring import score
from monitor.model.sensitivity import sensitivity
from monitor.schema.rows import Rows
from tests.support.replay import findings, named, replay, states

LINE = np.array([[-3, 9], [-1, 7], [1, 13], [3, 11]], dtype=float)


def shifted(rows, column, size):
    return rows + size * rows[:, column].std(dtype=float) * (np.arange(rows.shape[1]) == column)


def refitted(model, rows):
    return refit(model, Rows(rows), None, ranges=None)


@pytest.mark.parametrize("width", range(4, 11))
def test_narrow_tables_drift_heal_and_drift_again(width):
    train, live = np.split(factors(default_rng(width), 20_000, width, rank=2, noise=0.5), 2)
    model, live = named(train), shifted(live, 0, 3)
    assert replay(model, live[:3000])[-1].state == "drifted"
    model = refitted(model, live[:5000])
    assert findings(replay(model, live[5000:])) == {"healthy"}
    assert replay(model, shifted(live[5000:8000], 0, 3))[-1].state == "drifted"


@pytest.mark.parametrize("before", [500, 2500, 4000])
def test_a_refit_on_rows_that_hold_the_change_is_not_left_blind(before):
    train, live = np.split(factors(default_rng(0), 40_000), 2)
    after = shifted(live, 2, 3)
    model = refitted(named(train, components=3), np.vstack([train[:before], after[before:5000]]))
    assert findings(replay(model, after[5000:])) == {"healthy"}
    assert findings(replay(model, shifted(after[5000:], 5, 3))) == {"drifted"}


@pytest.mark.parametrize("components", [3, "auto"])
def test_a_refit_on_a_few_hours_survives_the_rest_of_the_day_and_still_sees(components):
    day, caught = 20 * DAY, []
    for seed in range(8):
        train, live = np.split(streams.seasonal(default_rng(seed), 7 * day, day=day), [5 * day])
        start = seed * day // 8
        model = refitted(named(train, components=components), live[start : start + 5000])
        later = live[start + 5000 :][:day]
        assert states(replay(model, later)) == {"healthy"}
        caught += [bool(verdict.exceeded) for verdict in replay(model, shifted(later, 0, 3))]
    assert np.mean(caught) >= 0.85


def test_a_season_that_recurs_keeps_a_limit_near_its_maximum():
    train, live = np.split(streams.seasonal(default_rng(0), 21 * DAY), [14 * DAY])
    readings = [verdict.readings["residual"] for verdict in replay(named(train), live, 60)]
    assert 0.5 < max(reading.value / reading.limit for reading in readings) < 1


def test_a_refit_outgrows_a_thin_parent():
    rows = factors(default_rng(0), 20_010)
    model = refitted(named(rows[:10], components=3), rows[10:])
    assert sensitivity(model, WindowConfig(), DetectConfig()).rise < 0.5


@pytest.mark.parametrize(("variance", "finding"), [(1.01, "healthy"), (2, "drifted")])
def test_huge_windows_need_a_rise_that_matters(variance, finding):
    noise = np.where(np.arange(1_020_000) < 20_000, 0.3, 0.3 * variance**0.5)[:, None]
    train, live = np.split(factors(default_rng(0), len(noise), noise=noise), [20_000])
    model = named(train, components=3)
    assert findings(replay(model, live, 1_000_000)) == findings(replay(model, live[:20_000], 1000)) == {finding}


def test_blind_spot():
    model = named(LINE, components=1, scale="none")
    scores = score(model, Rows(np.array([[100.0, 110]])))
    assert (scores.error[0], scores.t2[0]) == pytest.approx((0, 1875), abs=1e-4)
    (verdict,) = replay(model, np.array([[100.0, 110]]), 1)
    assert (verdict.exceeded, verdict.finding) == (("t2",), "shifted")


def test_a_rows_score_does_not_depend_on_its_neighbours():
    model, wild = named(LINE, components=1, scale="none"), default_rng(0).normal(size=(1000, 2)) * 1e25
    assert score(model, Rows(np.vstack([[2, 8], wild]))).error[0] == pytest.approx(8)
    assert score(model, Rows(np.array([[2.0, 8]]))).error[0] == pytest.approx(8)


def test_exact_collinearity():
    pairs = default_rng(0).normal(size=(2000, 2)) * 3
    train, live = np.split(np.column_stack([pairs, pairs.sum(axis=1)]), 2)
    model = named(train, components=2)
    assert findings(replay(model, live, 100)) == {"healthy"}
    assert [v.finding for v in replay(model, np.array([[1.0, 2, 3], [1, 2, 4]]), 1)] == ["healthy", "drifted"]


def test_detection_survives_a_wild_training_value():
    train, live = np.split(factors(default_rng(0), 10_000), 2)
    train[1234, 4] = 9999
    model = named(train)
    assert findings(replay(model, live)) == {"healthy"}
    verdict = replay(model, shifted(live, 4, 2))[0]
    assert (verdict.finding, verdict.blame[0].feature) == ("drifted", "f4")
    assert verdict.blame[0].shift == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize(("was", "now"), [(0, 1e-9), (1e-12, 2e-12), (5e12, 5.1e12)])
def test_a_constant_is_watched_whatever_its_units(was, now):
    train, live = np.split(np.column_stack([factors(default_rng(0), 8000), np.full(8000, was)]), 2)
    model = named(train)
    assert findings(replay(model, live)) == {"healthy"}
    live[:, -1] = now
    assert {(v.finding, v.top_features[0]) for v in replay(model, live)} == {("drifted", "f10")}


def test_a_broken_correlation_is_found_and_blamed():
    random = default_rng(0)
    train, live = np.split(factors(random, 10_000, 20), 2)
    live[:, 7] = random.permutation(live[:, 7])
    verdict = replay(named(train), live)[0]
    assert "residual" in verdict.exceeded
    assert verdict.top_features[0] == "f7"


def test_a_creeping_feature_does_not_hide_a_change_in_the_others():
    caught = []
    for seed in range(6):
        train, live = np.split(streams.sensors(default_rng(seed), 6000), [5000])
        caught += [bool(v.exceeded) for v in replay(named(train), shifted(live, 0, 2), 50)]
    assert np.mean(caught) > 0.9


def test_the_error_goes_on_rising_past_the_cap():
    train, live = np.split(factors(default_rng(0), 6000), [5000])
    model = named(train)
    near, far = (replay(model, shifted(live, 0, size))[0].readings["error"].value for size in (10, 30))
    assert far / near == pytest.approx(9, rel=0.1)


def test_shifted_features_of_fifty_are_among_the_top_three():
    right = []
    for random in map(default_rng, range(30)):
        train, live = np.split(factors(random, 3500, 50, 5, noise=0.5), [3000])
        columns = random.choice(50, random.integers(1, 3), replace=False)
        live[:, columns] += random.uniform(0.5, 3, len(columns)) * train[:, columns].std(axis=0)
        right.append({f"f{i}" for i in columns} <= set(replay(named(train), live, 500)[0].top_features[:3]))
    assert np.mean(right) >= 0.95


def test_a_kernel_model_sees_rows_leave_a_ring():
    random = default_rng(0)
    angle = random.uniform(0, 2 * np.pi, 6000)
    ring = np.column_stack([np.sin(angle), np.cos(angle), 0 * angle]) + 0.05 * random.normal(size=(6000, 3))
    model = named(ring[:3000], kernel="rbf", scale="none", components=6, landmarks=64)
    assert findings(replay(model, ring[3000:], 500)) == {"healthy"}
    assert findings(replay(model, ring[3000:] * 0.5, 500)) == {"drifted"}
    assert replay(model, shifted(ring[3000:], 2, 10), 500)[0].top_features[0] == "f2"


@pytest.mark.parametrize("unit", [1e-15, 1, 1e20])
@pytest.mark.parametrize("solver", ["auto", "randomized"])
def test_vectors_of_any_size(unit, solver):
    train, live = np.split((unit * (100 + factors(default_rng(0), 4000, 256, 10))).astype(np.float32), [3000])
    model = fit(train, components=10, solver=solver)
    assert findings(replay(model, live, 500)) == {"healthy"}
    assert {(v.finding, v.top_features[0]) for v in replay(model, shifted(live, 9, 2), 500)} == {("drifted", "x[9]")}


def test_sensitivity_says_what_a_watch_then_does():
    random = default_rng(0)
    train, live = np.split(np.column_stack([factors(random, 8000, 12), 9 * random.normal(size=8000)]), [2000])
    model = named(train, components=4, scale="none")
    rise, blind = sensitivity(model, WindowConfig(), DetectConfig())
    error = replay(model, live)[0].readings["error"]
    assert rise == pytest.approx(error.limit / error.baseline - 1)
    assert blind == ("f12",)
    assert findings(replay(model, shifted(live, 12, 3))) == {"shifted"}
