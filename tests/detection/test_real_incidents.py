"""Incidents in real tables and embeddings, as they come: what is raised, and what is named."""

import numpy as np
import pandas as pd
import pytest
from numpy.random import default_rng

from bench.detection_cases import read_embeddings
from monitor.model.accept import accept
from monitor.model.artefact import dumps, loads
from monitor.model.fit import fit
from monitor.model.refit import refit
from monitor.schema.assemble import to_rows
from monitor.schema.python_data import as_table
from monitor.schema.rows import Rows
from tests.support.replay import findings, replay


def rows_of(model, frame):
    return to_rows(as_table(frame, model.recipe), model.features)


def verdicts(model, frame, size=1000):
    return replay(model, rows_of(model, frame), size)


def faults(found):
    return {(fault.kind, fault.feature) for verdict in found for fault in verdict.faults}


def split(frame, rows, **options):
    return loads(dumps(fit(frame[:rows], **options))), frame[rows:].reset_index(drop=True)


@pytest.fixture(scope="module")
def table(shared_data):
    return lambda name: pd.read_parquet(shared_data / "tables" / f"{name}.parquet")


@pytest.fixture(scope="module")
def credit(table):
    return split(table("credit").drop(columns="ID").sample(frac=1, random_state=0), 12_000)


@pytest.fixture(scope="module")
def flights(table):
    return split(table("flights").drop(columns="time_hour").sample(frac=1, random_state=0), 20_000)


@pytest.fixture(scope="module")
def beijing(table):
    return split(table("beijing"), 26_304)


@pytest.fixture(scope="module")
def queries(shared_data):
    banking, travel = read_embeddings()
    return loads(dumps(fit({"embedding": banking[:8000]}))), banking[8000:13_000], travel


def test_healthy_windows_name_nothing(credit, flights, queries):
    found = verdicts(*credit) + verdicts(flights[0], flights[1][:40_000]) + replay(*queries[:2])
    assert {(verdict.finding, verdict.top_features, verdict.tests) for verdict in found} == {("healthy", (), ())}


@pytest.mark.parametrize("change", ["zero", "mean", "cents"])
def test_any_amount_that_breaks_is_broken_and_named_first(credit, change):
    model, live = credit[0], credit[1][:1000]
    for name in [name for name in live if "AMT" in name or name in ("LIMIT_BAL", "AGE")]:
        default = live[name].where(np.arange(1000) % 20 == 0, 0 if change == "zero" else live[name].mean())
        (verdict,) = verdicts(model, live.assign(**{name: live[name] / 100 if change == "cents" else default}))
        assert (verdict.finding, verdict.top_features) == ("broken", (name,))
        assert verdict.faults[0].kind == ("rescaled" if change == "cents" else "spike")


def test_a_spike_is_told_in_the_features_own_units(flights):
    model, live = flights[0], flights[1][:1000]
    (verdict,) = verdicts(model, live.assign(distance=live.distance.where(np.arange(1000) % 10 > 2, 0)))
    assert verdict.describe() == verdict.blame[0].detail == "distance is 0 in 30% of rows; it was 0%"


@pytest.mark.parametrize("carrier", ["US", "MQ", "AA", "DL"])
def test_a_category_that_disappears(flights, carrier):
    model, live = flights[0], flights[1][:3000]
    others = default_rng(0).choice(live.carrier[live.carrier != carrier], len(live))
    for verdict in verdicts(model, live.assign(carrier=live.carrier.where(live.carrier != carrier, others))):
        assert (verdict.finding, verdict.top_features) == ("shifted", ("carrier",))
        (share,) = (each for each in verdict.categories if (each.feature, each.value) == ("carrier", carrier))
        assert (share.share, share.baseline) == (0, pytest.approx((flights[1].carrier == carrier).mean(), abs=0.01))
        assert verdict.blame[0].detail.startswith(f'carrier is "{carrier}" in 0% of rows; it was ')


