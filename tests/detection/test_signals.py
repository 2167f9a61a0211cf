"""The signal interface, blame, outputs and versions, on generated rows."""

import inspect
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from msgspec import field
from numpy.random import default_rng
from scipy import stats

from bench.detection_streams import factors
from monitor.config.detect import DetectConfig, WindowConfig
from monitor.detection.baseline import Baseline
from monitor.detection.share_limits import Interval, z_scores
from monitor.detection.signals import SIGNALS
from monitor.detection.signals.base import Signal, Statistic
from monitor.detection.verdict import Reading, Verdict
from monitor.model.accept import accept
from monitor.model.artefact import dumps, loads
from monitor.model.refit import refit
from monitor.model.sensitivity import expected_readings, looseness
from monitor.schema.rows import Rows
from tests.support.replay import findings, named, replay

TRAIN, LIVE = np.split(factors(default_rng(0), 14_000, 12), [10_000])


def texts(count, *values):
    return default_rng(count).choice(np.array(values, dtype=object), count)


@pytest.fixture(scope="module")
def model():
    columns = {"colour": texts(10_000, "red", "blue"), "encoder": texts(10_000, "e1"), "score": TRAIN[:, 0] ** 2}
    columns["label"] = texts(10_000, "good", "bad")
    return loads(dumps(named(TRAIN, columns, outputs=["score", "label"], versioned_by="encoder")))


def live(values=LIVE, score=LIVE[:, 0] ** 2, **changed):
    usual = {"colour": ("red", "blue"), "encoder": ("e1",), "label": ("good", "bad")} | changed
    return Rows(values, {name: texts(len(values), *each) for name, each in usual.items()}, outputs={"score": score})


def test_a_share_on_independent_rows_gets_the_textbook_g_test():
    score = z_scores(np.array([[0.13]]), Interval(*np.reshape([0.1, 0.1, 0.1, 1], (4, 1, 1))), np.array(1000)).item()
    assert score**2 == pytest.approx(stats.power_divergence([130, 870], [100, 900], lambda_="log-likelihood").statistic)


def test_a_new_signal_needs_only_its_class(model):
    class Largest(Signal, frozen=True, tag="largest"):
        name, title = "largest", "The largest value"
        most: float = field(name="most")

        def keep(self, window, rows, statistics):
            window.keep(self.name, np.array([(rows.values > self.most).sum()]))

        def read(self, window, tolerance):
            return Statistic(Reading(float(window.kept[self.name][0]), 0, 0.5))

    baseline = msgspec.structs.replace(model.baseline, signals=(*model.baseline.signals, Largest(100)))
    values = LIVE.copy()
    values[1500, 3] = 101
    assert [v.exceeded for v in replay(replace(model, baseline=baseline), live(values))] == [(), ("largest",), (), ()]


def test_every_stored_field_states_its_key():
    def fields(kind):
        for each in getattr(kind, "fields", ()):
            yield kind.cls, each
            yield from fields(each.type)
        for inner in (*getattr(kind, "types", ()), *filter(None, [getattr(kind, "item_type", None)])):
            yield from fields(inner)

    found = list(fields(msgspec.inspect.type_info(Baseline)))
    assert set(SIGNALS) <= {cls for cls, _ in found}
    for cls, each in found:
        source = "".join(inspect.getsource(base) for base in cls.__mro__ if base.__module__.startswith("monitor"))
        assert f'name="{each.encode_name}")' in source, (cls, each.name)


def test_exactly_the_three_that_moved_are_named():
    right = []
    for random in map(default_rng, range(12)):
        train, rows = np.split(factors(random, 6000, 12), [5000])
        columns = random.choice(12, 3, replace=False)
        rows[:, columns] += 3 * train[:, columns].std(axis=0)
        right.append(set(replay(named(train), rows)[0].top_features) == {f"f{i}" for i in columns})
    assert all(right)


def test_each_signal_is_blamed_on_its_own_features(model):
    values = LIVE + 4 * LIVE.std(axis=0) * (np.arange(12) == 5)
    verdict = replay(model, live(values, colour=("red", "red", "blue")))[0]
    assert [(each.feature, each.signal) for each in verdict.blame] == [("f5", "distribution"), ("colour", "category")]
    assert verdict.blame[0].contribution > 0.9
    assert msgspec.json.decode(msgspec.json.encode(verdict), type=Verdict) == verdict


def test_every_feature_is_summarised_in_every_window(model):
    for verdict in replay(model, live()):
        assert {each.feature for each in verdict.features} == {*model.features.numbers, "score"}
        assert max(abs(each.shift) + abs(each.spread - 1) for each in verdict.features) < 0.3
        assert set(verdict.readings) == set(expected_readings(model, WindowConfig(), DetectConfig()))


@pytest.mark.parametrize("present", [0, 0.05, 1])
def test_outputs_may_be_absent(model, present):
    score = np.where(default_rng(0).random(len(LIVE)) < present, LIVE[:, 0] ** 2, np.nan)
    assert findings(replay(model, live(score=score, label=(None,)))) == {"healthy"}


def test_outputs_shift_and_never_break_or_drift(model):
    for rows, name in (live(score=np.zeros(len(LIVE))), "score"), (live(label=("bad",)), "label"):
        assert {(v.finding, v.top_features) for v in replay(model, rows)} == {("shifted", (name,))}


@pytest.mark.parametrize("refitted", [False, True])
def test_a_new_version_upstream_is_broken_and_its_value_is_not_repeated(model, refitted):
    model = refit(model, live(), None, ranges=None) if refitted else model
    verdict = replay(model, live(encoder=("e1",) * 19 + ("secret",)))[0]
    assert [(fault.kind, fault.feature) for fault in verdict.faults] == [("version", "encoder")]
    assert b"secret" not in msgspec.json.encode(verdict)


def test_an_accepted_value_is_known_and_the_next_is_new(model):
    wider = accept(model, live(colour=("red", "blue", "green")))
    assert findings(replay(wider, live(colour=("red", "blue", "green"))) + replay(wider, live())) == {"healthy"}
    assert findings(replay(wider, live(colour=("red", "blue", "mauve")))) == {"shifted"}


def test_a_burst_within_short_windows_shows_whatever_the_level():
    random = default_rng(0)
    level = np.sin(np.arange(9000) / 200)[:, None] * [1, 0, 0] + random.normal(size=(9000, 3)) * [0.05, 1, 1]
    train, rows = np.split(level, [8000])
    rows[504:510, 0] -= 0.8
    flagged = [v for v in replay(named(train), rows, 12) if v.finding != "healthy"]
    assert [(v.start, "spread" in v.exceeded, v.top_features) for v in flagged] == [(504, True, ("f0",))]


def test_looseness_tells_a_refit_on_unsteady_rows_from_an_honest_one():
    anchor, settings = named(TRAIN, components=3), (WindowConfig(), DetectConfig())
    unsteady = TRAIN + default_rng(1).normal(size=TRAIN.shape) * np.repeat([0, 2, 0, 0, 2] * 2, 1000)[:, None]
    honest, loose = (refit(anchor, Rows(rows), None, ranges=None) for rows in (TRAIN + 2, unsteady))
    assert looseness(honest, anchor, *settings) < 1.2 < 2 < looseness(loose, anchor, *settings)


def test_an_enormous_sentinel_does_not_make_rows_look_repeated(model):
    values = LIVE.copy()
    values[::3, 1] = 2.0**63
    assert {(v.faults[0].kind, v.top_features[0]) for v in replay(model, live(values))} == {("rescaled", "f1")}
