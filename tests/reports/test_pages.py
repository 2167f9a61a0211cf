"""The pages in a real browser, as someone just paged would use them, on features with awkward names."""

import json
import os
import re
import shlex
import time
from datetime import UTC, datetime

import numpy as np
import pytest

from monitor.cli.demo.orders import NAMES
from monitor.reports.charts import Axis
from tests.services.browser import browser
from tests.services.tools import eventually, free_port
from tests.support.daemon import Project
from tests.support.traffic import Traffic, write_csv

MARKUP = "<img src=x onerror=alert(1)>" + "x" * 72
HEBREW = "דמי_משלוח"
RENAMED = [{"travel_minutes": MARKUP, "delivery_fee": HEBREW}.get(name, name) for name in NAMES]

# Text that leaves the screen, is too small to read, or lies on the text beside it in a chart.
ILLEGIBLE = """(() => {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), range = document.createRange();
  const bad = [];
  let last = null;
  while (walker.nextNode()) {
    const node = walker.currentNode;
    range.selectNode(node);
    const box = range.getBoundingClientRect(), chart = node.parentElement.closest("svg");
    if (!box.width) continue;
    const overlaps = chart && last?.chart == chart && box.top == last.box.top && box.left < last.box.right;
    if (box.left < 0 || box.right > innerWidth || box.height < 12 || overlaps) bad.push(node.data);
    last = {chart, box};
  }
  return bad;
})()"""


@pytest.fixture(scope="module")
def tab():
    with browser() as tab:
        yield tab


def shown(tab, url):
    """The page's text, once it has been checked on a laptop and on a phone. SCREENSHOTS names a folder for both."""
    for width in 1200, 390:
        tab.open(url, width)
        if folder := os.environ.get("SCREENSHOTS"):
            tab.screenshot(f"{folder}/{time.time():.0f}-{width}.png")
        assert tab.run(ILLEGIBLE) == [], width
    assert not tab.texts("img, form, button, body script")
    assert not re.search(r"\b(nan|None)\b", tab.text)
    return tab.text


def send(project, values, **more):
    project.append(json.dumps(dict(zip(RENAMED, row, strict=True)) | more).encode() for row in values.tolist())


def fitted(folder, **config):
    project = Project(folder, **{"source": {"file": "rows.jsonl"}, "window": {"rows": 100, "seconds": 0}} | config)
    write_csv(folder / "train.csv", Traffic(9).values(3000), RENAMED)
    project.run("fit", "train.csv")
    return project


def type_in(project, tab, verb):
    """Runs the command that the page shows."""
    (command,) = (words[1:] for words in map(shlex.split, tab.texts("code.command")) if words[1] == verb)
    return project.run(*command).stdout


def test_the_status_page_leads_through_a_drift_and_its_decisions(tab, tmp_path):
    project, traffic = fitted(tmp_path, refit={"min_rows": 600}), Traffic()
    with project.watcher() as watcher:

        def after(windows, values):
            send(project, values)
            watcher.until(lambda now: now["counts"]["windows"] == windows)
            return shown(tab, watcher.url)

        assert "WHAT CHANGED" not in after(5, traffic.values(500))
        assert "1 of 3 windows" in after(6, traffic.values(100, drifted=True))
        assert not tab.texts(".answer.healthy")

        after(9, traffic.values(300, drifted=True))
        assert (tab.texts(".answer")[0], MARKUP in tab.texts(".answer")[2]) == ("drifted", True)
        assert f"\u2067{HEBREW}\u2069" in tab.texts(".answer")[2]
        assert MARKUP in type_in(project, tab, "explain")
        tab.open(tab.run("document.querySelector('a').href"))
        assert tab.texts(":target") == ["DriftmonDrifted"]
        shown(tab, f"{watcher.url}/runbook")

        send(project, traffic.values(1000, drifted=True))
        watcher.until(lambda now: (now["store"]["job"] or {}).get("phase") == "holding")
        text = shown(tab, watcher.url)
        assert re.search(r"v2 will be pinned in (30m|29m)", text)
        assert all(words in text for words in ("WHY V2 WAS MADE", "quality", "passed", "driftmon promote v2"))

        assert "1 of 3 windows" in after(20, traffic.values(100))
        assert (tab.texts(".answer")[0], MARKUP in tab.texts(".answer")[2]) == ("drifted", True)
        type_in(project, tab, "pause")

        tab.run("scrollTo(0, 400)")
        eventually(lambda: "refits paused" in tab.text)
        assert tab.run("scrollY") == 400
    eventually(lambda: "does not answer" in tab.text)


