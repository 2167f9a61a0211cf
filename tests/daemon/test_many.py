"""`driftmon run --config FOLDER` and `worker --config FOLDER`, as processes."""

import html
import json
import os
import re
import shlex
import shutil
import sys
import urllib.error
from contextlib import closing

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from monitor.config.folder import MAX_MONITORS, listeners
from monitor.config.load import ConfigFile
from monitor.daemon.job_process import JobSlots
from monitor.daemon.supervisor import RESTART_SECONDS, Supervisor
from monitor.errors import InputError
from tests.services.prometheus import promtool
from tests.services.tools import eventually, free_port
from tests.support.daemon import Project
from tests.support.traffic import Traffic, fitted_project, kafka_source

# A target that takes as long as the file `hold` is there.
HELD = "import os, time\nopen('started', 'w')\nwhile os.path.exists('hold'): time.sleep(0.1)"


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    return fitted_project(tmp_path_factory.mktemp("fitted")).store


class Folder(Project):
    """Its monitors are the files of `conf`. Each has v1, and by default watches a file of its own name."""

    def __init__(self, folder, fitted):
        super().__init__(folder)
        self.conf, self._fitted, self.traffic = self.folder / "conf", fitted, Traffic()
        self.conf.mkdir()

    def text(self, name, **config):
        if not (self.folder / name).exists():
            shutil.copytree(self._fitted, self.folder / name)
        source, window = {"file": f"../{name}.jsonl"}, {"rows": 100, "seconds": 0}
        defaults = {"store": f"../{name}", "source": source, "window": window, "refit": {"mode": "manual"}}
        return yaml.safe_dump(defaults | config)

    def add(self, name, **config):
        (self.conf / ".new").write_text(self.text(name, **config))
        return (self.conf / ".new").replace(self.conf / f"{name}.yaml")

    def send(self, name, count, drifted=False):
        self.append(self.traffic.messages(count, drifted), f"{name}.jsonl")

    def watch(self):
        return self.watcher("--config", self.conf)

    def mount(self, **texts):
        """Replace all the files at once, as the kubelet does in a ConfigMap's volume."""
        version = self.conf / f"..{os.urandom(4).hex()}"
        version.mkdir()
        for name, text in texts.items():
            (version / f"{name}.yaml").write_text(text)
        (self.conf / "..data_tmp").symlink_to(version.name)
        (self.conf / "..data_tmp").replace(self.conf / "..data")
        for name in texts:
            if not (self.conf / f"{name}.yaml").is_symlink():
                (self.conf / f"{name}.yaml").symlink_to(f"..data/{name}.yaml")


@pytest.fixture
def folder(tmp_path, fitted):
    return Folder(tmp_path, fitted)


def status(watcher, name):
    return json.loads(watcher.get(f"/monitors/{name}/status"))


def until(watcher, name, condition):
    def met():
        return condition(found := status(watcher, name)) and found

    return eventually(met, 60, lambda: watcher.log[-3000:], ignoring=(OSError,))


def windows(count):
    return lambda status: status["counts"]["windows"] >= count


def index(watcher, **states):
    """The index by name, once it has just these monitors in these states."""
    found = watcher.until(lambda now: {each["name"]: each["state"] for each in now["monitors"]} == states)
    return {each["name"]: each for each in found["monitors"]}


def logged(service, name):
    return " ".join(
        line["message"] for line in map(json.loads, service.log.splitlines()) if line.get("monitor") == name
    )


def test_one_listener_serves_every_monitor_and_a_bad_config_stops_no_other(folder):
    odd = 'a <b> & "c"? 100%'
    for name in odd, "orders":
        folder.add(name)
        folder.send(name, 500, drifted=name == "orders")
    (folder.conf / "typo.yml").write_text("windw: {rows: 5}")
    for ignored in ".hidden.yaml", "orders.yaml~", "README.md":
        (folder.conf / ignored).write_text("{")
    with folder.watch() as watcher:
        found = index(watcher, **{odd: "healthy", "orders": "drifted", "typo": "failed"})
        assert list(found) == ["typo", "orders", odd]
        assert "windw" in found["typo"]["attention"][0]
        page = watcher.get("/")
        assert "<b>" not in page
        links = re.findall(r'href="(monitors/[^"]+)"', page)
        assert [json.loads(watcher.get(f"/{link}status"))["state"] for link in links] == ["drifted", "healthy"]
        assert "driftmon: orders" in watcher.get("/monitors/orders")
        assert "DriftmonDrifted" in watcher.get("/monitors/orders/runbook")
        with pytest.raises(urllib.error.HTTPError, match="503"):
            status(watcher, "typo")
        assert watcher.get("/healthz") == "ok\n"

        promtool("check", "metrics", input=(text := watcher.get("/metrics")))
        samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
        assert {sample.labels["monitor"] for sample in samples} == found.keys()
        assert watcher.metric("driftmon_state", monitor="orders", state="drifted") == 1
        assert watcher.metric("driftmon_state", monitor=odd, state="drifted") == 0
        assert watcher.metric("driftmon_config_reload_success", monitor="typo") == 0
        assert watcher.stop() == 0
    assert "scoring with v1" in logged(watcher, odd)
    assert "drifted under v1" in logged(watcher, "orders")
    assert "drifted under v1" not in logged(watcher, odd)
    assert logged(watcher, "typo").count("windw") == 1


