"""The chart with a map of monitors, and a real Prometheus on a folder's metrics."""

import pytest
import yaml

from monitor.config.folder import config_files
from monitor.config.load import ConfigFile
from tests.services.kubernetes import Refused, call
from tests.services.prometheus import prometheus, promtool
from tests.services.tools import eventually
from tests.support.manifests import CHART, DEPLOY, helm, of_kind, read
from tests.support.traffic import Traffic, fitted_project


def render(*settings):
    flags = [f"--values={DEPLOY / 'helm/many-values.yaml'}", *(f"--set={setting}" for setting in settings)]
    text = call("helm", "template", "ml", CHART, "-n", "prod", "--kubeconfig=/dev/null", *flags)
    return [each for each in yaml.safe_load_all(text) if each]


def test_each_monitor_gets_a_file_and_rules_of_its_own(tmp_path):
    objects = render("config.window.seconds=30", "monitors.search.window.seconds=0")
    (config_map,) = of_kind("ConfigMap", objects)
    for name, text in config_map["data"].items():
        (tmp_path / name).write_text(text)
    configs = {name: file.load() for name, (file,) in config_files(ConfigFile(tmp_path)).items()}
    found = {name: (each.source.kafka.topic, each.window.seconds) for name, each in configs.items()}
    assert found == {"fraud": ("payments", 30), "search": ("query-embeddings", 0)}
    assert {(each.http.listen, each.refit.runner) for each in configs.values()} == {("0.0.0.0:9464", "worker")}

    for deployment in of_kind("Deployment", objects):
        (container,) = deployment["spec"]["template"]["spec"]["containers"]
        assert {"name": "DRIFTMON_CONFIG", "value": "/etc/driftmon"} in container["env"]
    assert of_kind("Deployment", render("monitors.new.store=s3://b/new")) == of_kind("Deployment", objects)
    assert of_kind("PodMonitor", objects)[0]["spec"]["podMetricsEndpoints"][0]["honorLabels"] is True
    for name, rule in zip(configs, of_kind("PrometheusRule", objects), strict=True):
        assert rule["metadata"]["name"] == f"ml-driftmon-{name}"
        assert all(f"`{name}`" in each["expr"] for each in rule["spec"]["groups"][0]["rules"])
        (tmp_path / "rules").write_text(yaml.safe_dump(rule["spec"]))
        promtool("check", "rules", tmp_path / "rules")


def test_the_watchers_memory_limit_has_room_for_many_backlogs():
    def limit(objects):
        (container,) = of_kind("Deployment", objects)[0]["spec"]["template"]["spec"]["containers"]
        return container["resources"]["limits"]["memory"]

    assert list(map(limit, [helm(), render(), render("watcher.resources.limits.memory=3Gi")])) == [
        "512Mi",
        "1Gi",
        "3Gi",
    ]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("monitors.fraud.store=s3://ml-models/driftmon/search/", "monitors.fraud and monitors.search both name"),
        ("monitors.new.window.rows=5", "monitors.new.store is required"),
        ("monitors.My_Model.store=s3://b/mine", "cannot name a Kubernetes object"),
    ],
)
def test_the_chart_refuses_monitors_that_cannot_work(setting, message):
    with pytest.raises(Refused, match=message):
        render(setting)


def test_the_shipped_rules_alert_for_just_the_monitor_that_drifted(tmp_path):
    (tmp_path / "conf").mkdir()
    for name in "calm", "moved":
        project = fitted_project(tmp_path / name)
        project.append(Traffic().messages(500, drifted=name == "moved"))
        own = {"store": f"../{name}/state", "source": {"file": f"../{name}/rows.jsonl"}, "refit": {"mode": "manual"}}
        (tmp_path / f"conf/{name}.yaml").write_text(yaml.safe_dump(project.config | own))
    (tmp_path / "conf/typo.yaml").write_text("{")
    alerts = {rule.get("alert"): rule["expr"] for rule in read("prometheus/rules.yaml")["groups"][0]["rules"]}
    (refused,) = (alert for alert, expr in alerts.items() if "driftmon_config_reload_success" in expr)
    with project.watcher("--config", tmp_path / "conf") as watcher:
        watcher.until(lambda status: [each["state"] for each in status["monitors"]] == ["failed", "drifted", "healthy"])
        target = {"targets": [f"127.0.0.1:{watcher.port}"], "labels": {"monitor": "team"}}
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(DEPLOY / "prometheus/rules.yaml")],
            "scrape_configs": [{"job_name": "driftmon", "honor_labels": True, "static_configs": [target]}],
        }
        with prometheus(tmp_path / "prometheus", config) as server:

            def raised():
                return {
                    (a["labels"]["alertname"], a["labels"]["monitor"])
                    for a in server.api("v1/alerts")["data"]["alerts"]
                }

            eventually(lambda: raised() == {("DriftmonDrifted", "moved"), (refused, "typo")}, 60, raised)
