"""`explain` on planted changes in public data, and as a command on a file and a topic."""

import json

import numpy as np
import pandas as pd
import pytest

import monitor
from monitor.config.detect import DetectConfig
from monitor.formats.tables.read import read_table_batches
from monitor.reports.explain.analysis import analyse
from monitor.reports.explain.sample import RowSample
from monitor.schema.batch import Batch
from monitor.schema.rows import Rows
from tests.support.daemon import Project
from tests.support.traffic import Traffic, kafka_source


def explained(model, batches, window=1000):
    sample = RowSample.gather(batches, 200_000, True, None, None)
    return analyse(model, sample, window, DetectConfig(), lambda positions: [{}] * len(positions)).explanation


@pytest.fixture(scope="module")
def queries(shared_data):
    """A model, healthy queries that it has not seen, and queries on a new topic."""
    old, new = (
        np.stack(pd.read_parquet(shared_data / "embeddings" / f"{name}.parquet")["embedding"])
        for name in ("banking", "travel_dining")
    )
    return monitor.fit(old[:7000]), old[7000:], new


def planted(queries, seed, share, rows):
    """4,000 queries, in which `rows` take the place of this share. Gives the groups, and which were planted."""
    model, healthy, _ = queries
    random = np.random.default_rng(seed)
    values, chosen = random.permutation(healthy)[:4000], random.random(4000) < share
    values[chosen] = rows[random.choice(len(rows), chosen.sum(), replace=len(rows) < chosen.sum())]
    return explained(model, [Batch.of(Rows(values))]).groups, chosen


@pytest.mark.parametrize("seed", range(5))
def test_a_small_new_topic_is_the_first_group_and_healthy_rows_have_none(queries, seed):
    groups, chosen = planted(queries, seed, 0.04, queries[2])
    assert np.mean([chosen[example.row] for example in groups[0].examples]) >= 0.9
    assert (groups[0].kind, groups[0].repeated) == ("new", False)
    assert sum(group.share for group in groups) == pytest.approx(chosen.mean(), abs=0.01)
    assert planted(queries, seed, 0, queries[2])[0] == ()


@pytest.mark.parametrize(("kind", "factor"), [("repeated", 1), ("zero", 0)])
def test_one_row_many_times_is_one_group(queries, kind, factor):
    (group,), chosen = planted(queries, 0, 0.03, factor * queries[1][:1])
    assert (group.kind, group.repeated) == (kind, True)
    assert group.share == pytest.approx(chosen.mean(), abs=0.005)


def test_vectors_of_another_length_are_not_taken_for_a_surge(queries):
    found = explained(queries[0], [Batch.of(Rows(queries[1][:3000] / 2))])
    assert (found.finding, [group.kind for group in found.groups if group.kind == "surged"]) == ("broken", [])


def test_a_known_topic_that_surges_is_a_group(queries):
    healthy = queries[1]
    topic = healthy[np.argsort(-(healthy @ healthy[0]))[:80]]
    jittered = np.repeat(topic, 10, axis=0) + np.random.default_rng(0).normal(0, 0.002, (800, 384)).astype(np.float32)
    (group, *_), chosen = planted(queries, 0, 0.1, jittered)
    assert group.kind == "surged"
    assert group.share - group.share_before == pytest.approx(0.1, abs=0.04)
    assert np.mean([chosen[example.row] for example in group.examples]) >= 0.7


@pytest.fixture(scope="module")
def flights(shared_data):
    """A model, its training rows and other rows, shuffled."""
    table = pd.read_parquet(shared_data / "tables" / "flights.parquet").sample(frac=1, random_state=0)
    table = table[["dep_delay", "arr_delay", "air_time", "distance", "sched_dep_time", "origin", "carrier"]]
    table = table.reset_index(drop=True).astype({"distance": float})
    return monitor.fit(table[:15_000]), table[:15_000], table[15_000:27_000].reset_index(drop=True)


def explained_table(flights, table, folder):
    table.to_parquet(folder / "rows.parquet")
    return explained(flights[0], read_table_batches(str(folder / "rows.parquet"), flights[0].features))


def test_healthy_rows_have_nothing_to_explain(flights, tmp_path):
    found = explained_table(flights, flights[2], tmp_path)
    assert (found.finding, found.began, found.features, found.segments) == ("healthy", None, (), ())
    assert found.differences == explained_table(flights, flights[2][:50], tmp_path).differences == ()


def test_outputs_of_a_fit_on_few_rows_are_not_compared():
    a, b, c, score = np.random.default_rng(0).normal(size=(4, 80))
    model = monitor.fit({"a": a, "b": a + b, "c": c, "score": score}, outputs=["score"])
    found = explained(model, [Batch.of(Rows(np.column_stack([a, a + b, c]), outputs={"score": score}))])
    assert (found.finding, found.differences) == ("healthy", ())