def test_a_config_maps_files_are_added_changed_and_removed_while_it_runs(folder):
    kept = folder.text("kept")
    folder.send("kept", 100)
    folder.mount(kept=kept, gone=folder.text("gone"), late="{", moved=folder.text("old"))
    with folder.watch() as watcher:
        index(watcher, kept="healthy", gone="warming", late="failed", moved="warming")
        for name in "late", "new", "other":
            folder.send(name, 100)
        folder.mount(kept="{", late=folder.text("late"), new=folder.text("new"), moved=folder.text("other"))
        found = index(watcher, kept="healthy", late="healthy", new="healthy", moved="healthy")
        assert "not valid YAML" in found["kept"]["attention"][0]
        assert 'monitor="gone"' not in watcher.get("/metrics")
        eventually((folder.folder / "other/position.json").exists)

        folder.mount(kept=folder.text("kept", detect={"patience": 7}))
        assert until(watcher, "kept", lambda now: now["patience"] == 7)["counts"]["scored"] == 100
        assert not index(watcher, kept="healthy")["kept"]["attention"]


def test_the_index_says_why_a_monitor_watches_nothing(folder):
    folder.add("unfitted", store="../empty")
    with folder.watch() as watcher:
        watcher.until(lambda now: "has no model" in str(now["monitors"][0]["attention"]))
        folder.add("escaped", store="state\0")
        assert "NUL" in index(watcher, unfitted="warming", escaped="failed")["escaped"]["attention"][0]


def test_two_files_that_name_one_store_are_refused(folder):
    folder.add("a")
    (folder.folder / "link").symlink_to("a")
    folder.add("b", store="../link/")
    folder.add("c")
    with folder.watch() as watcher:
        found = index(watcher, a="failed", b="failed", c="warming")
        assert "the monitors 'a' and 'b' both name the store" in found["a"]["attention"][0]
        folder.add("b")
        shutil.copy(folder.conf / "c.yaml", folder.conf / "a copy.yaml")
        index(watcher, a="warming", b="warming", c="warming", **{"a copy": "failed"})
        folder.add("b", store="../c")
        assert "'b' and 'c' both name" in until(watcher, "b", lambda now: now["config_error"])["config_error"]


