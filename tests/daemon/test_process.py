"""`driftmon run` as a process, on a file source."""

import json
import math
import os
import signal
import socket
import urllib.error
import urllib.request
from contextlib import ExitStack

import psutil
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from monitor.daemon.http import MAX_CONNECTIONS
from monitor.daemon.metrics import METRICS
from tests.services.tools import eventually
from tests.support.daemon import Project
from tests.support.traffic import Traffic, fitted_project, write_csv


def test_it_waits_for_a_model_then_serves_its_verdicts(tmp_path):
    project, traffic = Project(tmp_path, source={"file": "rows.jsonl"}, window={"rows": 100}), Traffic()
    with project.watcher() as watcher:
        eventually(lambda: "driftmon fit" in watcher.log)
        assert watcher.get("/healthz") == "ok\n"
        assert watcher.metric("driftmon_state", state="warming") == 1
        assert watcher.metric("driftmon_window_value", signal="error") is None
        assert "No model yet" in watcher.get("/")

        write_csv(tmp_path / "train.csv", traffic.values(3000))
        project.run("fit", "train.csv")
        project.append([*traffic.messages(299), b"{"])
        watcher.until(lambda status: status["counts"]["windows"] == 3)
        assert watcher.metric("driftmon_model_info", version="v1") == 1
        assert watcher.metric("driftmon_state", state="healthy") == 1
        assert watcher.metric("driftmon_rows_total", outcome="scored") == 299
        assert watcher.metric("driftmon_invalid_rows_total", reason="malformed") == 1
        assert watcher.metric("driftmon_reconstruction_error_count") == 299
        errors = [line["error"] for line in project.json_lines("score", "rows.jsonl") if line["error"] is not None]
        assert watcher.metric("driftmon_reconstruction_error_sum") == pytest.approx(sum(errors))
        assert watcher.metric("driftmon_reconstruction_error_bucket", le="0.5") == sum(e <= 0.5 for e in errors)
        for family in text_string_to_metric_families(watcher.get("/metrics")):
            assert {family.name, f"{family.name}_total"} & METRICS.keys() or family.name.startswith("process_")
            assert all(math.isfinite(sample.value) for sample in family.samples)

        for request, status in [("/nothing", None), 404], [("/status", b"{}"), 501]:
            with pytest.raises(urllib.error.HTTPError, match=str(status)):
                urllib.request.urlopen(watcher.url + request[0], request[1])
        heavy = [
            m.path
            for m in psutil.Process(watcher.process.pid).memory_maps()
            if "pyarrow" in m.path or "/scipy/" in m.path
        ]
        assert not heavy
        assert watcher.stop() == 0
    assert all(json.loads(line)["message"] for line in watcher.log.splitlines())


def test_slow_clients_do_not_lock_out_a_probe_and_a_taken_port_is_named(tmp_path):
    project = Project(tmp_path, source={"file": "rows.jsonl"})
    with project.watcher() as watcher, ExitStack() as stack:
        watcher.until(bool)
        for _ in range(3 * MAX_CONNECTIONS):
            stack.enter_context(socket.create_connection(("127.0.0.1", watcher.port))).sendall(b"GET /met")
        assert watcher.get("/healthz") == "ok\n"
        eventually(lambda: psutil.Process(watcher.process.pid).num_threads() < MAX_CONNECTIONS + 15, 8)
        second = project.run("run", "--set", f"http.listen=127.0.0.1:{watcher.port}", status=1)
        assert f"cannot listen on 127.0.0.1:{watcher.port}" in second.stderr


def test_the_config_reloads_as_a_configmap_changes_and_on_sighup(tmp_path):
    project = fitted_project(tmp_path)
    (tmp_path / "rows").write_text("40")

    def mount(name, **changes):
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.yaml").write_text(yaml.safe_dump(project.config | changes))
        (tmp_path / "..new").symlink_to(name)
        (tmp_path / "..new").replace(tmp_path / "..data")

    def window_rows():
        windows = watcher.status()["counts"]["windows"]
        project.append(Traffic().messages(200))
        return watcher.until(lambda now: now["counts"]["windows"] > windows and now["window"])["window"]["rows"]

    mount("..1")
    (tmp_path / "config.yaml").unlink()
    (tmp_path / "config.yaml").symlink_to("..data/config.yaml")
    with project.watcher() as watcher:
        watcher.ready()
        mount("..2", window={"rows": -1})
        assert "`window.rows` is -1" in watcher.until(lambda now: now["config_error"])["config_error"]
        assert watcher.metric("driftmon_config_reload_success") == 0
        assert window_rows() == 100

        mount("..3", window={"rows": "${file:rows}"})
        eventually(lambda: window_rows() == 40)
        assert watcher.metric("driftmon_config_reload_success") == 1

        (tmp_path / "rows").write_text("50")
        os.kill(watcher.process.pid, signal.SIGHUP)
        eventually(lambda: window_rows() == 50)

        mount("..4", store="elsewhere")
        assert "needs a restart" in watcher.until(lambda now: now["config_error"])["config_error"]


def test_a_damaged_or_held_version_leaves_the_running_model_in_place(tmp_path):
    project = fitted_project(tmp_path)
    with project.watcher() as following, project.watcher("--set", "hold_version=v1") as held:
        following.ready(), held.ready()
        following.process.send_signal(signal.SIGSTOP)
        project.run("fit", "train.csv", "--components", "3", "--promote")
        artefact = project.store / "models" / "v2.model"
        whole = artefact.read_bytes()
        artefact.write_bytes(whole[:500] + bytes([whole[500] ^ 1]) + whole[501:])
        following.process.send_signal(signal.SIGCONT)

        status = following.until(lambda now: now["model_error"])
        assert (status["version"], "v2.model" in status["model_error"]) == ("v1", True)
        assert following.metric("driftmon_model_reload_success") == 0
        artefact.write_bytes(whole)
        assert following.until(lambda now: now["version"] == "v2")["model_error"] is None
        assert held.until(lambda now: now["store"]["version"] == "v2")["version"] == "v1"


def test_a_job_that_waits_for_rows_takes_up_a_reloaded_config(tmp_path):
    project = fitted_project(tmp_path, refit={"min_rows": 5000})
    project.append(Traffic().messages(1000, drifted=True))
    with project.watcher() as watcher:
        eventually(psutil.Process(watcher.process.pid).children)
        project.configure(**project.config | {"refit": {"min_rows": 1000, "mode": "approve"}})
        assert watcher.until(lambda now: now["store"]["candidate"])["store"]["version"] == "v1"
