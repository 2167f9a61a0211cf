"""The whole loop, with the real daemon on a real broker."""

import json
import time
from contextlib import ExitStack

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import monitor
from monitor.cli.demo.orders import messages
from tests.services.tools import eventually
from tests.support.daemon import Project
from tests.support.traffic import Traffic, fitted_project, kafka_source


def vectors(table, column):
    return np.stack(table[column].to_numpy()).astype(np.float32)


def events(project):
    return [entry["event"] for entry in project.json_lines("history")]


def test_a_new_topic_of_embeddings_is_refitted_once_and_the_corpus_reprojected(kafka, shared_data, tmp_path):
    banking, travel = (pq.read_table(shared_data / "embeddings" / f"{n}.parquet") for n in ("banking", "travel_dining"))
    topic = kafka.topic(3)
    project = Project(
        tmp_path,
        source=kafka_source(kafka, topic),
        window={"rows": 250, "seconds": 0},
        refit={"min_rows": 2000, "promote_after": 0},
        reproject=[{"name": "corpus", "kind": "parquet", "input": str(shared_data / "embeddings"), "output": "out"}],
    )
    pq.write_table(banking[:6000], tmp_path / "train.parquet")
    assert project.json("fit", "train.parquet", "--components", 128)["k"] == 128

    def send(table):
        kafka.send(topic, [json.dumps(row).encode() for row in table.to_pylist()])

    with project.watcher() as watcher:
        watcher.ready()
        send(banking[6000:9000])
        status = watcher.until(lambda now: now["counts"]["windows"] == 12)
        assert {point["state"] for point in status["recent"]} == {"healthy"}
        assert project.json("status")["job"] is None

        send(travel[:3000])
        status = watcher.until(lambda now: now["version"] == "v2" and now["counts"]["scored"] == 6000)
        assert "drifted" in {point["state"] for point in status["recent"]}
        model = monitor.load(project.store)
        assert project.json("status")["projections"] == model.projections
        stored = pa.concat_tables(map(pq.read_table, model.projections["corpus"])).sort_by("id")
        raw = pa.concat_tables([banking, travel]).sort_by("id")
        assert (model.version, len(stored), stored["id"].to_pylist()) == ("v2", 17_583, raw["id"].to_pylist())
        np.testing.assert_allclose(vectors(stored, "projection"), model.transform(vectors(raw, "embedding")), atol=1e-5)

        send(travel[3000:])
        status = watcher.until(lambda now: now["counts"]["windows"] == 30 and now["anchor_reading"])
        assert {(point["version"], point["state"]) for point in status["recent"][-6:]} == {("v2", "healthy")}
        assert watcher.metric("driftmon_anchor_error") > watcher.metric("driftmon_anchor_limit")
        assert watcher.stop() == 0
    assert sum(kafka.committed(topic, topic).values()) == 7500
    assert sorted(path.name for path in (project.store / "models").iterdir()) == ["v1.model", "v2.model"]


@pytest.mark.parametrize("client", ["kafka-python", "confluent"])
def test_a_restart_goes_on_from_the_last_judged_window(kafka, tmp_path, client):
    topic, traffic = kafka.topic(3), Traffic()
    project = fitted_project(tmp_path, source=kafka_source(kafka, topic, client=client), refit={"mode": "manual"})
    with project.watcher() as watcher:
        watcher.ready()
        kafka.send(topic, traffic.messages(250, drifted=True))
        assert watcher.until(lambda now: now["counts"]["scored"] == 250)["state"] == "healthy"
        assert watcher.stop() == 0
    assert sum(kafka.committed(topic, topic).values()) == 200
    kafka.send(topic, traffic.messages(50, drifted=True))
    with project.watcher() as watcher:
        status = watcher.until(lambda now: now["counts"]["windows"])
    assert (status["state"], status["counts"]["scored"]) == ("drifted", 100)
    assert set(status["top_features"][:2]) == {"travel_minutes", "delivery_fee"}


def test_a_refit_is_forced_with_and_without_a_daemon_and_a_model_is_fitted_from_the_topic(kafka, tmp_path):
    topic = kafka.topic(2)
    project = Project(tmp_path, source=kafka_source(kafka, topic), refit={"min_rows": 600})
    assert "holds no rows" in project.run("fit", status=2).stderr
    kafka.send(topic, Traffic().messages(3000))
    fitted = project.json("fit")
    assert (fitted["version"], len(fitted["features"]), fitted["rows"]) == ("v1", 12, 3000)
    result = project.json("refit", "--reason", "no daemon", "--wait")
    assert (result["outcome"], result["version"]) == ("promoted", "v2")
    with project.watcher() as watcher:
        watcher.until(lambda now: now["version"] == "v2")
        assert project.json("refit", "--reason", "a daemon", "--wait")["version"] == "v3"
        watcher.until(lambda now: now["version"] == "v3")


def test_five_replicas_that_see_one_drift_cause_one_job(kafka, tmp_path):
    topic, traffic = kafka.topic(5), Traffic()
    project = fitted_project(
        tmp_path, source=kafka_source(kafka, topic), refit={"min_rows": 1500, "cooldown": 0, "promote_after": 0}
    )
    with ExitStack() as stack:
        watchers = [stack.enter_context(project.watcher()) for _ in range(5)]
        eventually(lambda: all(len(w.ready()["source"]["partitions"]) == 1 for w in watchers), 120)
        kafka.send(topic, traffic.messages(2500, drifted=True))
        for watcher in watchers:
            watcher.until(lambda now: now["version"] == "v2")
        kafka.send(topic, traffic.messages(1500, drifted=True))
        for watcher in watchers:
            assert watcher.until(lambda now: now["counts"]["scored"] >= 800)["state"] == "healthy"
    assert events(project).count("requested") == 2  # the fit and the refit


def keyed(count):
    """Orders whose partition follows their error, so that one alone looks drifted, and all together do not."""
    values = Traffic(5).values(count)
    errors = monitor.fit(Traffic(99).columns(6000)).reconstruction_error(values)
    return messages(values), np.searchsorted(np.quantile(errors, [1 / 3, 2 / 3]), errors)


def test_a_backlog_on_keyed_partitions_is_healthy(kafka, tmp_path):
    topic, (values, partitions) = kafka.topic(3), keyed(30_000)
    kafka.send(topic, values, partitions, times=time.time() - 3600 + np.arange(len(values)) / 10)
    project = fitted_project(tmp_path, source=kafka_source(kafka, topic, start="earliest"), window={"rows": 100})
    with project.watcher() as watcher:
        status = watcher.until(lambda now: now["counts"]["scored"] == len(values))
    assert len(status["recent"]) == 49
    assert {point["state"] for point in status["recent"]} == {"healthy"}


def test_replicas_on_keyed_partitions_cause_no_refit(kafka, tmp_path):
    topic, (values, partitions) = kafka.topic(3), keyed(6000)
    project = fitted_project(tmp_path, source=kafka_source(kafka, topic))
    with ExitStack() as stack:
        watchers = [stack.enter_context(project.watcher()) for _ in range(3)]
        eventually(lambda: all(len(w.ready()["source"]["partitions"]) == 1 for w in watchers), 120)
        kafka.send(topic, values, partitions, times=time.time() - 60 + np.arange(len(values)) / 100)
        status = watchers[0].until(lambda now: (now["store"]["last_job"] or {}).get("kind") == "refit")
        assert "drifted" in [watcher.status()["state"] for watcher in watchers]
    assert (status["store"]["last_job"]["outcome"], status["store"]["version"]) == ("dismissed", "v1")
