"""`driftmon check`, as a user runs it."""

import json
import shutil
import time

import numpy as np
import pytest

from monitor.cli.checks.everything import findings
from monitor.cli.demo.orders import NAMES
from monitor.config.load import ConfigFile
from tests.services.tools import free_port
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
        {"rows_per_second": 10, "detection_seconds": 30, "refit_seconds": 60, "retention_seconds": 3600}, rel=0.01
    )
    assert not kafka.committed(topic, topic)
    short = checked(project, refit={"min_rows": 50_000})["timing"]
    assert (short.status, "retention.ms" in short.detail) == ("error", True)


def test_a_wrong_topic_is_told_from_a_wrong_broker(project, kafka):
    topic = kafka.topic()
    found = statuses(checked(project, source=kafka_source(kafka, topic, dead_letter_topic=topic + "-dead")))
    assert found.items() >= {"topic": "ok", "dead letters": "error", "messages": "warning"}.items()
    found = statuses(checked(project, source=kafka_source(kafka, topic + "x")))
    assert found.items() >= {"broker": "ok", "topic": "error", "messages": "skipped"}.items()
    assert not {topic + "x", topic + "-dead"} & kafka.topics().keys()
    nowhere = kafka_source(kafka, topic, bootstrap_servers=f"127.0.0.1:{free_port()}", timeout="500ms")
    assert statuses(checked(project, source=nowhere))["broker"] == "error"
