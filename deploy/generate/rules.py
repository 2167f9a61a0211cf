"""The forms that the Prometheus rules take for Kubernetes and for Grafana."""

import re
from pathlib import Path
from typing import Any

import yaml

Tree = dict[str, Any]

DEPLOY = Path(__file__).parents[1]
RULES: list[Tree] = yaml.safe_load((DEPLOY / "prometheus" / "rules.yaml").read_text())["groups"][0]["rules"]
ALERTS = [rule for rule in RULES if "alert" in rule]
_RECORDS = {rule["record"]: rule["expr"] for rule in RULES if "record" in rule}
DATASOURCE = "prometheus"
_KNOWN_MONITORS = "group by (namespace, monitor) (last_over_time(driftmon_state[1h]))"


def inline(expr: str) -> str:
    """The same query with no recording rules, for a Prometheus that has not loaded them."""

    def expand(match: re.Match[str]) -> str:
        body = f"({inline(_RECORDS[match['name']])})"
        return _matching(body, **match.groupdict()) if match["label"] else body

    pattern = r'(?P<name>driftmon:\w+)(?:\{(?P<label>\w+)(?P<operator>=~|!~|!=|=)"(?P<value>[^"]*)"\})?'
    return " ".join(re.sub(pattern, expand, expr).split())


def _matching(body: str, label: str, operator: str, value: str, **_: str) -> str:
    """PromQL has matchers for selectors only, so this filters a result by joining it with the wanted values."""
    values = " or ".join(_labelled("vector(1)", label, f'"{one}"') for one in value.split("|"))
    return f"({body} {'unless' if operator.startswith('!') else 'and'} on ({label}) ({values}))"


def _labelled(expr: str, label: str, literal: str) -> str:
    return f'label_replace({expr}, "{label}", {literal}, "", "")'


def for_one_monitor(*labels: str) -> Tree:
    """The rules, confined to the monitor whose labels take the place of MONITOR and NAMESPACE."""
    own = "vector(1)"
    for label in labels:
        own = _labelled(own, label, f"`{label.upper()}`")
    on = f"on ({', '.join(labels)})"

    def confined(rule: Tree) -> Tree:
        expr = f"({rule['expr'].strip()})\nand {on} {own}\n"
        if rule.get("alert") == "DriftmonAbsent":
            # Knowing its name, the rule also catches a monitor that was never scraped, and does not repeat itself.
            expr += f"or {on} ({own} unless {on} driftmon_state)\n"
        return rule | {"expr": expr}

    records, alerts = [confined(rule) for rule in RULES if "record" in rule], list(map(confined, ALERTS))
    return {"groups": [{"name": "driftmon", "rules": records + alerts}]}


def grafana_alerts() -> Tree:
    group = {"orgId": 1, "name": "driftmon", "folder": "driftmon", "interval": "1m"}
    return {"apiVersion": 1, "groups": [group | {"rules": list(map(_grafana_rule, ALERTS))}]}


def _grafana_rule(alert: Tree) -> Tree:
    # Grafana resolves a series that vanishes, whatever `keepFiringFor` says. So a monitor that is well gives 0.
    query = {"refId": "A", "expr": inline(f"({alert['expr']}) or 0 * {_KNOWN_MONITORS}"), "instant": True}
    keep = alert.get("keep_firing_for", "0m")
    threshold = {"refId": "B", "type": "math", "expression": "$A > 0"}
    return {
        "uid": alert["alert"].lower(),
        "title": alert["alert"],
        "condition": "B",
        "data": [
            {"refId": "A", "datasourceUid": DATASOURCE, "relativeTimeRange": {"from": 600, "to": 0}, "model": query},
            {"refId": "B", "datasourceUid": "__expr__", "relativeTimeRange": {"from": 0, "to": 0}, "model": threshold},
        ],
        # No data means that there is no monitor.
        "noDataState": "OK",
        # With `Error`, one failed query would raise every alert at once, each with its own text and severity.
        "execErrState": "KeepLast",
        "for": alert.get("for", "0s"),
        "keepFiringFor": keep,
        "missing_series_evals_to_resolve": max(int(keep.removesuffix("m")), 2),  # evaluations are a minute apart
        "labels": alert["labels"],
        # Grafana's templates cannot run the queries that describe the change.
        "annotations": {name: text for name, text in alert["annotations"].items() if "| query" not in text},
    }