@pytest.mark.parametrize(("verb", "pinned"), [("promote", "v2"), ("rollback", "v1")])
def test_an_automatic_refit_is_shown_until_someone_decides(tab, tmp_path, s3, verb, pinned):
    project, traffic = fitted(tmp_path, store=s3.bucket(), refit={"min_rows": 600, "promote_after": 0}), Traffic()
    send(project, traffic.values(1500, drifted=True))
    with project.watcher() as watcher:
        watcher.until(lambda now: now["version"] == "v2")
        send(project, traffic.values(1500, drifted=True))
        watcher.until(lambda now: now["state"] == "healthy" and now["anchor_reading"])
        text = shown(tab, watcher.url)
        assert not tab.texts(".answer.healthy")
        assert all(words in text for words in ("v2 is not accepted yet", "Against v1, the error is now", MARKUP))

        assert project.run("report").stdout == "driftmon-v2.html\n"
        text = shown(tab, (tmp_path / "driftmon-v2.html").as_uri())
        assert all(words in text for words in ("v2 is not accepted yet", "better", "a direction that v1 also has"))
        assert re.search(rf"{re.escape(MARKUP)}\s+mean 1[67][.\d]* → 2[78]", text)
        type_in(project, tab, verb)
        watcher.until(lambda now: now["version"] == now["store"]["anchor"] == pinned)
        assert "YOUR DECISION" not in shown(tab, watcher.url)


@pytest.mark.parametrize(("state", "verb"), [("shifted", "accept"), ("drifted", "refit")])
def test_a_lasting_change_ends_with_the_command_that_the_page_gives(tab, tmp_path, state, verb):
    project = fitted(tmp_path, refit={"min_rows": 600, "mode": "manual"})
    values = Traffic().values(2000, drifted=state == "drifted")
    send(project, values if state == "drifted" else (values + values.mean(axis=0)).round(2) / 2)
    with project.watcher() as watcher:
        watcher.until(lambda now: now["counts"]["windows"] == 20 and now["state"] == state)
        tab.open(watcher.url)
        type_in(project, tab, verb)
        watcher.until(lambda now: now["version"] == now["store"]["anchor"] == "v2")


def test_a_segment_is_named_on_the_pages_and_in_the_metrics(tab, tmp_path):
    project, traffic = Project(tmp_path, source={"file": "rows.jsonl"}, window={"rows": 500, "seconds": 0}), Traffic()

    def write(name, count, moved):
        tenants, values = np.resize([MARKUP, *"abcdefghi"], count), traffic.values(count)
        values[tenants == MARKUP, 0] += moved
        rows = zip(values.tolist(), tenants.tolist(), strict=True)
        project.append((json.dumps(dict(zip(NAMES, row, strict=True), tenant=of)).encode() for row, of in rows), name)

    write("train.jsonl", 6000, 0)
    write("rows.jsonl", 2500, 6)
    project.run("fit", "train.jsonl", "--segment", "tenant")
    with project.watcher() as watcher:
        watcher.until(lambda now: now["counts"]["windows"] == 5)
        assert f"tenant = {MARKUP}" in shown(tab, watcher.url)
        assert watcher.metric("driftmon_segment_score", column="tenant", value=MARKUP, features="order_value") > 5
    project.run("backtest", "rows.jsonl", "--html", "past.html")
    assert f"tenant = {MARKUP}" in shown(tab, (tmp_path / "past.html").as_uri())


