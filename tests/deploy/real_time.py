"""The shipped rules with their own waits, on real Prometheus and Alertmanager, through a whole automatic refit.

It takes `refit.promote_after` and about ten minutes more, so it runs only when named. PROMOTE_AFTER=4m shortens it.
"""

import os
import time

import pytest

from monitor.config.refit import RefitConfig
from monitor.config.values import Duration
from tests.services.prometheus import alertmanager, prometheus
from tests.support.manifests import DEPLOY, read
from tests.support.traffic import Traffic, fitted_project

WAIT = Duration.parse(os.environ.get("PROMOTE_AFTER", float(RefitConfig().promote_after)))


@pytest.mark.timeout(WAIT + 1200)
def test_a_drift_pages_before_its_refit_is_pinned_and_the_version_alerts_until_accepted(tmp_path):
    project, traffic = fitted_project(tmp_path, refit={"min_rows": 600, "promote_after": float(WAIT)}), Traffic()
    with (
        project.watcher() as watcher,
        alertmanager(tmp_path / "alertmanager", read("prometheus/alertmanager.yaml")) as manager,
    ):
        config = read("compose/prometheus.yaml") | {
            "rule_files": [str(DEPLOY / "prometheus/rules.yaml")],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [manager.address]}]}]},
        }
        config["scrape_configs"][0]["static_configs"][0]["targets"] = [f"127.0.0.1:{watcher.port}"]
        first_seen, firing = {}, set()

        def flow(seconds, drifted=True, until=lambda: False):
            """Sends rows, and notes each alert that reaches Alertmanager. Whether `until` came true."""
            nonlocal firing
            deadline = time.time() + seconds
            while time.time() < deadline and not until():
                project.append(traffic.messages(100, drifted))
                time.sleep(2)
                firing = {alert["labels"]["alertname"].removeprefix("Driftmon") for alert in manager.api("v2/alerts")}
                for name in firing:
                    first_seen.setdefault(name, time.time())
            return until()

        with prometheus(tmp_path / "prometheus", config):
            flow(40, drifted=False)
            began = time.time()
            assert not first_seen
            assert flow(300, until=lambda: "Drifted" in firing)
            assert manager.api("v2/alerts/groups", receiver="pager")
            assert flow(WAIT + 60, until=lambda: "Drifted" not in firing or watcher.status()["version"] == "v2")
            pinned_at = project.json("status")["pinned_at"]
            assert "Drifted" in firing
            assert pinned_at - first_seen["Drifted"] > WAIT - 180

            assert flow(420, until=lambda: "Drifted" not in firing)
            assert (watcher.status()["state"], "Unaccepted" in firing) == ("healthy", True)
            project.run("promote", "v2", "--reason", "a lasting change")
            accepted_at = time.time()
            assert flow(420, until=lambda: "Unaccepted" not in firing)
    assert first_seen.keys() == {"Drifted", "Unaccepted", "ModelReplaced"}
    moments = first_seen | {"pinned": pinned_at, "accepted": accepted_at, "quiet": time.time()}
    print("seconds after the drift began:", {name: round(at - began) for name, at in moments.items()})
