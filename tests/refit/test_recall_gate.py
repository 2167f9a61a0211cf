import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import monitor
from monitor.model.refit import refit
from monitor.refit.recall import split, thinned
from monitor.refit.recall_gate import StoredSample, recall
from monitor.schema.rows import Rows
from monitor.store.reader import load
from tests.support.factors import named
from tests.support.stores import Site, drifted, healthy

COMMAND = {"name": "index", "kind": "command", "command": [sys.executable, "-c", ""]}


def rejected(folder, **target):
    """Three components cannot serve both the old rows and the new."""
    site = Site(folder, reproject=[COMMAND | target], refit={"recall_tolerance": 0.02})
    site.fit()
    if "sample" not in target:
        site.send(healthy(2000, seed=5))
    result = site.drift(3 * drifted(1500))
    assert (result.outcome, site.state.pin) == ("rejected", "v1")
    return site, next(gate for gate in result.gates if gate.name == "recall")


def test_a_command_is_held_to_the_rows_from_before_the_drift(tmp_path):
    gate = rejected(tmp_path)[1]
    assert gate.result == "failed"
    assert f"{gate.figures['index.candidate.stored']:.2f} on rows from before the drift" in gate.detail


def test_a_command_is_held_to_the_sample_that_it_names_by_its_own_metric(tmp_path):
    figures = []
    for metric in "l2", "inner_product":
        (folder := tmp_path / metric).mkdir()
        pq.write_table(pa.table(named(healthy(2000, seed=5))), folder / "sample.parquet")
        gate = rejected(folder, sample="sample.parquet", metric=metric)[1]
        assert (gate.result, "before the drift" in gate.detail) == ("failed", False)
        figures.append(gate.figures["index.parent.stored"])
    assert np.ptp(figures) > 0.05


def test_the_k_that_the_gate_names_is_the_fewest_that_pass(tmp_path):
    site, gate = rejected(tmp_path)
    k = int(gate.figures["components"])
    assert f"`driftmon refit --components {k}`" in gate.detail
    for components, pin in (k - 1, "v1"), (k, "v2"):
        site.ok("refit", "--components", str(components), "--reason", "wider")
        site.work()
        assert site.state.pin == pin, site.state.last.detail
    assert load(site.store).k == k > 3


@pytest.mark.parametrize(("stand_in", "result"), [(True, "failed"), (False, "passed")])
def test_a_gain_on_live_rows_makes_up_for_no_loss_that_would_stay_unseen(stand_in, result):
    old, new = healthy(2000), 3 * drifted(2000)
    parent, candidate = (monitor.fit(rows, components=4) for rows in (old, np.vstack([old, new])))
    stored = {"index": StoredSample(old, "l2", stand_in)}
    figures = recall(candidate, parent, stored, Rows(new), 1).figures
    falls = [figures[f"index.parent.{kind}"] - figures[f"index.candidate.{kind}"] for kind in ("stored", "live")]
    assert falls[0] > falls[1]
    assert recall(candidate, parent, stored, Rows(new), (falls[0] + np.mean(falls)) / 2).result == result


def test_room_for_a_second_topic_may_cost_the_first_a_little(shared_data):
    tables = [pq.read_table(shared_data / "embeddings" / f"{name}.parquet") for name in ("banking", "travel_dining")]
    old, new = (np.stack(table["embedding"].to_numpy()) for table in tables)
    parent = monitor.fit(old[:6000], components=128)
    candidate = refit(parent, Rows(new[:2700]), old[::5], ranges=None)
    gate = recall(candidate, parent, {"index": StoredSample(old, "l2", False)}, Rows(new[2700:3000]), 0.02)
    assert gate.figures["index.parent.stored"] - gate.figures["index.candidate.stored"] > 0.02
    assert gate.result == "passed"


@pytest.mark.parametrize("count", [50, 9000])
def test_thinning_a_sample_changes_neither_its_queries_nor_its_corpus(count):
    rows = np.arange(2.0 * count).reshape(count, 2)
    assert len(thinned(rows)) == min(count, 5400)
    np.testing.assert_equal(split(thinned(rows)), split(rows))
