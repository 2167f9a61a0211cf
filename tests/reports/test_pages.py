"""The three pages, in a real browser, on features whose names are markup."""

import json
import re

import numpy as np
import pytest

from monitor.cli.demo.orders import NAMES
from monitor.reports.charts import Axis
from tests.services.browser import render
from tests.support.daemon import Project
from tests.support.traffic import Traffic, write_csv

MARKUP = "<img src=x onerror=alert(1)>"
RENAMED = [MARKUP if name == "travel_minutes" else name for name in NAMES]


def shown(url, charts):
    dom = render(url)
    assert dom.count("<svg") == charts
    assert not re.search(r"<(img|script|form|button|a)\b|https?://|\bnan\b", dom)
    assert "&lt;img src=x onerror=alert(1)&gt;" in dom
    return dom


def test_pages_answer_their_questions_and_keep_text_as_text(tmp_path):
    settings = {"source": {"file": "rows.jsonl"}, "window": {"rows": 100}, "refit": {"min_rows": 600, "mode": "manual"}}
    project, traffic = Project(tmp_path, **settings), Traffic()
    write_csv(tmp_path / "train.csv", traffic.values(3000), RENAMED)
    project.run("fit", "train.csv")
    live = np.concatenate([traffic.values(500), traffic.values(1000, drifted=True)])
    project.append(json.dumps(dict(zip(RENAMED, row, strict=True))).encode() for row in live.tolist())

    with project.watcher() as watcher:
        watcher.until(lambda now: now["counts"]["windows"] == 15 and now["refit"])
        dom = shown(watcher.url, charts=3)
    assert re.search(r"Is it drifting\?</h2><div[^>]*>drifted<", dom)
    assert all(words in dom for words in ("Since when?", "Which features?", "What is being done?", "mode is manual"))

    project.run("backtest", "rows.jsonl", "--html", "backtest.html")
    assert "The first after 800 rows" in shown((tmp_path / "backtest.html").as_uri(), charts=3)

    project.run("refit", "--reason", MARKUP, "--wait")
    assert project.run("report").stdout == "driftmon-v2.html\n"
    assert "a direction that v1 also has" in shown((tmp_path / "driftmon-v2.html").as_uri(), charts=5)


@pytest.mark.parametrize("options", [["--components", "1"], ["--kernel", "rbf"]])
def test_a_report_is_written_for_unusual_models(tmp_path, options):
    project = Project(tmp_path)
    write_csv(tmp_path / "train.csv", Traffic().values(500)[:, :2], "xy")
    project.run("fit", "train.csv", *options)
    assert (tmp_path / project.json("report", "v1")["report"]).read_text().count("<svg") == 4


@pytest.mark.parametrize("values", [[], [0], [1e-30], [1e-30, 1e60], [0.5, 0.6], [2, 90]])
def test_an_axis_covers_any_values_with_a_few_ticks(values):
    axis = Axis.covering(values)
    assert 2 <= len(axis.ticks()) <= 8
    assert all(0 <= axis.share(value) < 1 for value in values)
