"""Who drifted: verdicts by segment."""

import numpy as np
import pandas as pd
import pytest
from numpy.random import default_rng

from bench.detection_cases import read_embeddings
from bench.detection_streams import factors
from monitor.detection.segments.evidence import MOST_NEW
from monitor.model.accept import accept
from monitor.model.artefact import dumps, loads
from monitor.model.fit import fit
from monitor.model.refit import refit
from monitor.schema.batch import Batch
from monitor.schema.rows import Rows
from tests.detection.test_real_incidents import verdicts
from tests.support.replay import findings, named, replay, watch

OFFSETS = default_rng(1).normal(size=(20, 10))


def tenants(count, of, seed=0):
    return np.char.add("t", default_rng(seed).integers(of, size=count).astype(str)).astype(object)


def shop(count, seed, chosen=range(20)):
    """Twenty tenants that have always differed."""
    own = default_rng(seed).choice(list(chosen), count)
    values = factors(default_rng(0), 60_000)[default_rng(seed).choice(60_000, count, replace=False)] + OFFSETS[own]
    return Rows(values, {"tenant": np.char.add("t", own.astype(str)).astype(object)})


def moved(rows, tenant, size=4):
    values = rows.values.copy()
    values[rows.categories["tenant"] == tenant, 3] += size
    return Rows(values, rows.categories)


def who(found):
    return [tuple(segment.value for segment in verdict.segments) for verdict in found]


@pytest.fixture(scope="module")
def model():
    rows = shop(20_000, 0)
    return loads(dumps(named(rows.values, rows.categories, segments=["Tenant"])))


@pytest.fixture(scope="module")
def flights(shared_data):
    return pd.read_parquet(shared_data / "tables" / "flights.parquet")


def test_one_tenant_of_fifty_on_a_new_topic(shared_data):
    (banking, travel), owners = read_embeddings(), tenants(13_000, 50)
    model = fit({"embedding": banking[:8000], "tenant": owners[:8000]}, segments=["tenant"])
    live, owners = banking[8000:13_000], {"tenant": owners[8000:]}
    assert findings(replay(model, Rows(live, owners))) == {"healthy"}
    own = owners["tenant"] == "t7"
    live[own] = travel[: own.sum()]
    found = replay(model, Rows(live, owners))
    assert who(found) == [("t7",)] * 5
    assert (found[-1].state, found[-1].in_segments_only, found[-1].segments[0].features) == (
        "shifted",
        True,
        ("embedding",),
    )
    assert 'where tenant is "t7"' in found[-1].describe()


@pytest.mark.parametrize("ordered", [False, True])
def test_one_carrier_with_longer_distances(flights, ordered):
    if ordered:
        flights = flights.sort_values("time_hour", kind="stable")
        trained = pd.to_datetime(flights.time_hour).dt.day_of_year // 7 % 2 == 0
    else:
        flights, trained = (
            flights.drop(columns="time_hour").sample(frac=1, random_state=0),
            np.arange(len(flights)) < 20_000,
        )
    model, live = fit(flights[trained], segments=["carrier"]), flights[~trained][:30_000]
    assert set(who(verdicts(model, live))) == {()}
    for carrier in "UA", "US", "VX":
        found = verdicts(model, live.assign(distance=live.distance * np.where(live.carrier == carrier, 1.6, 1)))
        assert who(found).count((carrier,)) >= 0.8 * len(found), carrier
        assert (
            np.mean([verdict.segments[0].features[:1] == ("distance",) for verdict in found if verdict.segments]) > 0.8
        )


def test_segments_that_always_differed_are_healthy(model):
    assert findings(replay(model, shop(50_000, 1))) == {"healthy"}


def test_a_change_of_mix_is_told_from_a_change_inside(model):
    mix = replay(model, shop(3000, 1, range(10)))
    assert set(who(mix)) == {()}
    assert all("category" in verdict.exceeded and "tenant" in verdict.top_features for verdict in mix)
    inside = replay(model, moved(shop(3000, 1), "t4"))
    assert who(inside) == [("t4",)] * 3
    assert not any("category" in verdict.exceeded for verdict in inside)
    assert inside[0].segments[0].detail == 'where tenant is "t4", f3 is higher than in its training rows'


def test_a_small_segment_gathers_evidence_and_clears_once_it_is_mended(model):
    rows = Rows.concat([moved(shop(1000, 1), "t4", 8), shop(3000, 2)])
    found = who(replay(model, rows, 50))
    assert (found[0], set(found[10:20]), set(found[-20:])) == ((), {("t4",)}, {()})


def test_a_new_segment_is_judged_against_the_pooled_baseline():
    values, owners = factors(default_rng(0), 14_000), tenants(14_000, 20)
    model = named(values[:10_000], {"tenant": owners[:10_000]}, segments=["tenant"])
    owners[owners == "t1"], owners[owners == "t2"] = "<b>new</b>", "alike"
    assert set(who(replay(model, moved(Rows(values, {"tenant": owners})[10_000:], "<b>new</b>")))) == {("<b>new</b>",)}


def test_a_replica_that_holds_some_keys_is_healthy_until_one_changes(model):
    def replica(rows):
        detector = watch(model)
        detector.partial = True
        return detector.feed(Batch.of(rows)).verdicts

    rows = shop(5000, 1, range(0, 20, 3))
    assert findings(replica(rows)) == {"healthy"}
    assert all(verdict.tests for verdict in replica(rows))
    assert who(replica(moved(rows, "t3"))) == [("t3",)] * 5
    assert "healthy" not in findings(replica(Rows(rows.values + np.eye(10)[3] * 2, rows.categories)))


def test_ten_thousand_tenants_and_endless_new_ones_stay_bounded():
    values = factors(default_rng(0), 100_000)
    model = named(values[:40_000], {"tenant": tenants(40_000, 10_000)}, segments=["tenant"])
    assert findings(replay(model, Rows(values[40_000:], {"tenant": tenants(60_000, 10_000, 1)}), 10_000)) == {"healthy"}
    detector, owners = watch(model, 10_000), np.char.add("u", np.arange(60_000).astype(str)).astype(object)
    found = detector.feed(Batch.of(Rows(values[40_000:], {"tenant": owners}))).verdicts
    assert found[0].untracked_rows == 10_000 - MOST_NEW
    assert len(detector._window.memory["segments"][0].values) <= 10_000 + MOST_NEW
    (everyone,) = replay(model, Rows(values[:10_000] + 9 * np.eye(10)[3], {"tenant": tenants(10_000, 100)}), 10_000)
    assert (len(everyone.segments), everyone.segments_left_out, everyone.in_segments_only) == (20, 80, False)


def test_accepting_one_segments_change_leaves_the_others_watched(model):
    wider = loads(dumps(accept(model, moved(shop(5000, 1), "t4"))))
    assert findings(replay(wider, moved(shop(5000, 2), "t4")) + replay(wider, shop(5000, 3))) == {"healthy"}
    assert set(who(replay(wider, moved(shop(3000, 2), "t5")))) == {("t5",)}


def test_a_refit_keeps_judging_by_segment(model):
    child = refit(model, shop(5000, 1), None, ranges=None)
    assert findings(replay(child, shop(10_000, 2))) == {"healthy"}
    assert set(who(replay(child, moved(shop(3000, 2), "t5")))) == {("t5",)}


def test_a_segment_that_loses_a_column(model):
    (verdict,) = replay(model, moved(shop(1000, 1), "t4", np.nan))
    assert [each.detail for each in verdict.segments] == [
        'where tenant is "t4", more of its rows lack a value than did in training'
    ]
