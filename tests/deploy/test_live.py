"""The shipped rules, routing and dashboard, on a real Prometheus that scrapes the real daemon."""

import itertools
import json
import math
import os
import signal
import subprocess
import time
import urllib.request
from contextlib import ExitStack

import numpy as np
import yaml

from deploy.compose.traffic import FEATURES, orders
from tests.services.prometheus import alertmanager, prometheus, promtool
from tests.services.tools import eventually, free_port
from tests.support.daemon import Project
from tests.support.manifests import DEPLOY, read
from tests.support.shop import ENVIRONMENT, TRAFFIC, Shop

DASHBOARD = json.loads((DEPLOY / "grafana/dashboard.json").read_text())
PANELS = {panel["title"]: panel["targets"] for panel in DASHBOARD["panels"]}
# A target that holds each job until the test lets it go, so that a scrape sees it running.
HELD = {"name": "held", "kind": "command", "command": ["sh", "-c", "while test -e hold; do sleep 0.1; done"]}


def scraping(folder, watchers, *managers):
    """The Compose stack's Prometheus, with no waiting before an alert fires or ends."""
    rules = read("prometheus/rules.yaml")
    for rule in rules["groups"][0]["rules"]:
        rule.pop("for", None)
        rule.pop("keep_firing_for", None)
    (folder / "rules.yaml").write_text(yaml.safe_dump(rules))
    config = read("compose/prometheus.yaml") | {
        "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
        "rule_files": [str(folder / "rules.yaml")],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [each.address for each in managers]}]}]},
    }
    config["scrape_configs"][0]["static_configs"][0]["targets"] = [f"127.0.0.1:{each.port}" for each in watchers]
    return prometheus(folder / "prometheus", config)


class Grafana:
    """Asks what Grafana would ask."""

    def __init__(self, server):
        self._server, self._start = server, time.time()

    def ask(self, expr, path="v1/query", **parameters):
        for name, value in {
            "$monitor": "demo",
            "$namespace": "",
            "$__rate_interval": "1m",
            "$__interval": "1s",
        }.items():
            expr = expr.replace(name, value)
        return self._server.api(path, query=expr, **parameters)["data"]["result"]

    def ever(self, expr):
        series = self.ask(expr, "v1/query_range", start=self._start, end=time.time(), step=0.25)
        return any(math.isfinite(float(value)) for each in series for _, value in each["values"])

    def state(self):
        (names,) = DASHBOARD["panels"][0]["fieldConfig"]["defaults"]["mappings"]
        codes = [each["value"][1] for each in self.ask(PANELS["Is it drifting?"][0]["expr"])]
        return [names["options"][code]["text"] for code in codes]

    def legends(self, title):
        shown = []
        for target in PANELS[title]:
            template = target["legendFormat"].replace("{{", "{").replace("}}", "}")
            shown += [template.format(**each["metric"]) for each in self.ask(target["expr"])]
        return shown

    def firing(self):
        rules = read("grafana/alerts.yaml")["groups"][0]["rules"]
        return {rule["title"] for rule in rules if self.ask(f"({rule['data'][0]['model']['expr']}) > 0")}


def test_a_drift_pages_once_and_every_panel_has_data(kafka, tmp_path):
    shop = Shop(tmp_path, kafka, HELD | {"directory": str(tmp_path), "sample": "corpus"})
    with (
        shop.watcher() as watcher,
        alertmanager(tmp_path / "alertmanager", read("prometheus/alertmanager.yaml")) as manager,
        scraping(tmp_path, [watcher], manager) as server,
    ):
        grafana = Grafana(server)

        def shows(state):
            eventually(lambda: grafana.state() == [state], what=lambda: f"{grafana.state()}\n{watcher.log}")
            promtool("check", "metrics", input=watcher.get("/metrics"))

        def doing(sentence):
            title = "What is being done?"
            eventually(lambda: sentence in grafana.legends(title), what=lambda: grafana.legends(title))

        def awaits(words):
            title = "What awaits a decision?"
            eventually(lambda: words in " ".join(grafana.legends(title)), what=lambda: grafana.legends(title))

        def pages():
            return manager.api("v2/alerts/groups", receiver="pager")

        shop.send(2000)
        shows("healthy")
        assert (grafana.firing(), grafana.legends("Which features?"), pages()) == (set(), [], [])

        began = time.time()
        shop.send(5000, era=1)
        shows("drifted")
        ((page,),) = (group["alerts"] for group in eventually(pages))
        assert page["labels"] == {"alertname": "DriftmonDrifted", "monitor": "demo", "severity": "critical"}
        blamed = watcher.status()["top_features"][0]
        assert blamed in page["annotations"]["features"].split()
        assert blamed in grafana.legends("Which features?")
        assert "DriftmonDrifted" in grafana.firing()
        (since,) = grafana.ask(PANELS["Since when?"][0]["expr"])
        assert began < float(since["value"][1]) / 1000 < time.time()

        (tmp_path / "hold").touch()
        with shop.worker():
            doing("now: refit, running")
            assert grafana.legends("Progress of the job's step") == ["refit, running"]
            (tmp_path / "hold").unlink()
            awaits("v2 is about to be pinned")
            assert "DriftmonDrifted" in grafana.firing()
            doing("model v2")
            awaits("v2 is pinned and not accepted")
            eventually(lambda: len(grafana.legends("Recall@10 of the projections")) >= 2)
        shop.send(2000, era=1)
        shows("healthy")
        # The corpus is of the first era, so v2 serves it less well, if its recall was measured under v1.
        eventually(lambda: grafana.firing() - {"DriftmonRecallFell"} == {"DriftmonUnaccepted"}, what=grafana.firing)
        eventually(lambda: not pages())

        shop.run("fit", "corpus/rows.parquet")
        shop.run("pause")
        shop.send(10, era=1, price="free")
        shop.send(2500, era=1, price=None)
        shows("broken")
        doing("automatic refits are paused")
        assert "missing: price" in grafana.legends("Which features?")
        assert {"DriftmonBrokenInput", "DriftmonAwaitingApproval"} <= grafana.firing()

        queries = [(title, target["expr"]) for title, targets in PANELS.items() for target in targets]
        queries += [(mark["name"], mark["expr"]) for mark in DASHBOARD["annotations"]["list"]]
        for title, expr in queries:
            eventually(lambda expr=expr: grafana.ever(expr), 20, f"{title} has data: {expr}")

        watcher.kill()
        eventually(lambda: grafana.firing() == {"DriftmonAbsent"}, what=grafana.firing)
        assert {rule["health"] for rule in server.api("v1/rules")["data"]["groups"][0]["rules"]} == {"ok"}


