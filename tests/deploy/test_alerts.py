import pytest
import yaml

from deploy.generate.rules import ALERTS, RULES
from monitor.config.refit import RefitConfig
from tests.services.prometheus import promtool
from tests.support.manifests import helm, kustomize, of_kind, read
from tests.support.scenarios import SCENARIOS, Scenario, automatic_refit, fault, outside, replica, segment, three

SEVERITY = {alert["alert"]: alert["labels"]["severity"] for alert in ALERTS}


def run(folder, rules, tests, every="2m"):
    (folder / "rules.yaml").write_text(yaml.safe_dump(rules))
    (folder / "tests.yaml").write_text(
        yaml.safe_dump({"rule_files": ["rules.yaml"], "evaluation_interval": every, "tests": tests})
    )
    assert "SUCCESS" in promtool("test", "rules", folder / "tests.yaml")


def history(series):
    return {"interval": "1m", "input_series": [{"series": name, "values": values} for name, values in series.items()]}


def exactly(name, scenario, labels='namespace="prod",monitor="shop"'):
    """A promtool test that these alerts fire, and no other."""
    firing = [{"labels": f'{{alertname="Driftmon{alert}",{labels}}}', "value": 1} for alert in scenario.firing]
    # The name goes into the query, which is all that promtool prints of a failed test.
    query = f'count without (alertstate, severity) (ALERTS{{alertstate="firing", scenario!="{name}"}})'
    check = {"expr": query, "eval_time": f"{scenario.minutes}m", "exp_samples": firing}
    return history(scenario.series) | {"promql_expr_test": [check]}


def spec(objects):
    return of_kind("PrometheusRule", objects)[0]["spec"]


FORMS = {"prometheus": lambda: read("prometheus/rules.yaml"), "helm": lambda: spec(helm())}


@pytest.mark.parametrize("form", FORMS)
def test_each_scenario_fires_exactly_its_alerts(form, tmp_path):
    run(tmp_path, FORMS[form](), [exactly(name, scenario) for name, scenario in SCENARIOS.items()])


@pytest.mark.parametrize("state", ["drifted", "shifted"])
def test_an_automatic_refit_pages_first_and_alerts_until_it_is_accepted(state, tmp_path):
    pinned, accepted = 5 + int(RefitConfig().promote_after) // 60, 180
    series = automatic_refit(state, began=5, pinned=pinned, accepted=accepted)
    timeline = dict.fromkeys(range(9, pinned), ("Drifted",))
    timeline |= dict.fromkeys(range(pinned + 16, accepted, 10), ("Unaccepted",))
    timeline |= {4: (), pinned: ("Drifted", "Unaccepted", "ModelReplaced"), accepted + 6: ()}
    checks = [exactly(f"minute {m}", Scenario({}, firing, m))["promql_expr_test"][0] for m, firing in timeline.items()]
    run(tmp_path, FORMS["prometheus"](), [history(series) | {"promql_expr_test": checks}], every="1m")


def test_grafanas_rules_agree_with_prometheus_in_every_scenario(tmp_path):
    differences = []
    for alert, rule in zip(ALERTS, read("grafana/alerts.yaml")["groups"][0]["rules"], strict=True):
        assert (rule["title"], rule["for"], rule["labels"]) == (alert["alert"], alert.get("for", "0s"), alert["labels"])
        ours, theirs = alert["expr"], rule["data"][0]["model"]["expr"]
        assert "driftmon:" not in theirs
        # Grafana's condition is that the value is above 0. A series that vanished would end its alert early.
        expected = f"(group by (namespace, monitor) ({ours}) or 0 * group by (namespace, monitor) (driftmon_state))"
        differences.append(f"{expected} unless ({theirs}) == {expected}")
    checks = [{"expr": expr, "eval_time": "40m", "exp_samples": []} for expr in differences]
    tests = [history(scenario.series) | {"promql_expr_test": checks} for scenario in SCENARIOS.values()]
    records = [rule for rule in RULES if "record" in rule]
    run(tmp_path, {"groups": [{"name": "records", "rules": records}]}, tests, every="20m")


def test_every_alert_has_a_firing_scenario_and_none_pages_twice():
    fired = [[f"Driftmon{alert}" for alert in scenario.firing] for scenario in SCENARIOS.values()]
    assert {alert for alerts in fired for alert in alerts} == SEVERITY.keys()
    assert max(sum(SEVERITY[alert] == "critical" for alert in alerts) for alerts in fired) == 1


@pytest.mark.parametrize(
    ("render", "monitor", "unseen"),
    [(helm, "shop", 'namespace="prod",monitor="shop"'), (kustomize, "recommender", 'monitor="recommender"')],
)
def test_a_monitors_own_rules_see_only_it_and_notice_that_it_was_never_scraped(render, monitor, unseen, tmp_path):
    other = replica("drifted", error=5, monitor="other", metrics={"store_up": 0})
    drifting = Scenario(other | replica("drifted", error=5, monitor=monitor), ("Drifted",))
    tests = [
        exactly("another drifts", Scenario(other | replica(monitor=monitor))),
        exactly("both drift", drifting, f'namespace="prod",monitor="{monitor}"'),
        exactly("never scraped", Scenario(other, ("Absent",)), unseen),
    ]
    run(tmp_path, spec(render()), tests)


BLAMED = {f'feature_contribution_ratio{{feature="{name}"}}': i / 10 for i, name in enumerate("wxyz")}
NEW_TOPIC = outside(0.06, 0.002, 0.01, "", "unlike training", "outliers")
PRICES = outside(0.5, 0.1, 0.2, "price", "above 9", "distribution") | outside(
    0.3, 0.1, 0.2, "price", "above 20", "distribution"
)


@pytest.mark.parametrize(
    ("name", "state", "metrics", "features", "change"),
    [
        ("DriftmonDrifted", "drifted", BLAMED | PRICES, "z y x ", "50% of rows have price above 9; it was 10%. "),
        ("DriftmonDrifted", "drifted", NEW_TOPIC, "", "6% of rows are unlike training; it was 0.2%. "),
        ("DriftmonShifted", "shifted", {}, "", ""),
        ("DriftmonBrokenInput", "broken", fault("missing"), "price (missing) ", ""),
    ],
)
def test_a_page_names_the_monitor_and_describes_the_change(name, state, metrics, features, change, tmp_path):
    written = next(alert for alert in ALERTS if alert["alert"] == name)["annotations"]
    summary = written["summary"].replace("{{ $labels.monitor }}", "shop")
    expected = {
        "exp_labels": {"namespace": "prod", "monitor": "shop", "severity": SEVERITY[name]},
        "exp_annotations": written
        | {"summary": summary, "features": features, "change": change, "segments": "tenant = acme (price) "},
    }
    series = three(state, error=5, metrics=metrics | segment()) | replica(
        monitor="other", metrics=fault("stuck", feature="age")
    )
    check = {"alertname": name, "eval_time": "10m", "exp_alerts": [expected]}
    run(tmp_path, read("prometheus/rules.yaml"), [history(series) | {"alert_rule_test": [check]}])
