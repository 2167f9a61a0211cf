"""`driftmon check`, as a user runs it."""

import json
import shutil
import time
from contextlib import ExitStack, closing

import numpy as np
import pytest
from confluent_kafka import Consumer, KafkaException

from monitor.cli.checks.everything import findings
from monitor.cli.demo.orders import NAMES
from monitor.config.load import ConfigFile
from tests.services.tools import eventually, free_port
from tests.support.daemon import Project
from tests.support.streams import CLIENTS
from tests.support.traffic import Traffic, fitted_project, kafka_source


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    return fitted_project(tmp_path_factory.mktemp("fitted"))


@pytest.fixture
def project(fitted, tmp_path):
    shutil.copytree(fitted.store, tmp_path / "state")
    return Project(tmp_path, **fitted.config)


def checked(project, **sections):
    project.configure(**project.config | sections)
    return {finding.name: finding for finding in findings(ConfigFile(project.folder / "config.yaml"))}


def statuses(found):
    return {name: finding.status for name, finding in found.items()}


def files(project):
    return {path: path.is_file() and path.read_bytes() for path in project.folder.rglob("*")}


def test_a_sound_setup_passes_and_nothing_changes(project):
    project.append(Traffic().messages(300))
    before = files(project)
    report = project.json("check")
    assert report["ok"]
    names = ["config", "store", "model", "source", "messages", "verdict"]
    assert [(each["name"], each["status"]) for each in report["checks"]] == [(name, "ok") for name in names]
    assert files(project) == before


def test_the_exit_status_tells_a_bad_config_from_a_failed_check(tmp_path):
    project = Project(tmp_path, source={"file": "rows.jsonl"})
    project.append(Traffic().messages(10))
    said = project.run("check", status=1).stdout
    assert "driftmon fit" in said
    assert f"the newest 10 have the columns {NAMES[0]}" in said
    assert not project.store.exists()
    (only,) = project.json("check", "--set", "window.row=5", status=2)["checks"]
    assert (only["name"], only["status"], "Did you mean `rows`" in only["detail"]) == ("config", "error", True)


def test_messages_that_do_not_fit_the_model_are_explained(project):
    assert "does not exist yet" in checked(project)["source"].detail
    project.append([*Traffic().messages(199), b"a secret payload"])
    few = checked(project)["messages"]
    assert (few.status, "1 malformed (the first at partition 0, offset 199)" in few.detail) == ("warning", True)
    assert "secret" not in few.detail
    project.append(Traffic().messages(200, drifted=True))
    assert statuses(checked(project)).items() >= {"messages": "ok", "verdict": "warning"}.items()
    project.append(json.dumps(json.loads(row) | {NAMES[2]: None}).encode() for row in Traffic().messages(200))
    absent = checked(project)["messages"]
    assert (absent.status, f"none has {NAMES[2]}." in absent.detail) == ("error", True)
    project.append([b"\x00avro"] * 200)
    assert "`source.format`" in checked(project)["messages"].detail


def test_a_damaged_model_and_a_missing_target_are_both_reported(project):
    (project.store / "models" / "v1.model").write_bytes(b"damaged")
    found = checked(project, reproject=[{"name": "corpus", "kind": "parquet", "input": "absent", "output": "out"}])
    assert statuses(found).items() >= {"store": "ok", "model": "error", "target": "error"}.items()
    assert found["target"].detail.startswith("corpus: ")
    assert statuses(checked(project, store="config.yaml/state"))["store"] == "error"


@pytest.mark.parametrize("client", CLIENTS)
def test_times_are_estimated_from_the_rate_and_held_against_retention(project, kafka, client):
    topic = kafka.topic(3, retention_ms=3_600_000)
    kafka.send(topic, Traffic().messages(1000), times=time.time() - 100 + np.arange(1000) / 10)
    source = kafka_source(kafka, topic, client=client, dead_letter_topic=kafka.topic())
    found = checked(project, source=source)
    assert set(statuses(found).values()) == {"ok"}
    assert found["timing"].figures == pytest.approx(
        {"rows_per_second": 10, "replicas": 1, "retention_seconds": 3600}
        | {"detection_seconds": 30, "alert_seconds": 150, "refit_seconds": 60},
        rel=0.01,
    )
    assert not kafka.committed(topic, topic)
    short = checked(project, refit={"min_rows": 50_000})["timing"]
    assert (short.status, "retention.ms" in short.detail) == ("error", True)


@pytest.mark.parametrize("client", CLIENTS)
def test_a_slow_topic_is_timed_for_its_replicas_with_the_settings_that_would_help(project, kafka, client):
    topic = kafka.topic(3)
    kafka.send(topic, Traffic().messages(500), times=time.time() - 5000 + np.arange(500) * 10)
    project.configure(source=kafka_source(kafka, topic, client=client), refit={"mode": "manual"})
    with ExitStack() as stack:
        for _ in range(2):
            member = stack.enter_context(closing(Consumer({"bootstrap.servers": kafka.address, "group.id": topic})))
            member.subscribe([topic])
        eventually(
            lambda: len(kafka.admin.describe_consumer_groups([topic])[topic].result().members) == 2,
            ignoring=(KafkaException,),
        )
        timing = checked(project)["timing"]
    assert (timing.status, timing.figures["alert_seconds"]) == ("warning", pytest.approx(3 * 20_000 + 120))
    assert all(way in timing.detail for way in ("one replica (8", "`window.rows: 200` (3", "`detect.patience: 1` (5"))
    (timing,) = [each for each in findings(ConfigFile(project.folder / "config.yaml"), 5) if each.name == "timing"]
    assert timing.figures["replicas"] == 3


def test_two_monitors_of_one_topic_get_two_groups_by_default(project, kafka, tmp_path):
    topic = kafka.topic(2)
    source = {"kafka": {"bootstrap_servers": kafka.address, "topic": topic}}
    projects = project, fitted_project(tmp_path / "other")
    groups = [checked(each, source=source)["group"].detail.split()[0] for each in projects]
    with projects[0].watcher() as first, projects[1].watcher() as second:
        first.ready(), second.ready()
        kafka.send(topic, Traffic().messages(200))
        for watcher in (first, second):
            watcher.until(lambda status: status["counts"]["scored"] == 200)
    assert groups[0] != groups[1] and all(kafka.committed(group, topic) for group in groups)


def test_a_wrong_topic_is_told_from_a_wrong_broker(project, kafka):
    topic = kafka.topic()
    found = statuses(checked(project, source=kafka_source(kafka, topic, dead_letter_topic=topic + "-dead")))
    assert found.items() >= {"topic": "ok", "dead letters": "error", "messages": "warning"}.items()
    found = statuses(checked(project, source=kafka_source(kafka, topic + "x")))
    assert found.items() >= {"broker": "ok", "topic": "error", "messages": "skipped"}.items()
    assert not {topic + "x", topic + "-dead"} & kafka.topics().keys()
    nowhere = kafka_source(kafka, topic, bootstrap_servers=f"127.0.0.1:{free_port()}", timeout="500ms")
    assert statuses(checked(project, source=nowhere))["broker"] == "error"