def test_three_keyed_replicas_page_only_when_the_whole_topic_is_broken(kafka, tmp_path):
    """Each partition has its own tax rate, so each replica sees that feature as stuck."""
    rng, topic = np.random.default_rng(3), kafka.topic(partitions=3)

    def messages(count, rates):
        rows = zip(orders(rng, count, era=0).tolist(), itertools.cycle(rates))
        return [json.dumps(dict(zip(FEATURES, row, strict=True), tax=tax)).encode() for row, tax in rows]

    source = {"bootstrap_servers": [kafka.address], "topic": topic, "group_id": topic, "start": "earliest"}
    source["options"] = {"heartbeat_interval_ms": 300}
    project = Project(tmp_path, source={"kafka": source}, window={"rows": 1000, "seconds": 0})
    project.append(messages(21_000, [0.07, 0.19, 0.25]))
    project.run("fit", "rows.jsonl")
    with ExitStack() as stack:
        watchers = [stack.enter_context(project.watcher()) for _ in range(3)]
        grafana = Grafana(stack.enter_context(scraping(tmp_path, watchers)))
        eventually(lambda: len(grafana.ask("driftmon_source_partitions == 1")) == 3)

        kafka.send(topic, messages(12_000, [0.07, 0.19, 0.25]))
        eventually(lambda: len(grafana.ask('driftmon_state{state="broken"} == 1')) == 3)
        eventually(lambda: grafana.ask('driftmon:fault_share{fault="stuck"} > 0.99'))
        # Replicas are weighted by rates, which are rough until every row is counted and a few scrapes have passed.
        # The alert's own wait covers that, and here it is removed.
        eventually(lambda: len(grafana.ask('driftmon_rows_total{outcome="scored"} == 4000')) == 3)
        eventually(lambda: len(grafana.ask("abs(driftmon:replica_share - 1 / 3) < 0.01")) == 3)
        assert (grafana.state(), grafana.firing()) == (["healthy"], set())

        kafka.send(topic, messages(3000, [0.19]))
        eventually(lambda: grafana.firing() == {"DriftmonBrokenInput"}, what=grafana.firing)


def test_the_compose_traffic_drifts(kafka, tmp_path):
    shop = Shop(tmp_path, kafka)
    command = [*TRAFFIC, "send", kafka.address, f"--topic={shop.topic}", "--calm-seconds=2"]
    windows = ["--set=window.rows=200", "--set=detect.patience=1"]
    with shop.watcher(*windows) as watcher, subprocess.Popen(command) as traffic:
        try:
            status = watcher.until(lambda status: status["state"] == "drifted")
        finally:
            traffic.kill()
    assert not any(status["counts"]["invalid"].values())


def test_the_sidecar_outlives_a_bad_config_and_stops_when_told(tmp_path):
    port, log = free_port(), tmp_path / "log"
    project = Project(tmp_path, windw={})
    command = [DEPLOY / "driftmon-sidecar", "--set", f"http.listen=127.0.0.1:{port}"]
    with log.open("w") as output:
        sidecar = subprocess.Popen(
            command,
            cwd=tmp_path,
            env=os.environ | ENVIRONMENT,
            stderr=output,
            start_new_session=True,
            # Under nohup it would be inherited as ignored, and a shell cannot trap it then.
            preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
        )
    try:
        eventually(lambda: "windw" in log.read_text())
        project.configure(source={"file": "rows.jsonl"})
        eventually(lambda: urllib.request.urlopen(f"http://127.0.0.1:{port}/healthz").read(), ignoring=(OSError,))
        sidecar.send_signal(signal.SIGHUP)
        eventually(lambda: "reloaded the config" in log.read_text(), what=log.read_text)
        sidecar.terminate()
        assert sidecar.wait(30) == 0
        assert log.read_text().count("serving http") == 1
        assert json.loads(log.read_text().splitlines()[-1])["message"] == "stopped"
    finally:
        if sidecar.poll() is None:
            os.killpg(sidecar.pid, signal.SIGKILL)
            sidecar.wait()
