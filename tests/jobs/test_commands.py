import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from monitor.cli.times import record_time
from monitor.jobs import operations
from monitor.jobs.client import submit_job, wait_for_job
from monitor.refit.onset import Onset
from monitor.store.records import JobSpec
from monitor.store.store import Store
from tests.support.stores import ANN, Site, drifted, healthy, messages


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path, corpus=True, refit={"cooldown": 0})
    site.fit()
    return site


def test_a_forced_refit_needs_no_daemon_and_tells_its_story(site):
    site.send(drifted(1000))
    site.ask(Onset(None, {0: 900}))
    done = site.ok("refit", "--reason", "new [b]catalogue[/b]", "--wait")
    assert (done["outcome"], done["version"], site.assert_whole().version) == ("promoted", "v2", "v2")
    now = site.ok("status")
    assert (now["version"], now["anchor"], now["job"], now["paused"]) == ("v2", "v2", None, False)
    assert now["projections"] == site.assert_whole().projections
    last = site.ok("history", "--last", "1")[0]
    assert (last["event"], last["version"], last["reason"]) == ("promoted", "v2", "new [b]catalogue[/b]")
    assert "@" in last["actor"]
    story = site.cli("history")[1]
    assert all(words in story for words in ("new [b]catalogue[/b]", "cancelled: superseded by", "recall@10"))
    assert len(site.ok("history", "--all")) == len(site.events) > len(site.ok("history"))


def test_two_people_forcing_a_refit_at_once_get_one_job(site):
    site.send(drifted(1000))
    spec, seen = JobSpec("refit"), site.ledgered.ledger.head()
    jobs = [submit_job(site.ledgered, spec, lambda *at: operations.submit(*at, spec, ANN)) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda job: wait_for_job(Store(site.settings.store), site.settings, job, True), jobs)
    slow = submit_job(site.ledgered, spec, lambda *at: operations.submit(*at, spec, ANN), seen)
    assert first == second == wait_for_job(site.ledgered, site.settings, slow, True)
    assert (first.outcome, site.events.count("fitted")) == ("promoted", 1)


def test_a_different_order_is_refused_while_a_persons_job_is_in_hand(site):
    site.send(drifted(1000))
    assert site.ok("refit", "--reason", "first")["outcome"] == "requested"
    code, _, error = site.cli("refit", "--reason", "second", "--override", "recall")
    assert code == 1
    assert "first" in error
    assert site.ok("cancel")["ended"][0]["outcome"] == "cancelled"
    assert site.cli("cancel")[0] == 1


def test_too_few_rows_is_refused_before_anything_is_written(site):
    site.send(drifted(999))
    before = site.events
    code, out, error = site.cli("refit", "--reason", "early", "--json")
    assert (code, json.loads(out)["outcome"], site.events) == (1, "refused", before)
    assert "only 999 rows are retained, and a refit needs 1,000" in error


def test_a_dry_run_shows_the_gates_and_changes_nothing(site):
    site.send(healthy(1000))
    before = {path: path.stat().st_mtime_ns for path in site.folder.rglob("*")}
    preview = site.ok("refit", "--dry-run")
    assert preview["outcome"] == "would_promote"
    assert [gate["result"] for gate in preview["gates"]] == ["skipped", "passed", "skipped", "skipped", "passed"]
    assert preview["gates"][0]["detail"].startswith("would fail")
    assert {path: path.stat().st_mtime_ns for path in site.folder.rglob("*")} == before


def test_with_a_worker_the_command_only_requests_and_says_when_nobody_comes(site):
    site.set_refit(runner="worker", lease="1s")
    site.send(drifted(1000))
    code, _, error = site.cli("refit", "--reason", "go", "--wait")
    assert (code, site.state.job.claim) == (1, None)
    assert "no worker has taken job" in error
    site.work()
    assert site.state.pin == "v2"


def test_rollbacks_catch_up_go_further_back_each_time_and_pause(site):
    site.drift(drifted(1000))
    site.ok("promote")
    site.drift(drifted(1000, mixing=2))
    site.add_vectors("b", drifted(30))
    assert site.ok("rollback", "--reason", "bad results")["outcome"] == "rolled_back"
    assert (site.assert_whole().version, site.state.anchor) == ("v2", "v2")
    assert "rollback: bad results" in site.ask(Onset(None, {0: 0}))
    assert site.ok("rollback")["version"] == site.assert_whole().version == "v1"
    assert site.cli("rollback")[0] == 1
    assert [site.ok("resume")["outcome"] for _ in range(2)] == ["resumed", "unchanged"]