def test_swapped_columns_are_both_named(beijing, flights):
    model, live = beijing
    found = verdicts(model, live.rename(columns={"TEMP": "DEWP", "DEWP": "TEMP"}))
    assert found[2].state == "broken"
    assert {verdict.top_features for verdict in found if verdict.faults} == {("DEWP", "TEMP")}
    assert np.mean([bool(verdict.faults) for verdict in found]) > 2 / 3
    found = verdicts(flights[0], flights[1][:3000].rename(columns={"distance": "air_time", "air_time": "distance"}))
    assert faults(found) == {("swapped", "distance"), ("swapped", "air_time")}


@pytest.mark.parametrize("name", ["TEMP", "DEWP", "PRES"])
def test_a_gauge_that_is_joined_to_the_wrong_rows_is_named_in_any_season(beijing, name):
    model, live = beijing
    mixed = live[name].groupby(live.index // 1000).transform(default_rng(0).permutation)
    found = [verdict for size in (1000, 3000) for verdict in verdicts(model, live.assign(**{name: mixed}), size)]
    assert np.mean([verdict.top_features[:1] == (name,) for verdict in found]) > 0.9
    assert findings(found) <= {"healthy", "shifted"}
    assert found[0].blame[0].detail.startswith(f"{name} jumps by about ")
    wider = loads(dumps(accept(model, rows_of(model, live.assign(**{name: mixed})))))
    assert findings(verdicts(wider, live.assign(**{name: mixed}))) == {"healthy"}


@pytest.mark.parametrize(("reach", "kept"), [(3, 1), (30, 1), (1000, 1), (1, 0.5), (10, 0.2)])
def test_rows_that_are_reordered_or_thinned_are_no_change_in_any_one_gauge(beijing, reach, kept):
    (model, live), random = beijing, default_rng(0)
    live = live.iloc[np.argsort(live.index + random.uniform(0, reach, len(live)))][random.random(len(live)) < kept]
    assert not any(verdict.readings["serial"].over for verdict in verdicts(model, live, 250))


def test_growth_is_blamed_on_the_counts_and_is_not_broken(table):
    model, live = split(table("bike"), 8645)
    found = [verdict for verdict in verdicts(model, live) if verdict.finding != "healthy"]
    assert len(found) >= 2
    assert {verdict.top_features[0] for verdict in found} <= {"casual", "registered", "cnt"}
    assert not faults(found)


@pytest.mark.parametrize("value", [np.nan, 500])
def test_a_null_or_stuck_column_is_named_alone(flights, value):
    found = verdicts(flights[0], flights[1][:6000].assign(distance=value), 2000)
    assert {(verdict.finding, verdict.top_features) for verdict in found} == {("broken", ("distance",))}


@pytest.mark.parametrize(
    ("name", "population"),
    [
        ("credit", "LIMIT_BAL > 300000"),
        ("credit", "PAY_0 >= 2"),
        ("credit", "AGE < 26"),
        ("credit", "EDUCATION == 1"),
        ("credit", "PAY_AMT1 == 0"),
        ("flights", "carrier == 'EV'"),
        ("flights", "origin == 'JFK'"),
        ("flights", "distance > 2000"),
        ("flights", "dep_delay > 30"),
        ("flights", "dest == 'ATL'"),
    ],
)
def test_another_population_is_a_change_and_is_not_broken(request, name, population):
    model, live = request.getfixturevalue(name)
    found = verdicts(model, live.query(population)[:3000])
    assert findings(found) <= {"shifted", "drifted"}, found[0].describe()


def test_keyed_replicas_tests_cancel(flights):
    model, live = flights[0], flights[1][:30_000]
    deviations = {}
    for _, own in live.groupby("origin"):
        (verdict,) = verdicts(model, own, len(own))
        assert verdict.finding != "healthy"
        for test in verdict.tests:
            part = (test.share - test.baseline) * len(own) / len(live)
            deviations.setdefault((test.signal, test.feature, test.test), []).append((part, test.limit - test.baseline))
    for parts in deviations.values():
        assert all(sum(part for part, _ in parts) / allowed < 1 for _, allowed in parts)


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("zero_vectors", lambda rows: rows * (np.arange(len(rows)) % 20 > 0)[:, None]),
        ("zero_vectors", lambda rows: rows * (np.arange(len(rows)) % 10 == 0)[:, None]),
        ("norm", lambda rows: rows / 2),
        ("norm", lambda rows: np.where((np.arange(len(rows)) % 3 > 0)[:, None], rows, rows * 5.5)),
        ("duplicates", lambda rows: np.where((np.arange(len(rows)) % 15 > 0)[:, None], rows, rows[0])),
    ],
)
def test_vector_health(queries, kind, change):
    found = replay(queries[0], change(queries[1]).astype(np.float32))
    assert (findings(found), {kind for kind, _ in faults(found)}) == ({"broken"}, {kind})


