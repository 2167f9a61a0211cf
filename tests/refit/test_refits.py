import json

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from monitor.jobs.adopt import add_model
from monitor.model.fit import fit
from monitor.model.importers import from_arrays
from monitor.pca.recall import nearest, recall_at_10
from monitor.refit.changepoint import last_change_point
from monitor.refit.offsets import eligible
from monitor.refit.onset import Onset
from monitor.refit.pipeline import MAX_DEFERRALS
from monitor.refit.readback import Readback
from monitor.schema.rows import Rows
from monitor.store.reader import load
from monitor.store.records import JobSpec
from tests.support.factors import factor_rows, named
from tests.support.stores import CORPUS, Site, drifted, healthy


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path, refit={"cooldown": 0})
    site.fit()
    return site


def results(outcome):
    return {gate.name: gate.result for gate in outcome.gates}


def test_drift_is_learnt_with_every_gate_on_record_and_the_next_is_caught(tmp_path):
    site = Site(tmp_path, corpus=True)
    site.fit()
    site.send(healthy(500))
    outcome = site.drift(drifted(1000))
    assert results(outcome) == dict.fromkeys(["persistent", "quality", "better", "sensitivity", "recall"], "passed")
    assert all(gate.figures for gate in outcome.gates)
    provenance = site.assert_whole().provenance
    assert (provenance.parent, provenance.stored_rows) == ("v1", 300)
    assert 500 <= provenance.ranges[0][0] < 510
    assert provenance.ranges[0][1] < 1310, "the newest rows are held out"
    assert site.judge(drifted(200, seed=3)).finding == "healthy"
    assert site.judge(drifted(200, mixing=2)).finding == "drifted"


@pytest.mark.parametrize(("spike", "after"), [(700, 300), (4800, 200)])
def test_a_spike_that_has_passed_spends_nothing(site, spike, after):
    outcome = site.drift(np.vstack([drifted(spike), healthy(after)]))
    assert (outcome.outcome, results(outcome)) == ("dismissed", {"persistent": "failed"})
    assert (site.state.pin, site.state.spent) == ("v1", ())


def test_nulls_stop_a_refit_until_a_person_overrides(site):
    rows = drifted(1000)
    rows[np.random.default_rng(0).random(1000) < 0.95, 4] = np.nan
    outcome = site.drift(rows)
    assert (outcome.outcome, results(outcome)["quality"]) == ("rejected", "failed")
    assert "f4" in outcome.detail
    code, _, error = site.cli("refit", "--reason", "why not", "--wait")
    assert (code, site.state.pin) == (1, "v1")
    assert "--override quality" in error
    forced = site.ok("refit", "--reason", "f4 is gone for good", "--wait", "--override", "quality")
    assert (forced["version"], forced["gates"][1]["result"]) == ("v2", "overridden")


def test_a_broken_stretch_is_not_learnt(site):
    rows = drifted(2000)
    rows[600:1400, 2] *= 1000
    site.drift(rows)
    assert (site.state.pin, site.events[-1], site.state.spent) == ("v1", "deferred", ())
    site.send(drifted(400, seed=5))
    site.work()
    assert load(site.store).provenance.ranges[0][0] == 1400


@pytest.mark.parametrize(("share", "finding"), [(0.3, "broken"), (0.05, "broken"), (0.012, None)])
def test_a_sentinel_in_some_rows_is_never_learnt(tmp_path, share, finding):
    site, rows = Site(tmp_path, window={}, refit={"min_rows": 5000}), drifted(5000)
    site.fit()
    rows[np.random.default_rng(0).random(5000) < share, 4] = -9999
    assert finding in (None, site.judge(rows[:1000]).finding)
    outcome = site.drift(rows)
    assert (results(outcome)["quality"], site.state.pin) == ("failed", "v1")
    assert "f4" in outcome.detail


def ramp(count):
    """A rolling deploy: the share of new rows rises from none to all."""
    new = np.random.default_rng(0).random(count) < np.linspace(0, 1, count)
    return np.where(new[:, None], drifted(count, seed=8), healthy(count, seed=9))