def test_a_rollback_is_the_way_out_of_a_damaged_version(site):
    site.drift(drifted(1000))
    (site.store / "models" / "v2.model").write_text("junk")
    (site.store / site.state.generations("v2")["corpus"].key).write_text("junk")
    assert site.cli("status")[0] == 1
    assert site.ok("rollback")["version"] == site.assert_whole().version == "v1"
    assert "damaged" in site.ok("status")["last_job"]["detail"]


def test_promote_accepts_what_was_pinned_automatically(site):
    site.drift(drifted(1000))
    assert "nobody has accepted v2" in site.cli("status")[1]
    assert [site.ok("promote")["outcome"] for _ in range(2)] == ["accepted", "unchanged"]
    assert site.state.anchor == "v2"


def test_a_bare_command_line_cannot_leave_projections_behind(site):
    site.drift(drifted(1000))
    site.configure(store="state")
    code, _, error = site.cli("rollback")
    assert (code, site.state.pin) == (2, "v2")
    assert "--config" in error
    assert site.ok("pause")["outcome"] == "paused"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["refit"], "--reason"),
        (["refit", "--reason", " "], "plain text"),
        (["refit", "--reason", "\x1b[2J"], "plain text"),
        (["refit", "--reason", "x", "--override", "better"], "quality or recall"),
        (["refit", "--reason", "x", "--since", "yesterday"], "--since is 'yesterday'"),
        (["refit", "--reason", "x", "--since", "1h", "--until", "2h"], "is not before"),
        (["refit", "--reason", "x", "--since", "1h"], "--since goes by record time"),
        (["refit", "--reason", "x", "--until", "1h"], "--until goes by record time"),
        (["pause", "--for", "2"], "--for is '2'"),
        (["promote", "v9"], "no version v9"),
        (["rollback", "../v1"], "not a version"),
    ],
)
def test_bad_usage_is_named_and_writes_nothing(site, arguments, message):
    before = site.events
    code, _, error = site.cli(*arguments)
    assert (code, site.events) == (2, before)
    assert message in error


def test_no_command_creates_a_store_by_a_mistyped_path(tmp_path):
    site = Site(tmp_path)
    assert [site.cli(name)[0] for name in ("status", "history", "pause", "cancel", "sync")] == [0, 0, 2, 2, 2]
    assert not site.store.exists()


def test_times_as_people_type_them():
    now = 1_800_000_000
    same = ["2027-01-15T07:00Z", "2027-01-15 07:00", "2027-01-15T08:00+01:00", "1h", "1799996400"]
    assert {record_time(text, "--since", now) for text in same} == {now - 3600}


def test_since_and_until_leave_an_incident_out(tmp_path, kafka):
    topic = kafka.topic(partitions=2)
    site = Site(tmp_path, source={"kafka": {"bootstrap_servers": [kafka.address], "topic": topic}})
    site.fit()
    incident = drifted(600, mixing=5) * 100
    rows, began = np.vstack([incident, drifted(1200), incident]), int(time.time()) - 3000
    times = [began + i for i in range(len(rows))]
    kafka.send(topic, messages(rows), partitions=[i % 2 for i in range(len(rows))], times=times)
    site.ok("refit", "--reason", "x", "--wait", "--since", str(began + 600), "--until", str(began + 1800))
    assert site.ledgered.model("v2").provenance.ranges == {0: (300, 800), 1: (300, 800)}
    assert site.judge(drifted(200, seed=8)).finding == "healthy"


def test_status_and_requests_import_nothing_heavy(site):
    script = (
        "import sys, monitor.cli.control, monitor.cli.refit, monitor.cli.ignore, monitor.cli.worker\n"
        "import monitor.jobs.triggers\n"
        "from monitor.cli.status import status_command\n"
        "from monitor.config.load import ConfigFile\n"
        "status_command(ConfigFile(store=sys.argv[1]).load())\n"
        "print({'numpy', 'obstore', 'pyarrow', 'kafka'} & set(sys.modules))"
    )
    out = subprocess.run([sys.executable, "-c", script, site.store], capture_output=True, text=True, check=True).stdout
    assert "corpus: 300 rows" in out
    assert out.endswith("set()\n")