def test_growth_that_seasonal_limits_allow_is_still_told(shared_data, tmp_path):
    table, project = pd.read_parquet(shared_data / "tables" / "bike.parquet"), Project(tmp_path)
    for year, rows in table.groupby("yr"):
        rows.to_parquet(tmp_path / f"{year}.parquet", index=False)
    project.run("fit", "0.parquet")
    told = project.run("explain", "1.parquet", "--set", "detect.patience=9", "--html", "page.html").stdout
    before, after = table.groupby("yr")["cnt"].mean()
    sentence = f"cnt is {after / before - 1:.0%} higher on average"
    assert all(sentence in text for text in (told, (tmp_path / "page.html").read_text()))
    assert "windspeed" not in told


def test_each_feature_has_its_own_start_and_its_true_histograms(flights, tmp_path):
    _, training, table = (flights[0], flights[1], flights[2].copy())
    table.loc[3400:, "dep_delay"] += 40
    table.loc[7700:, "distance"] *= 1.8
    found = explained_table(flights, table, tmp_path)
    changes = {change.feature: change for change in found.features}
    assert changes.keys() == {"dep_delay", "distance"}
    assert [changes[name].began.row for name in ("dep_delay", "distance")] == pytest.approx([3400, 7700], abs=60)
    assert (found.began, found.ended, found.segments) == (changes["dep_delay"].began, None, ())
    for each in changes["distance"].histogram[1:-1]:
        low, high = map(float, each.label.replace(",", "").split(" to "))
        assert each.before == pytest.approx(training["distance"].between(low, high).mean(), abs=0.02)
    assert changes["distance"].after.mean == pytest.approx(table["distance"][7700:].mean(), rel=0.01)


@pytest.mark.parametrize("start", [0, 6000])
@pytest.mark.parametrize(("column", "values"), [("origin", ["LGA"]), ("carrier", ["AA", "US"])])
def test_the_segments_that_carry_a_change_are_named_and_no_others(flights, tmp_path, start, column, values):
    table = flights[2].copy()
    table.loc[table[column].isin(values) & (table.index >= start), "dep_delay"] += 90
    found = explained_table(flights, table, tmp_path)
    assert sorted((each.column, each.value) for each in found.segments) == [(column, value) for value in values]
    assert all("dep_delay" in each.features for each in found.segments)


@pytest.mark.parametrize("feature", ["dep_delay", "distance", "air_time"])
def test_a_change_in_every_row_has_no_segment(flights, tmp_path, feature):
    table = flights[2].copy()
    table[feature] += table[feature].std() / 2
    found = explained_table(flights, table, tmp_path)
    assert (found.features[0].feature, found.from_first_row, found.segments) == (feature, True, ())


@pytest.mark.parametrize("start", [0, 4000])
def test_a_join_that_broke_for_every_row_has_no_segment(flights, tmp_path, start):
    table = flights[2].copy()
    table.loc[start:, "air_time"] = np.random.default_rng(0).permutation(table["air_time"][start:])
    found = explained_table(flights, table, tmp_path)
    assert (found.features[0].feature, found.segments) == ("air_time", ())
    assert found.began.row == pytest.approx(start, abs=30)


def test_a_brief_change_and_repeated_rows_are_given_their_true_size(flights, tmp_path):
    table = flights[2].copy()
    table.loc[3000:3999, "dep_delay"] += 5
    found = explained_table(flights, table, tmp_path)
    assert (found.began, found.passing_windows) == (None, 1)
    found = explained_table(flights, flights[2].loc[np.repeat(np.arange(4000), 2)], tmp_path)
    assert found.faults[0].startswith("50% of rows")


def test_a_value_that_vanished_does_not_put_the_blame_on_the_others(flights, tmp_path):
    found = explained_table(flights, flights[2][flights[2]["carrier"] != "UA"], tmp_path)
    assert (found.features[0].feature, [each for each in found.segments if each.column == "carrier"]) == ("carrier", [])


def test_a_small_segment_that_the_model_judges_is_named_with_its_feature(flights, tmp_path):
    model, table = monitor.fit(flights[1], segments=["carrier"]), flights[2].copy()
    table.loc[table["carrier"] == "VX", "dep_delay"] += 60
    found = explained_table([model], table, tmp_path)
    assert [(each.value, each.features[0]) for each in found.segments] == [("VX", "dep_delay")]
    assert found.features[0].feature == "dep_delay"


def test_a_new_topic_from_one_tenant_names_it(queries):
    _, healthy, new = queries
    tenants, values = np.resize(np.array(list("abcde"), dtype=object), 6000), healthy[:6000].copy()
    model = monitor.fit({"embedding": values[:3000], "tenant": tenants[:3000]})
    values[3002::10] = new[:300]
    found = explained(model, [Batch.of(Rows(values[3000:], {"tenant": tenants[3000:]}))])
    assert [(each.column, each.value) for each in found.segments] == [("tenant", "c")]