def assert_sees_a_second_drift(site):
    assert site.judge(drifted(1000, seed=20)).finding == "healthy"
    assert site.judge(factor_rows(1000, noise=0.3 * 2**0.5, seed=21, mixing=1)).finding == "drifted"


@pytest.mark.parametrize("length", [3000, 10_000])
def test_a_gradual_change_is_waited_out_and_leaves_the_monitor_sharp(tmp_path, length):
    site = Site(tmp_path, window={}, refit={"min_rows": 5000})
    site.fit(healthy(20_000, seed=0))
    first, *rest = np.array_split(np.vstack([ramp(length), drifted(8000)]), (length + 8000) // 1000)
    site.ask(site.send(first))
    for rows in rest:
        site.send(rows)
        site.work()
    assert (site.state.pin, site.events.count("fitted"), len(site.state.spent)) == ("v2", 1, 1)
    assert load(site.store).provenance.ranges[0][0] > 0.9 * length
    assert_sees_a_second_drift(site)


def test_data_that_never_settles_goes_to_the_gates_in_the_end(site):
    site.ask(site.send(drifted(500)))
    for mixing in range(2, 30):
        site.send(drifted(500, seed=mixing, mixing=mixing))
        site.work()
    assert site.events.count("deferred") == MAX_DEFERRALS
    assert (site.state.waiting, site.state.last.kind) == (None, "refit")


def test_a_refit_forced_soon_after_the_change_takes_only_the_new_rows(tmp_path, caplog):
    site = Site(tmp_path, window={}, refit={"min_rows": 5000})
    site.fit(healthy(20_000, seed=0))
    site.send(np.vstack([healthy(8000), drifted(3000)]))
    site.ok("refit", "--reason", "paged", "--wait")
    assert "only the newest 3,000 rows" in caplog.text
    assert_sees_a_second_drift(site)


def test_a_chosen_span_is_kept_whole_unless_it_reaches_back_before_the_change(site):
    def start(*parts):
        return last_change_point(
            model := load(site.store), model, Rows(np.vstack(parts)), site.loop_settings, chosen=True
        )

    assert start(healthy(3000), drifted(1000)) == 3000
    assert start(drifted(3000, mixing=2), drifted(1000)) == 0
    assert start(drifted(3000), healthy(1000)) == 0


def test_live_rows_are_healthy_after_a_refit_that_the_stored_rows_pull_on(tmp_path):
    site = Site(tmp_path, corpus=True)
    site.fit()
    site.drift(drifted(1000))
    assert [site.judge(drifted(200, seed=seed)).finding for seed in range(3, 103)].count("healthy") >= 99


def test_a_scheduled_refit_of_a_model_that_still_fits_is_no_rejection(site):
    site.send(healthy(1000))
    site.schedule()
    site.work()
    assert (site.state.last.outcome, site.state.spent) == ("dismissed", ())


def test_a_waiting_request_ends_when_the_mode_becomes_manual(site):
    site.ask(site.send(drifted(100)))
    site.set_refit(mode="manual")
    site.work()
    assert (site.state.waiting, site.state.last.outcome) == (None, "cancelled")


def test_a_bare_promote_is_refused_where_it_could_mean_two_things(site):
    site.drift(drifted(1000))
    site.fit(components=1)
    code, _, error = site.cli("promote")
    assert (code, site.state.pin) == (2, "v2")
    assert "v2 accepts the pin, and v3 pins the candidate" in error


def test_a_short_pause_does_not_cut_a_longer_one_short(site):
    until = site.ok("pause", "--for", "7d")["pause"]["until"]
    assert site.ok("pause", "--for", "10m")["pause"]["until"] == until


@pytest.mark.parametrize("window", [1000, 1_000_000])
def test_more_noise_gives_one_job_that_finds_no_better_axes(tmp_path, window):
    site = Site(tmp_path, window={"rows": window, "seconds": 0}, refit={"min_rows": 5000, "cooldown": 0})
    site.fit(healthy(20_000))
    noisy = factor_rows(5000, noise=0.3 * 2**0.5, seed=3)
    onset, level = site.send(noisy), site.judge(noisy).readings["error"].value
    site.ask(onset, level)
    site.work()
    assert "no better axes exist" in site.state.last.detail
    site.clock.offset += 3 * 86400
    assert "no better axes" in site.ask(onset, level * 1.05)
    assert site.ask(onset, level * 2).startswith("requested")
    assert site.ok("refit", "--reason", "the new sensor is noisier", "--wait")["outcome"] == "promoted"
    assert site.judge(factor_rows(1000, noise=0.3 * 2**0.5, seed=4)).finding == "healthy"


@pytest.mark.parametrize("width", [4, 7, 10])
def test_a_narrow_table_with_one_shifted_feature_is_healthy_again(tmp_path, width):
    site = Site(tmp_path, window={}, refit={"min_rows": 5000})
    rows = factor_rows(13_000, width, factors=2, noise=0.6)
    rows[5000:, 1] += 3 * rows[:, 1].std()
    site.fit(rows[:5000], components="auto")
    assert site.judge(rows[5000:6000]).finding == "drifted"
    assert site.drift(rows[5000:10_000]).outcome == "promoted"
    assert [site.judge(window).finding for window in np.split(rows[10_000:], 3)] == ["healthy"] * 3


def test_rows_from_before_the_change_in_the_first_window_are_left_out(site):
    assert site.drift(np.vstack([healthy(150), drifted(850)])).outcome == "promoted"
    assert 145 <= load(site.store).provenance.ranges[0][0] <= 160


def test_a_forced_refit_on_healthy_rows_leaves_out_what_came_before_them(site):
    site.send(np.vstack([drifted(2000), healthy(3000)]))
    site.ok("refit", "--reason", "refresh", "--wait")
    assert load(site.store).provenance.ranges == {0: (2000, 4700)}


def test_a_forced_refit_takes_the_rows_since_the_change(site):
    site.send(np.vstack([drifted(3000, mixing=3), healthy(3000), drifted(1500)]))
    site.ok("refit", "--reason", "new product", "--wait")
    assert 5990 <= load(site.store).provenance.ranges[0][0] <= 6010
    assert site.judge(drifted(200, seed=3)).finding == "healthy"


def test_a_long_range_is_sampled_but_its_newest_rows_are_judged(site):
    site.set_refit(max_rows=1500)
    assert site.drift(np.vstack([drifted(6000), healthy(200)])).outcome == "dismissed"
    site.clock.offset += 60
    assert site.drift(drifted(6000)).outcome == "promoted"
    provenance = load(site.store).provenance
    assert provenance.rows <= 1300
    assert provenance.ranges[0][1] - provenance.ranges[0][0] > 5000


def test_data_that_is_still_changing_is_not_promoted(site):
    outcome = site.drift(np.vstack([drifted(800), drifted(200, mixing=2)]))
    assert (results(outcome)["better"], site.state.pin) == ("failed", "v1")


def test_a_shift_inside_the_subspace_is_refitted_where_it_is_a_trigger(site):
    site.set_refit(triggers=["shifted"])
    rows = healthy(1200, seed=4) + 2 * np.random.default_rng([0, 1]).normal(size=(3, 10))[0]
    assert site.judge(rows[1000:]).finding == "shifted"
    assert site.drift(rows[:1000], state="shifted").outcome == "promoted"
    assert site.judge(rows[1000:]).finding == "healthy"


def test_a_fall_in_recall_needs_an_override(tmp_path):
    site = Site(tmp_path, corpus=True, refit={"recall_tolerance": 0.02})
    flat = np.array([1] * 9 + [0.001])
    site.add_vectors("a", healthy(300, seed=7) * flat)
    site.fit(healthy(4000, seed=0) * flat, scale="none")
    # One of the three axes goes to the jump in the last feature, which tells no two stored vectors apart.
    site.send(healthy(1000) * flat + np.eye(10)[9] * 10)
    code, out, _ = site.cli("refit", "--reason", "try", "--wait", "--json", "--override", "quality")
    recall = json.loads(out)["gates"][-1]
    assert (code, recall["result"], site.state.pin) == (1, "failed", "v1")
    assert recall["figures"]["corpus.candidate.stored"] < recall["figures"]["corpus.parent.stored"]
    assert site.ok("refit", "--reason", "x", "--wait", "--override=quality", "--override=recall")["version"] == "v2"


def test_approval_holds_the_pin_and_further_requests(tmp_path):
    site = Site(tmp_path, corpus=True, refit={"mode": "approve", "cooldown": 0})
    site.fit()
    assert site.drift(drifted(1000)).outcome == "proposed"
    assert "v2 is waiting" in site.ask(Onset(None, {0: 0}))
    site.add_vectors("b", drifted(40))
    assert site.assert_whole(current=False).version == "v1"
    site.ok("promote")
    assert (site.assert_whole().version, site.state.anchor) == ("v2", "v2")


def test_an_imported_model_and_its_descendants_wait_for_approval(tmp_path):
    site, rows = Site(tmp_path, refit={"cooldown": 0}), healthy(3000)
    model = from_arrays(rows.mean(axis=0), fit(rows, components=3, scale="none").components, lambda: [named(rows)])
    add_model(site.ledgered, site.settings, model, promote=False, reason="imported")
    assert site.drift(drifted(1000)).outcome == "proposed"
    site.ok("promote")
    assert site.drift(drifted(1000, mixing=2)).outcome == "proposed"
    assert site.ok("cancel")["outcome"] == "discarded"
    site.set_refit(mode="auto")
    assert site.drift(drifted(1000, mixing=2)).outcome == "promoted"


def test_partitions_of_other_replicas_start_by_time_or_else_by_count(site):
    class Topic:
        def extent(self, since=None, until=None):
            return {0: range(100, 5000), 1: range(3000 if since else 0, 9000), 2: range(50)}

    def found(since, offsets):
        spec = JobSpec("refit", "drifted", since=since, offsets=offsets)
        return eligible(Readback(Topic(), None, True, None), site.loop_settings, spec, site.state)[1]

    assert found(1.0, {0: 4000}) == {0: range(4000, 5000), 1: range(3000, 9000), 2: range(50)}
    assert found(None, {0: 4000}) == {0: range(4000, 5000), 1: range(8000, 9000), 2: range(50)}
    assert found(1.0, {0: 7, 1: 99_999}) == {0: range(100, 5000), 1: range(3000, 9000), 2: range(50)}


def test_embeddings_keep_their_recall_for_old_queries_and_gain_it_for_new(tmp_path, shared_data):
    tables = [pq.read_table(shared_data / "embeddings" / f"{name}.parquet") for name in ("banking", "travel_dining")]
    old, new = (np.stack(table["embedding"].to_numpy()) for table in tables)
    site = Site(
        tmp_path,
        window={"rows": 250, "seconds": 0},
        refit={"min_rows": 2000, "recall_tolerance": 0.02},
        reproject=[CORPUS],
    )
    (tmp_path / "corpus").mkdir()
    pq.write_table(pa.concat_tables(tables), tmp_path / "corpus" / "all.parquet")
    add_model(site.ledgered, site.settings, fit({"embedding": old[:6000]}, components=128), promote=False, reason="fit")
    site.append(msgspec.json.encode({"embedding": row.tolist()}) for row in np.vstack([old[8900:9000], new[:1900]]))
    site.ask(Onset(None, {0: 0}))
    site.work()
    model, corpus = load(site.store), np.vstack([old[:-1000], new[:-1000]])
    assert model.version == "v2"
    found = [
        recall_at_10(nearest(q, corpus), model.transform(q), model.transform(corpus))
        for q in (old[-1000:], new[-1000:])
    ]
    assert found[0] >= 0.87
    assert found[1] >= 0.82


def test_blame_after_a_refit_is_measured_from_the_live_rows_not_the_stored_ones(tmp_path):
    site = Site(tmp_path, corpus=True)
    site.add_vectors("b", healthy(1000, seed=8))
    site.fit(components=4)
    assert site.drift(healthy(1000) + 3 * np.eye(10)[2]).outcome == "promoted"
    verdict = site.judge(healthy(200, seed=3) + 3 * np.eye(10)[2] + 0.4 * np.eye(10)[7])
    assert verdict.blame[0].feature == "f7"
    assert verdict.blame[0].contribution > 0.8
