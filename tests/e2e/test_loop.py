"""Holds, returns, `accept` and `ignore`, with the real daemon on a real broker."""

import json
import time
from contextlib import ExitStack

import numpy as np

import monitor
from monitor.cli.demo.orders import messages
from tests.services.tools import eventually
from tests.support.daemon import Project
from tests.support.factors import factor_rows
from tests.support.traffic import Traffic, fitted_project, kafka_source

HOUR_AGO = time.time() - 3600


def test_replicas_on_keyed_partitions_hold_promote_and_return(kafka, tmp_path):
    """Each replica's own rows are a biased sample, and one never finds the anchor healthy."""
    topic, traffic = kafka.topic(2), Traffic()
    refit = {"min_rows": 600, "promote_after": 5}
    project = fitted_project(tmp_path, source=kafka_source(kafka, topic), refit=refit)
    with ExitStack() as stack:
        watchers = [stack.enter_context(project.watcher()) for _ in range(2)]
        eventually(lambda: all(len(w.ready()["source"]["partitions"]) == 1 for w in watchers), 120)
        kafka.send(topic, traffic.messages(1000, drifted=True))
        job = watchers[0].until(lambda now: (now["store"]["job"] or {}).get("phase") == "holding")["store"]["job"]
        assert watchers[0].metric("driftmon_job_promote_timestamp_seconds") == job["promote_at"]
        store = watchers[0].until(lambda now: now["version"] == "v2")["store"]
        assert (store["unaccepted"], store["pinned_at"] - job["requested_at"] >= 5) == (True, True)

        values = traffic.values(800)
        errors = monitor.read_model(project.store / "models" / "v1.model").reconstruction_error(values)
        kafka.send(topic, messages(values), errors > np.median(errors), times=time.time() + np.arange(800) / 1000)
        for watcher in watchers:
            watcher.until(lambda now: now["version"] == "v1")
            assert watcher.metric("driftmon_pin_unaccepted") == 0
    assert sorted(path.name for path in (project.store / "models").iterdir()) == ["v1.model", "v2.model"]


def test_an_ignored_incident_stays_out_of_a_refit_an_accept_and_a_fit(kafka, tmp_path):
    topic, traffic = kafka.topic(3), Traffic()
    project = fitted_project(tmp_path, source=kafka_source(kafka, topic))
    rows = traffic.messages(1500) + traffic.messages(900, drifted=True) + traffic.messages(600)
    kafka.send(topic, rows, times=round(HOUR_AGO) + np.arange(3000))
    project.run("ignore", "--reason", "roadworks", "--since", round(HOUR_AGO) + 1500, "--until", round(HOUR_AGO) + 2400)
    assert project.json("accept", "--reason", "all of it", "--since", "2h")["version"] == "v1"
    assert project.json("refit", "--reason", "all of it", "--since", "2h", "--wait")["version"] == "v2"
    assert project.json("fit")["rows"] == 2100
    incident = traffic.values(300, drifted=True)
    models = [monitor.read_model(project.store / "models" / f"v{n}.model") for n in (1, 2, 3)]
    errors = [model.reconstruction_error(incident).mean() for model in models]
    assert min(errors) > 0.8 * errors[0]


def test_after_a_change_of_width_a_fit_takes_the_rows_since_the_change(kafka, tmp_path):
    def send(count, width):
        kafka.send(topic, [json.dumps({"embedding": row}).encode() for row in factor_rows(count, width).tolist()])

    topic = kafka.topic(1)
    project = Project(tmp_path, source=kafka_source(kafka, topic), window={"rows": 200, "seconds": 0})
    send(3000, 24)
    project.run("fit")
    send(1200, 32)
    fitted = project.json("fit", "--promote")
    assert (fitted["version"], fitted["pinned"], len(fitted["features"]), fitted["rows"]) == ("v2", True, 32, 1200)