@pytest.mark.parametrize(("every", "finding"), [(50, "shifted"), (2, "drifted"), (1, "drifted")])
def test_a_new_topic_is_not_broken_and_names_no_dimension(queries, every, finding):
    model, live, travel = queries[0], queries[1][:3000].copy(), queries[2]
    live[::every] = travel[: len(live[::every])]
    found = replay(model, live)
    assert {(verdict.finding, verdict.top_features) for verdict in found} == {(finding, ("embedding",))}


def test_a_dimension_that_is_mostly_zero_is_not_stuck(shared_data):
    banking, travel = read_embeddings()
    banking[:, 7] *= default_rng(0).random(len(banking)) < 0.03
    travel[:, 7] = 0
    assert findings(replay(fit(banking[:8000]), travel)) == {"drifted"}


def test_accepted_rows_and_the_old_ones_are_both_normal_and_a_new_change_still_shows(flights):
    model, live = flights
    late = live.query("origin == 'JFK'")
    wider = loads(dumps(accept(model, rows_of(model, late[:8000]))))
    np.testing.assert_array_equal(wider.transform(live[:10]), model.transform(live[:10]))
    assert findings(verdicts(wider, late[8000:18_000]) + verdicts(wider, live[-10_000:])) == {"healthy"}
    assert findings(verdicts(wider, live[:2000].assign(dep_delay=live.dep_delay + 40))) <= {"shifted", "drifted"}


def test_a_refit_keeps_the_reference_of_what_did_not_move(flights):
    model, live = flights[0], flights[1].assign(arr_delay=flights[1].arr_delay + 60)
    child = refit(model, rows_of(model, live[:5000]), None, ranges=None)
    assert findings(verdicts(child, live[5000:25_000])) == {"healthy"}
    spiked = live[:3000].assign(distance=live.distance[:3000].where(np.arange(3000) % 10 > 2, 0))
    assert faults(verdicts(child, spiked)) == {("spike", "distance")}


def test_a_refit_on_a_new_topic_mix_is_healthy_on_it(queries):
    model, banking, travel = queries
    mixed = default_rng(0).permutation(np.vstack([banking, travel]))
    child = refit(model, Rows(mixed[:5000]), None, ranges=None)
    assert findings(replay(child, mixed[5000:])) == {"healthy"}
    assert findings(replay(child, mixed[5000:] / 2)) == {"broken"}


@pytest.mark.parametrize(("factor", "kind"), [(100, "rescaled"), (1 / 30, "rescaled"), (0, "stuck")])
def test_most_columns_that_share_one_fault_are_broken(credit, factor, kind):
    model, live = credit[0], credit[1][:1000]
    money = [name for name in live if "AMT" in name or name == "LIMIT_BAL"]
    (verdict,) = verdicts(model, live.assign(**{name: live[name] * factor for name in money}))
    assert faults([verdict]) >= {(kind, name) for name in money}


def test_another_encoder_is_drift_of_the_whole_vector(queries):
    rotation = np.linalg.qr(default_rng(0).normal(size=(384, 384)))[0].astype(np.float32)
    found = replay(queries[0], queries[1] @ rotation)
    assert {(verdict.finding, verdict.top_features) for verdict in found} == {("drifted", ("embedding",))}


@pytest.mark.parametrize("skipped", [0, 1])
def test_rows_that_are_sent_twice_show_in_a_long_window(credit, skipped):
    twice = credit[1].loc[np.arange(skipped, 20_000 + skipped) // 2]
    assert faults(verdicts(credit[0], twice, 20_000)) == {("duplicates", None)}


def test_the_feature_that_moved_most_is_named_first(flights):
    (verdict,) = verdicts(flights[0], flights[1].query("dep_delay > 60")[:1000])
    assert verdict.top_features[0] in ("dep_delay", "arr_delay")
