"""Broken input is told from changed input, and categories are watched."""

import msgspec
import numpy as np
import pytest
from numpy.random import default_rng

from bench.detection_streams import factors
from monitor.model.artefact import dumps, loads
from monitor.model.fit import fit
from monitor.model.refit import refit
from monitor.schema.batch import Batch
from monitor.schema.rows import Problem, Rows
from tests.support.replay import alarm_rate, findings, named, replay, states, watch

TRAIN, LIVE = np.split(factors(default_rng(0), 24_000) + np.arange(10), [20_000])


@pytest.fixture(scope="module")
def model():
    return loads(dumps(named(TRAIN, components=3)))


def faults(verdicts):
    return {(fault.kind, fault.feature) for verdict in verdicts for fault in verdict.faults}


def changed(column, change):
    live = LIVE.copy()
    live[:, column] = change(live[:, column])
    return live


def nulls(share):
    return lambda column: np.where(default_rng(1).random(len(column)) < share, np.nan, column)


@pytest.mark.parametrize("share", [0.95, 1])
def test_nulls(model, share):
    live = changed(3, nulls(share))
    fed = watch(model).feed(Batch.of(Rows(live)))
    assert [verdict.state for verdict in fed.verdicts] == ["healthy", "healthy", "broken", "broken"]
    assert faults(fed.verdicts) == {("missing", "f3")}
    assert fed.verdicts[0].top_features[0] == "f3"
    assert fed.verdicts[0].describe().startswith("f3 is missing in")
    assert fed.missing.tolist() == np.isnan(live).sum(axis=0).tolist()


def test_missing_is_relative_to_training():
    train = TRAIN.copy()
    train[:, 3] = nulls(0.5)(train[:, 3])
    model = named(train, components=3)
    assert not faults(replay(model, changed(3, nulls(0.55))))
    assert faults(replay(model, changed(3, nulls(0.95)))) == {("missing", "f3")}


def test_stuck(model):
    verdicts = replay(model, changed(2, lambda column: nulls(0.02)(column * 0 + 1.5)))
    assert faults(verdicts) == {("stuck", "f2")}
    assert verdicts[0].faults[0].value == 1.5


def test_one_different_row_anywhere_means_not_stuck(model):
    live = changed(2, lambda column: 0)
    live[[0, 1500, 2999, 3008], 2] = 1
    assert faults(replay(model, live)) == {("spike", "f2")}


@pytest.mark.parametrize("column", [0, 8])
@pytest.mark.parametrize("factor", [100, 1000, 0.001])
def test_a_change_of_units(model, column, factor):
    verdicts = replay(model, changed(column, lambda values: values * factor))
    assert faults(verdicts) == {("rescaled", f"f{column}")}
    assert verdicts[0].faults[0].value == pytest.approx(factor, rel=0.1)


def test_far_shifts_and_changes_to_everything_are_drift(model):
    assert findings(replay(model, changed(0, lambda values: values + 500)) + replay(model, LIVE * 100)) == {"drifted"}


def test_invalid_rows(model):
    def spoiled(step):
        return Rows(LIVE, problems=dict.fromkeys(range(0, len(LIVE), step), Problem("not_a_number", "f1")))

    assert findings(replay(model, spoiled(100))) == {"healthy"}
    assert faults(replay(model, spoiled(2))) == {("invalid", "f1")}
    nothing = replay(model, spoiled(1))[0]
    assert (nothing.finding, nothing.scored, nothing.readings) == ("broken", 0, {})
    assert "100% of rows are invalid" in nothing.describe()


@pytest.mark.parametrize("vectors", [False, True])
def test_a_few_enormous_values_are_no_drift_and_leave_every_number_finite(model, vectors):
    live = LIVE.astype(np.float32 if vectors else float)
    live[5::1000], live[6::1000, 1], live[6::1000, 2] = 1e30, -1e30, np.nan
    fed = watch(fit(TRAIN, components=3) if vectors else model).feed(Batch.of(Rows(live)))
    assert findings(fed.verdicts) == {"healthy"}
    assert np.isfinite(fed.errors.sum())
    assert b"null" not in msgspec.json.encode(fed.verdicts)


def colours(count, seed=0, **shares):
    values = [None if name == "none" else name for name in shares]
    return {"colour": default_rng(seed).choice(np.array(values, dtype=object), count, p=list(shares.values()))}


@pytest.fixture(scope="module", params=["drawn", "alternating"])
def coloured(request):
    alternating = {"colour": np.array(["red", "blue"] * 10_000, dtype=object)}
    return loads(dumps(named(TRAIN, colours(20_000, red=0.5, blue=0.5) if request.param == "drawn" else alternating)))


@pytest.mark.parametrize(
    "mix", [{"green": 1}, {"red": 1}, {"red": 0.7, "blue": 0.3}, {"red": 0.48, "blue": 0.48, "green": 0.04}]
)
def test_new_category_and_changed_mix(coloured, mix):
    last = replay(coloured, Rows(LIVE, colours(4000, **mix)))[-1]
    assert (last.state, last.exceeded, last.top_features[0]) == ("shifted", ("category",), "colour")


@pytest.mark.parametrize("window", [5, 20, 1000])
def test_the_same_mix_is_healthy(coloured, window):
    assert alarm_rate(replay(coloured, Rows(LIVE, colours(4000, 1, red=0.5, blue=0.5)), window)) <= 0.005


def test_a_missing_category_is_broken(coloured):
    verdicts = replay(coloured, Rows(LIVE, colours(4000, none=0.9, red=0.05, blue=0.05)))
    assert faults(verdicts) == {("missing", "colour")}


def test_a_long_tail_of_new_values_is_normal_if_it_was_in_training():
    cities = default_rng(0).zipf(1.5, 24_000).astype(str).astype(object)
    model = named(TRAIN, {"city": cities[:20_000]}, categories=["city"])
    assert findings(replay(model, Rows(LIVE, {"city": cities[20_000:]}))) == {"healthy"}


def test_a_refit_accepts_a_new_mix_and_still_watches_it(coloured):
    model = refit(coloured, Rows(TRAIN[:5000], colours(5000, red=0.5, green=0.5)), None, ranges=None)
    assert states(replay(model, Rows(LIVE, colours(4000, 1, red=0.5, green=0.5)))) == {"healthy"}
    assert findings(replay(model, Rows(LIVE, colours(4000, red=1)))) == {"shifted"}