def test_a_category_that_changed_for_a_while_is_shown_in_shares_with_its_end(flights, tmp_path):
    table = flights[2].copy()
    table.loc[(table["origin"] == "JFK") & (table.index >= 2000) & (table.index < 7000), "origin"] = "Idlewild"
    found = explained_table(flights, table, tmp_path)
    (change,) = found.features
    shares = {each.label: (round(each.before, 1), round(each.after, 1)) for each in change.histogram}
    assert (shares["JFK"], shares["Idlewild"]) == ((0.3, 0), (0, 0.3))
    assert [found.began.row, found.ended.row] == pytest.approx([2000, 7000], abs=30)


@pytest.mark.parametrize(("start", "stop"), [(2000, 12_000), (2000, 5000), (11_000, 11_200)])
def test_small_windows_find_old_incidents_and_brief_new_ones(flights, tmp_path, start, stop):
    model, _, table = flights[0], flights[1], flights[2].copy()
    table.loc[start : stop - 1, "dep_delay"] += 120
    table.to_parquet(tmp_path / "rows.parquet")
    found = explained(model, read_table_batches(str(tmp_path / "rows.parquet"), model.features), window=20)
    assert [found.began.row, found.began.row + found.rows] == pytest.approx([start, stop], abs=60)


def test_rows_that_are_all_invalid_are_explained(flights, tmp_path):
    found = explained_table(flights, flights[2].assign(distance="far"), tmp_path)
    assert found.finding == "broken"
    assert "distance" in found.faults[0]


def test_a_long_table_is_thinned_evenly():
    batches = (Batch.of(Rows(np.zeros((333, 2))), first=333 * i) for i in range(30))
    sample = RowSample.gather(batches, 1000, True, None, None)
    assert sample.origins[:, 1].tolist() == list(range(0, 9990, 16))


def test_the_command_shows_fields_of_a_topics_messages_and_nothing_else_keeps_them(queries, kafka, tmp_path):
    _, healthy, new = queries
    topic = kafka.topic(3)
    project = Project(tmp_path, source=kafka_source(kafka, topic, start="earliest"), window={"rows": 500, "seconds": 0})
    pd.DataFrame({"embedding": list(healthy[:3000])}).to_parquet(tmp_path / "train.parquet")
    project.run("fit", "train.parquet")
    rows = [{"embedding": row.tolist(), "meta": {"query": "usual"}} for row in healthy[3000:6000]]
    for i in range(1000, 3000, 5):
        rows[i] = {"embedding": new[0].tolist(), "meta": {"query": "private\x1b[2J<b>"}}
    kafka.send(topic, [json.dumps(row).encode() for row in rows], times=1.7e9 + np.arange(3000))

    found = project.json("explain", "--show", "meta.query", "--html", "explain.html")
    example = found["groups"][0]["examples"][0]
    assert example["fields"] == {"meta.query": "private\x1b[2J<b>"}
    assert rows[3 * example["offset"] + example["partition"]]["meta"]["query"] != "usual"
    assert found["began"]["time"] == pytest.approx(1.7e9 + 1000, abs=50)
    assert "[2J&lt;b&gt;" in (tmp_path / "explain.html").read_text()
    text = project.run("explain", "--show", "meta.query", "--since", "1700002000").stdout
    assert ("private" in text, "\x1b" in text, "1,000 rows that were read" in text) == (True, False, True)
    assert "No change is outside" in project.run("explain", "--until", "1700001000").stdout
    assert "querry" in project.run("explain", "--show", "querry", status=2).stderr

    with project.watcher() as watcher:
        assert watcher.until(lambda status: status["counts"]["windows"] == 6)["state"] == "broken"
        served = "".join(map(watcher.get, ("/", "/status", "/metrics"))) + watcher.log
    assert "private" not in served
    assert "embedding[" not in served
    assert not [path for path in project.store.rglob("*.*") if b"private" in path.read_bytes()]


def test_the_command_on_a_file(tmp_path):
    project, traffic = Project(tmp_path), Traffic()
    pd.DataFrame(traffic.columns(5000)).to_csv(tmp_path / "train.csv", index=False)
    table = pd.concat([pd.DataFrame(traffic.columns(3000, drifted)) for drifted in (False, True)], ignore_index=True)
    table.loc[3000::4] = table.loc[0].to_numpy()
    table.assign(order=[f"o-{i}" for i in table.index]).to_csv(tmp_path / "rows.csv", index=False)
    project.run("fit", "train.csv")
    (group, *_) = project.json("explain", "rows.csv", "--show", "order")["groups"]
    assert all(example["fields"] == {"order": f"o-{example['row']}"} for example in group["examples"])
    assert "--time COLUMN" in project.run("explain", "rows.csv", "--since", "1h", status=2).stderr
    assert "source" in project.run("explain", status=2).stderr
