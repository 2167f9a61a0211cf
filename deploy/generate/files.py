"""Each generated file's text."""

import json

import yaml

from deploy.generate.dashboard import dashboard
from deploy.generate.rules import DEPLOY, Tree, for_one_monitor, grafana_alerts

__all__ = ["DEPLOY", "generated"]


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.Node:
        return self.represent_scalar("tag:yaml.org,2002:str", text, style="|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def _yaml(tree: Tree) -> str:
    header = "# Generated from deploy/prometheus/rules.yaml by `python -m deploy.generate`. Do not edit.\n"
    return header + yaml.dump(tree, Dumper=_Dumper, sort_keys=False, width=1_000_000)


def generated() -> dict[str, str]:
    prometheus_rule = {
        "apiVersion": "monitoring.coreos.com/v1",
        "kind": "PrometheusRule",
        "metadata": {"name": "MONITOR-driftmon", "labels": {"app.kubernetes.io/name": "driftmon"}},
        # A component runs before the namespace is set, so it cannot name one.
        "spec": for_one_monitor("monitor"),
    }
    return {
        "kustomize/sidecar/prometheusrule.yaml": _yaml(prometheus_rule),
        "helm/driftmon/files/rules.yaml": _yaml(for_one_monitor("namespace", "monitor")),
        "grafana/alerts.yaml": _yaml(grafana_alerts()),
        "grafana/dashboard.json": json.dumps(dashboard(), indent=1) + "\n",
    }