def test_a_dead_broker_and_a_backlog_hold_up_no_other_monitor(folder, kafka):
    live, behind, backlog = kafka.topic(), kafka.topic(), 150_000
    kafka.send(behind, folder.traffic.messages(5000) * (backlog // 5000))
    dead = {"kafka": {"bootstrap_servers": f"127.0.0.1:{free_port()}", "topic": "rows", "timeout": "2s"}}
    folder.add("dead", source=dead)
    folder.add("live", source=kafka_source(kafka, live, start="earliest"))
    with folder.watch() as watcher:
        until(watcher, "live", lambda now: now["source"]["partitions"])
        folder.add("same-group", source=kafka_source(kafka, live))
        folder.add("behind", source=kafka_source(kafka, behind, start="earliest"), window={"rows": 20, "seconds": 0})
        kafka.send(live, folder.traffic.messages(1))
        until(watcher, "behind", windows(1))
        kafka.send(live, folder.traffic.messages(300))
        until(watcher, "live", windows(3))
        assert status(watcher, "behind")["counts"]["scored"] < backlog
        until(watcher, "dead", lambda now: now["source"]["up"] is False)
        assert "both name the group" in logged(watcher, "same-group")
        assert "cannot read the source" in logged(watcher, "dead")
        assert "cannot read the source" not in logged(watcher, "live")
        assert watcher.stop(12) == 0


@pytest.mark.parametrize(("command", "runner"), [("worker", "worker"), ("watcher", "inline")])
def test_a_long_job_holds_up_no_other_monitors_job(folder, command, runner):
    def ask(name, **config):
        file = folder.add(name, refit={"mode": "manual", "runner": runner, "min_rows": 600}, **config)
        folder.send(name, 1500, drifted=True)
        folder.run("refit", "--config", file, "--reason", "a lasting change")

    def pin(name):
        return folder.json("status", "--config", folder.conf / f"{name}.yaml")["version"]

    (folder.folder / "hold").touch()
    (folder.conf / "typo.yaml").write_text("{")
    held = {"name": "index", "kind": "command", "command": [sys.executable, "-c", HELD], "directory": ".."}
    ask("slow", reproject=[held])
    with getattr(folder, command)("--config", folder.conf) as service:
        eventually((folder.folder / "started").exists, 60, lambda: service.log)
        ask("quick")
        eventually(lambda: "promoted" in logged(service, "quick"), 60, lambda: service.log)
        assert (pin("quick"), pin("slow")) == ("v2", "v1")
        (folder.folder / "hold").unlink()
        eventually(lambda: "promoted" in logged(service, "slow"), 60, lambda: service.log)
        assert service.stop() == 0


def test_jobs_take_turns_and_a_long_one_gives_up_its_slot():
    now, ended = [0], set()
    slots = JobSlots(2, 30, lambda: now[0])

    def start(name):
        return slots.start(lambda: type("Process", (), {"poll": lambda _: 0 if name in ended else None})()) is not None

    assert [start(name) for name in "abc"] == [True, True, False]
    now[0] = 20
    ended.add("b")
    assert [start(name) for name in "cd"] == [True, False]
    now[0] = 31
    assert [start(name) for name in "de"] == [True, False]


def test_the_listener_is_the_command_lines_or_else_the_files(tmp_path):
    def listen(*settings):
        return [each.listen for each in listeners(ConfigFile(tmp_path, settings=settings))]

    (tmp_path / "a.yaml").write_text("{")
    (tmp_path / "b.yaml").write_text("store: b")
    assert (listen(), listen("http.listen=127.0.0.1:1")) == (["127.0.0.1:9464"], ["127.0.0.1:1"])
    (tmp_path / "c.yaml").write_text("http: {listen: '127.0.0.1:2'}")
    assert (listen(), listen("http.listen=127.0.0.1:1")) == (["127.0.0.1:2"], ["127.0.0.1:1"])
    assert listen("http.listen=127.0.0.1:9464") == ["127.0.0.1:9464"]
    for number in range(MAX_MONITORS):
        (tmp_path / f"{number}.yaml").touch()
    with pytest.raises(InputError, match="over the limit"):
        listen()


def test_what_cannot_take_a_folder_says_so(folder):
    assert "name one monitor's file" in folder.run("status", "--config", folder.conf, status=2).stderr
    assert "--store cannot" in folder.run("worker", "--config", folder.conf, "--store", "x", status=2).stderr


def test_a_monitor_that_crashes_is_started_again_and_keeps_its_error_to_itself(tmp_path, caplog):
    class Service:
        def __init__(self, settings):
            self.crashes = settings.file.path.stem == "bad" and now[0] == 0

        def run(self, stop):
            if self.crashes:
                raise KeyError("a secret")
            stop.wait()

    def after_a_step(condition):
        eventually(lambda: supervisor.step() or condition(supervisor.monitors["bad"]))

    now = [0]
    for name in "bad", "good":
        (tmp_path / f"{name}.yaml").write_text(f"store: {name}")
    with closing(Supervisor(ConfigFile(tmp_path), Service, lambda: now[0])) as supervisor:
        good = supervisor.monitors["good"]
        after_a_step(lambda bad: bad == "an unexpected KeyError; see the log")
        assert "a secret" in caplog.text
        now[0] = RESTART_SECONDS - 5
        supervisor.step()
        assert isinstance(supervisor.monitors["bad"], str)
        now[0] = RESTART_SECONDS
        after_a_step(lambda bad: isinstance(bad, Service))
        assert supervisor.monitors["good"] is good


def test_a_command_pasted_from_a_page_acts_on_that_monitor(folder):
    folder.add("it's a")
    folder.add("b")
    with folder.watch() as watcher:
        folder.send("it's a", 500, drifted=True)
        watcher.until(lambda status: any(each["state"] == "drifted" for each in status["monitors"]))
        page, runbook = (html.unescape(watcher.get(f"/monitors/it%27s%20a/{path}")) for path in ("", "runbook"))
    commands = [shlex.split(each)[1:] for each in re.findall('class="command">(.*?)</code>', page)]
    assert [command[0] for command in commands] == ["explain", "pause", "refit"]
    folder.run(*commands[1])
    assert [folder.json("status", "--store", name)["paused"] for name in ("it's a", "b")] == [True, False]
    lines = re.findall(r"(?m)(?:^|>)driftmon (?!runbook)[a-z]+(.*)", runbook)
    assert len(lines) > 30
    assert all(line.startswith(" " + shlex.join(commands[0][1:])) for line in lines)


def test_pages_name_only_the_options_that_differ_from_the_defaults_and_no_secret(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert ConfigFile(tmp_path / "config.yaml", None, ("source.kafka.sasl.password=x",)).command_options() == ""
    assert ConfigFile(None, "s3://a/b").command_options() == "--store s3://a/b"
    assert ConfigFile(None, None, ("store=here",)).command_options() == f"--store {tmp_path}/here"
    monkeypatch.setenv("DRIFTMON_CONFIG", "/etc/a.yaml")
    assert ConfigFile(tmp_path / "config.yaml").command_options() == f"--config {tmp_path}/config.yaml"
