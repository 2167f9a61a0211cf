import json
import re
import subprocess
from typing import get_args

import pytest
import yaml

from deploy.generate.files import generated
from deploy.generate.rules import ALERTS, RULES
from monitor.cli.checks.timing import ALERT_FOR_SECONDS
from monitor.config.load import ConfigFile
from monitor.config.refit import RefitConfig
from monitor.config.values import Duration
from monitor.daemon.metrics.declared import METRICS
from monitor.detection.verdict import FaultKind, State
from monitor.store.records import Outcome
from monitor.store.status import Phase
from tests.services.kubernetes import call
from tests.services.prometheus import program, promtool
from tests.services.tools import ROOT
from tests.support.manifests import DEPLOY, read
from tests.support.runbook import RUNBOOK


def test_generated_files_are_current():
    old = [name for name, text in generated().items() if (DEPLOY / name).read_text() != text]
    assert not old, "run: python -m deploy.generate"


@pytest.mark.parametrize(
    "name", ["deploy/prometheus/rules.yaml", "deploy/grafana/dashboard.json", "docs/runbook.md", "docs/deployment.md"]
)
def test_only_declared_metrics_and_labels_are_named(name):
    named = re.findall(r"\b(driftmon_\w+?)(?:_bucket)?\b(?:\{([^}]*)\})?", (ROOT / name).read_text())
    assert named
    for metric, matchers in named:
        assert set(re.findall(r"(\w+)[=!]", matchers)) <= {*METRICS[metric].labels, "namespace", "monitor"}, metric


def test_rules_match_only_label_values_that_exist():
    values = {"state": State, "phase": Phase, "outcome": Outcome, "fault": FaultKind}
    matched = re.findall(r'(\w+)\{(state|phase|outcome|fault)[=!~]+"([^"]*)"', " ".join(r["expr"] for r in RULES))
    assert {label for _, label, _ in matched} == values.keys()
    for metric, label, pattern in matched:
        if metric != "driftmon_rows_total":
            assert set(pattern.split("|")) <= set(get_args(values[label]))


def test_check_counts_the_wait_of_the_drift_alert():
    (alert,) = (alert for alert in ALERTS if alert["alert"] == "DriftmonDrifted")
    assert Duration.parse(alert["for"]) == ALERT_FOR_SECONDS < RefitConfig().promote_after


def test_each_alert_links_to_a_full_runbook_section():
    sections = dict(re.findall(r"^## (Driftmon\w+)\n(.*?)(?=^## |\Z)", RUNBOOK.read_text(), re.M | re.S))
    assert sections.keys() == {alert["alert"] for alert in ALERTS}
    for alert in ALERTS:
        assert alert["annotations"]["runbook_url"] == f"docs/runbook.md#{alert['alert'].lower()}"
        parts = re.findall(r"^\*\*(\w+)\.\*\*", sections[alert["alert"]], re.M)
        assert parts == ["Meaning", "Impact", "Diagnosis", "Mitigation"]


def test_grafanas_files_keep_to_its_limits():
    rules = read("grafana/alerts.yaml")["groups"][0]["rules"]
    (source,) = read("compose/grafana-datasource.yaml")["datasources"]
    assert len({rule["uid"] for rule in rules}) == len(ALERTS)
    for rule in rules:
        assert re.fullmatch(r"[a-z]{1,40}", rule["uid"])
        steps = {step["refId"]: step["datasourceUid"] for step in rule["data"]}
        assert steps == {"A": source["uid"], rule["condition"]: "__expr__"}
        assert rule["execErrState"] == "KeepLast"
        assert rule["missing_series_evals_to_resolve"] >= max(int(rule["keepFiringFor"].removesuffix("m")), 2)
        # Grafana expands environment variables in these.
        assert "$" not in json.dumps([rule["title"], rule["labels"]])
    for panel in json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]:
        assert panel["gridPos"]["x"] + panel["gridPos"]["w"] <= 24


@pytest.mark.parametrize(("severity", "receiver"), [("critical", "pager"), ("warning", "tickets"), ("info", "tickets")])
def test_only_critical_alerts_page(severity, receiver):
    config = f"--config.file={DEPLOY}/prometheus/alertmanager.yaml"
    command = [program("amtool"), "config", "routes", "test", config, f"severity={severity}"]
    assert subprocess.check_output(command, text=True).split() == [receiver]


def test_the_compose_file_is_valid_mounts_files_that_exist_and_listens_on_loopback():
    services = yaml.safe_load(call("docker-compose", "-f", DEPLOY / "compose/compose.yaml", "config"))["services"]
    mounts = [each for service in services.values() for each in service.get("volumes", []) if each["type"] == "bind"]
    assert mounts
    assert [each for each in mounts if not (ROOT / each["source"]).exists()] == []
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    promtool("check", "config", "--syntax-only", DEPLOY / "compose/prometheus.yaml")
    (scrape,) = read("compose/prometheus.yaml")["scrape_configs"][0]["static_configs"]
    assert scrape["targets"] == ["driftmon:9464"]
    assert ConfigFile(DEPLOY / "compose/config.yaml").load().source.kafka.bootstrap_servers == ("kafka:9092",)
