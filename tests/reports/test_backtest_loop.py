"""`backtest --loop`, and through it the daemon's own loop on real rows with real incidents."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from monitor.reports.loop_history import History
from monitor.schema.batch import Batch
from monitor.schema.rows import Problem, Rows
from tests.support.daemon import Project
from tests.support.factors import named
from tests.support.stores import drifted, healthy

START = 1_700_000_000


def fitted(folder, table, *options, rows=200, **refit):
    project = Project(folder, window={"rows": rows, "seconds": 0}, refit={"min_rows": 1000} | refit)
    pq.write_table(table, folder / "train.parquet")
    project.run("fit", "train.parquet", *options)
    return project


def timed(tables, rate=1):
    table = pa.concat_tables(tables)
    return table.append_column("at", pa.array(START + np.arange(len(table)) / rate))


def play(project, *tables, rate=1, options=()):
    pq.write_table(timed(tables, rate), project.folder / "history.parquet")
    return project.json_lines("backtest", "history.parquet", "--time", "at", "--loop", *options)


def when(windows, action):
    return [window["ended"] - START for window in windows if action in window["actions"]]


def factors(*parts):
    return [pa.table(named(part)) for part in parts]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return fitted(tmp_path_factory.mktemp("loop"), *factors(healthy(4000, seed=0)), "--components", 3)


def test_it_plays_waits_cooldowns_promotions_and_returns_and_changes_nothing(project):
    before = {path: path.read_bytes() for path in project.store.rglob("*") if path.is_file()}
    windows = play(project, *factors(healthy(1000), drifted(3000), healthy(1000, seed=2), drifted(7000, seed=3)))
    assert when(windows, "alert") == [1599, 4599, 5599]
    assert when(windows, "request a refit") == [1599, 3399 + 3600]
    assert (when(windows, "refit"), when(windows, "reuse")) == ([1999], [6999])
    assert when(windows, "promote") == [1599 + 1800, 6999 + 1800]
    assert when(windows, "return") == [4599]
    assert [window["start"] for window in windows] == list(range(0, 12_000, 200))
    assert (windows[-1]["version"], windows[-1]["state"]) == ("v2", "healthy")
    table = project.run("backtest", "history.parquet", "--time", "at", "--loop", "--html", "report.html")
    assert "2023-11-14 22:16:39Z" in table.stdout
    assert "promoted: v2 is pinned in place of v1" in table.stdout
    assert "new versions: 1, promotions: 2, returns to the anchor: 1" in table.stderr
    assert {path: path.read_bytes() for path in project.store.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize("loop", [[], ["--loop"]])
def test_parts_that_are_out_of_order_give_the_same_answer(project, tmp_path, loop):
    table = timed(factors(healthy(1000), drifted(3000), healthy(1000, seed=2)))
    pq.write_table(table, tmp_path / "whole.parquet")
    (tmp_path / "parts").mkdir()
    for name, start in enumerate([3000, 0, 4000, 2000, 1000]):
        pq.write_table(table[start : start + 1000], tmp_path / "parts" / f"{name}.parquet")
    whole, parts = (
        project.json_lines("backtest", tmp_path / n, "--time=at", *loop) for n in ("whole.parquet", "parts")
    )
    assert json.dumps(parts) == json.dumps(whole)


def test_without_times_a_window_lasts_a_minute_and_the_schedule_runs(project):
    pq.write_table(*factors(drifted(8000)), project.folder / "untimed.parquet")
    options = "--set", "refit.triggers=[]", "--set", "refit.schedule=8 * * * *"
    windows = project.json_lines("backtest", "untimed.parquet", "--loop", *options)
    assert [[i + 1 for i, w in enumerate(windows) if act in w["actions"]] for act in ("hold", "promote")] == [[8], [38]]


def test_with_one_model_throughout_refits_still_keep_to_the_cooldown(project):
    pq.write_table(timed(factors(drifted(1200), healthy(800)) * 5), project.folder / "flapping.parquet")
    windows = project.json_lines("backtest", "flapping.parquet", "--time", "at")
    assert (len(when(windows, "alert")), when(windows, "refit")) == (5, [999, 4999, 8999])


def test_a_candidate_with_much_looser_limits_is_proposed_until_its_change_ends(project):
    swell = np.exp(0.6 * np.sin(np.arange(3000) / 60))[:, None]
    unsteady = drifted(3000) + swell * np.random.default_rng(0).normal(0, 0.3, (3000, 10))
    windows = play(project, *factors(unsteady, healthy(1000)), options=["--set", "refit.min_rows=2400"])
    [proposal] = [event for window in windows for event in window["events"] if event["event"] == "proposed"]
    assert [gate["name"] for gate in proposal["gates"] if gate["result"] == "failed"] == ["sensitivity"]
    assert ({window["version"] for window in windows}, when(windows, "discard")) == ({"v1"}, [3599])


@pytest.mark.parametrize("loop", [[], ["--loop"]])
def test_a_shift_in_one_segment_alerts_and_requests_no_refit(tmp_path, loop):
    def tenants(values, shift=0):
        own = np.arange(len(values)) % 20
        values[own == 7, 3] += shift
        return pa.table(named(values) | {"tenant": [f"t{number}" for number in own]})

    training, options = tenants(healthy(10_000, seed=0)), ("--segment", "tenant", "--components", 3)
    project = fitted(tmp_path, training, *options, rows=1000, triggers=["shifted"])
    pq.write_table(tenants(healthy(5000), shift=0.8), tmp_path / "history.parquet")
    windows = project.json_lines("backtest", "history.parquet", *loop)
    assert [action for window in windows for action in window["actions"]] == ["alert"]
    [segment] = windows[-1]["segments"]
    assert (windows[-1]["state"], segment["column"], segment["value"], segment["rows"]) == (
        "shifted",
        "tenant",
        "t7",
        50,
    )


@pytest.fixture(scope="module")
def flights(shared_data):
    table = pq.read_table(shared_data / "tables" / "flights.parquet")
    table = table.take(np.random.default_rng(0).permutation(len(table)))
    return with_column(table, "distance", table["distance"].to_numpy().astype(float))


@pytest.fixture(scope="module")
def airline(flights, tmp_path_factory):
    """No wait stands between an incident and a refit that learns it."""
    return fitted(tmp_path_factory.mktemp("flights"), flights[:20_000], rows=1000, min_rows=5000, promote_after=0)


def with_column(table, name, values):
    return table.set_column(table.schema.get_field_index(name), name, pa.array(values, from_pandas=True))


def column(table, name):
    return table[name].to_numpy().astype(float)


def assert_broken_and_never_learnt(windows, faulty):
    assert {window["finding"] for window in windows[:faulty]} == {"broken"}
    assert (windows[faulty - 1]["state"], windows[faulty + 3]["state"]) == ("broken", "healthy")
    assert ({window["version"] for window in windows}, when(windows, "refit")) == ({"v1"}, [])


def test_swapped_columns_are_broken_and_then_healthy_on_the_same_version(airline, flights):
    rows = flights[20_000:32_000]
    swapped = with_column(with_column(rows, "distance", column(rows, "air_time")), "air_time", column(rows, "distance"))
    assert_broken_and_never_learnt(play(airline, swapped, flights[32_000:44_000]), 12)


def test_an_incident_is_flagged_under_an_automatic_version_as_under_the_anchor(airline, flights):
    random = np.random.default_rng(0)
    slow = with_column(flights, "arr_delay", column(flights, "arr_delay") + 90)
    rows = slow[32_000:42_000]
    zeroed = with_column(rows, "distance", column(rows, "distance") * (random.random(len(rows)) > 0.3))
    windows = play(airline, slow[20_000:32_000], zeroed)
    assert (windows[11]["version"], windows[11]["state"]) == ("v2", "healthy")
    assert [window["finding"] != "healthy" for window in windows[12:]] == [True] * 10


@pytest.mark.parametrize("fault", ["zeros", "scale"])
def test_a_fault_that_grows_by_steps_is_broken_as_under_the_anchor_and_never_learnt(airline, flights, fault):
    def step(number, size):
        rows = flights[20_000 + 10_000 * number :][:10_000]
        if fault == "scale":
            return with_column(rows, "distance", column(rows, "distance") * size)
        kept = np.random.default_rng(number).random(len(rows)) > size
        rows = with_column(rows, "distance", column(rows, "distance") * kept)
        return with_column(rows, "arr_delay", column(rows, "arr_delay") + 90)

    sizes = [0.05, 0.1, 0.2] if fault == "zeros" else [1.6, 2.6, 4.2, 7]
    windows = play(airline, *(step(*each) for each in enumerate(sizes)), rate=2)
    assert when(windows[:-10], "promote")
    assert not when(windows[-10:], "refit")
    assert [window["state"] for window in windows[-4:]] == ["broken"] * 4


@pytest.fixture(scope="module")
def queries(shared_data):
    names = "banking", "travel_dining"
    tables = (pq.read_table(shared_data / "embeddings" / f"{name}.parquet") for name in names)
    return [np.stack(table["embedding"].to_numpy()).astype(np.float32) for table in tables]


def embedded(*parts):
    return [pa.table({"embedding": pa.FixedSizeListArray.from_arrays(part.ravel(), part.shape[1])}) for part in parts]


@pytest.fixture(scope="module")
def search(queries, tmp_path_factory):
    return fitted(tmp_path_factory.mktemp("search"), *embedded(queries[0][:6000]), rows=250, min_rows=2000)


def mixed(rows, share, others):
    return np.where(np.random.default_rng(0).random((len(rows), 1)) < share, others, rows)


@pytest.mark.parametrize("fault", ["norm", "spam"])
def test_a_fault_in_vectors_is_never_learnt_and_a_new_topic_is_seen_after_it(search, queries, fault):
    banking, travel = queries
    rows = banking[6000:9000]
    faulty = mixed(rows, 0.3, rows * 5.5 if fault == "norm" else travel[0])
    parts = embedded(faulty, banking[9000:12_000], mixed(banking[12_000:13_000], 0.4, travel[:1000]))
    windows = play(search, *parts, options=["--set", "refit.promote_after=0"])
    assert_broken_and_never_learnt(windows, 12)
    assert windows[-1]["state"] == "drifted"


def test_another_encoder_at_50_rows_a_second_alerts_for_half_an_hour_before_the_pin_moves(search, queries):
    """Rows come at that rate until the candidate is ready, and then slowly, since there are too few for 30 minutes."""
    other = queries[0][6000:13_000] @ np.linalg.qr(np.random.default_rng(0).normal(size=(384, 384)))[0]
    [table] = embedded(other.astype(np.float32))
    seconds = np.cumsum(np.where(np.arange(len(table)) < 3000, 1 / 50, 1 / 2))
    pq.write_table(table.append_column("at", pa.array(START + seconds)), search.folder / "encoder.parquet")
    windows = search.json_lines("backtest", "encoder.parquet", "--time", "at", "--loop")
    [alert], [ready], [pinned] = (when(windows, action) for action in ("alert", "hold", "promote"))
    assert ready - alert < 30
    assert pinned - alert >= 1800
    assert {window["state"] for window in windows if alert <= window["ended"] - START <= pinned} == {"drifted"}


def test_a_history_gives_each_invalid_row_back_in_its_place(tmp_path):
    rows = Rows(healthy(12_000), problems={i: Problem("not_a_number", f"c{i}") for i in range(0, 12_000, 7)})
    history = History([Batch.of(rows[:100]), Batch.of(rows[100:])], tmp_path / "spool")
    played = Rows.concat([batch.rows for batch in history.batches(50)])
    assert (played.problems, played.values.tolist()) == (rows[50:].problems, rows[50:].values.tolist())