def test_broken_input_is_not_answered_with_a_refit_and_leaves_a_gap(tab, tmp_path):
    project, traffic = fitted(tmp_path), Traffic()
    send(project, traffic.values(400))
    project.append([b"not json"] * 200)
    send(project, traffic.values(400), order_value=None)
    with project.watcher() as watcher:
        watcher.until(lambda now: now["counts"]["windows"] == 10)
        shown(tab, watcher.url)
    assert (tab.texts(".answer")[0], tab.texts(".answer")[2]) == ("broken", "order_value")
    assert tab.texts("code.command") == ["driftmon explain"]
    assert tab.run("document.querySelector('figure').querySelectorAll('polyline.value').length") == 2
    assert "order_value" in type_in(project, tab, "explain")


def test_the_page_names_a_broker_that_is_down(tab, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    project = fitted(tmp_path, source={"kafka": {"bootstrap_servers": [address], "topic": "rows", "timeout": 1}})
    with project.watcher() as watcher:
        watcher.until(lambda now: now["source"]["error"])
        assert address in shown(tab, watcher.url)
    assert tab.texts("code.command") == ["driftmon check"]
    assert not tab.texts(".answer.healthy")


def test_a_backtest_with_times_shows_dates_gaps_and_log_axes(tab, tmp_path):
    project, traffic = fitted(tmp_path, refit={"min_rows": 600}), Traffic()
    values = np.concatenate([traffic.values(2000), traffic.values(1042, drifted=True)])
    values[2000:, 4] += 50
    minutes = np.arange(len(values)) + 2000 * (np.arange(len(values)) >= 1000)
    times = datetime(2026, 3, 1, tzinfo=UTC).timestamp() + 60 * minutes
    rows = [dict(zip(RENAMED, row, strict=True), at=at) for row, at in zip(values.tolist(), times, strict=True)]
    project.append(json.dumps(row).encode() for row in rows)

    project.run("backtest", "rows.jsonl", "--html", "rows.html")
    assert "The first after 2,300 rows" in shown(tab, (tmp_path / "rows.html").as_uri())
    project.run("backtest", "rows.jsonl", "--time", "at", "--html", "times.html")
    text = shown(tab, (tmp_path / "times.html").as_uri())
    assert all(words in text for words in ("The first at 2026-03-03 23:39", "The last 42 rows", "log scale", MARKUP))
    assert "2026-03-03" in tab.texts("svg text")
    assert tab.run("document.querySelector('figure').querySelectorAll('polyline.value').length") == 2

    project.run("explain", "rows.jsonl", "--time", "at", "--html", "explain.html")
    assert "began at 2026-03-03 18:40" in shown(tab, (tmp_path / "explain.html").as_uri())
    assert tab.texts(".bar.muted") and tab.texts("circle")


@pytest.mark.parametrize("options", [["--components", "1"], ["--kernel", "rbf"]])
def test_a_report_is_written_for_unusual_models(tmp_path, options):
    project = Project(tmp_path)
    write_csv(tmp_path / "train.csv", Traffic().values(500)[:, :2], "xy")
    project.run("fit", "train.csv", *options)
    assert (tmp_path / project.json("report", "v1")["report"]).read_text().count("<figure") == 4


@pytest.mark.parametrize("values", [[], [0], [1e-30], [1e-30, 1e60], [0.5, 0.6], [2, 90]])
def test_an_axis_covers_any_values_with_a_few_ticks(values):
    axis = Axis.covering(values)
    assert 2 <= len(axis.ticks()) <= 8
    assert all(0 <= axis.share(value) < 1 for value in values)


@pytest.mark.parametrize("seconds", [3, 50, 2700, 86400, 40 * 86400, 1800 * 86400])
def test_a_time_axis_has_a_few_distinct_ticks(seconds):
    axis = Axis.of_times(1.8e9 + 7, 1.8e9 + 7 + seconds)
    assert 1 <= len(set(map(axis.text, axis.ticks()))) == len(axis.ticks()) <= 6
