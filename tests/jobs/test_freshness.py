"""Refreshes between syncs, and what the status says of how stale a target may be."""

import sys
import threading

import pytest

from monitor.jobs.adopt import add_model
from monitor.jobs.freshness import Refresher, refresh_due
from monitor.jobs.worker import serve_inline
from monitor.store.status import store_status
from monitor.targets.registry import open_targets
from tests.services.tools import eventually
from tests.support.stores import Site, healthy
from tests.support.targets import PgvectorPlace, assert_projects, model, vectors


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path, corpus=True)
    site.fit()
    site.work()
    return site


def refresher(site, every=20):
    [target] = open_targets(site.settings)
    return Refresher(site.ledgered, target.name, target, every, 900)


def status(site):
    return store_status(site.ledgered).targets["corpus"]


def age(site):
    return site.clock() - status(site).current_at


def test_a_new_file_is_caught_up_and_the_age_is_true_throughout(site):
    ours = refresher(site)
    site.clock.offset += 100
    assert age(site) > 100, "nobody has looked"
    assert ours.step()
    assert (age(site) < 10, status(site).behind, status(site).interval) == (True, False, 20)
    site.add_vectors("b", healthy(10))
    site.clock.offset += 100
    ours.step()
    assert (age(site) > 100, status(site).behind) == (True, True)
    swept = site.state.swept
    site.work()
    assert (age(site) < 10, status(site).behind, status(site).rows) == (True, False, 310)
    assert site.state.swept == swept, "a catch-up does not sweep each time"
    site.assert_whole()


def test_one_runner_refreshes_until_it_stops_or_falls_silent(site):
    first, second, stop = refresher(site), refresher(site), threading.Event()
    assert refresh_due(site.ledgered, site.settings)
    assert (first.step(), second.step(), refresh_due(site.ledgered, site.settings)) == (True, False, False)
    site.clock.offset += 60
    assert (second.step(), first.step()) == (True, False)
    stop.set()
    second.run(stop)
    assert first.step()


def test_a_file_that_no_sync_can_read_does_not_flood_the_ledger(site):
    (site.folder / "corpus/b.parquet").write_text("not Parquet")
    ours = refresher(site, every=600)
    for _ in range(4):
        ours.step()
        site.work()
    assert (site.events.count("failed"), status(site).behind) == (1, True)


def test_a_target_that_cannot_be_read_grows_stale_and_says_why(site):
    (site.folder / "corpus/a.parquet").unlink()
    site.clock.offset += 100
    refresher(site).step()
    assert age(site) > 100
    assert "cannot be checked: target 'corpus': there is no Parquet file" in site.cli("status")[1]


def test_a_watchers_child_stays_only_while_it_is_needed(site):
    site.configure(**site.config | {"reproject": [site.config["reproject"][0] | {"refresh_every": "1s"}]})
    stop = threading.Event()
    child = threading.Thread(target=serve_inline, args=(site.settings, stop))
    child.start()
    try:
        eventually(lambda: not refresh_due(site.ledgered, site.settings))
        serve_inline(site.settings, threading.Event())  # another replica's, which returns
        site.add_vectors("b", healthy(10))
        eventually(lambda: status(site).rows == 310 and not site.state.job)
        assert child.is_alive()
    finally:
        stop.set()
        child.join()
    assert refresh_due(site.ledgered, site.settings)


def test_pgvector_is_followed_with_no_job_and_the_full_comparison_still_guards_it(tmp_path, postgres):
    place = PgvectorPlace(tmp_path, postgres)
    place.add(vectors(50))
    site = Site(tmp_path, reproject=[place.settings], source={})
    add_model(site.ledgered, site.settings, model(), promote=True, reason="a test")
    site.work()
    ours, events = refresher(site), site.events
    for tampered in False, True:
        site.clock.offset += 900
        place.add(vectors(5, seed=1))
        ours.step()
        assert (status(site).rows, age(site) < 10) == (len(place.raw), True)
        place.add(vectors(5, seed=2))
        if tampered:
            place.run("UPDATE items_projected_v1 SET digest = 0, projection = projection + projection WHERE id = 1")
        site.work()
        assert (site.events == events) != tampered
    assert_projects(place.read("items_projected"), model(), place.raw)


@pytest.mark.parametrize(("catch_up", "runs"), [(True, ["v1:", "v1:1", "v1:1"]), (False, ["v1:"])])
def test_a_command_is_caught_up_routinely(tmp_path, catch_up, runs):
    code = "import os; print('{version}:' + os.environ['DRIFTMON_CATCH_UP'], file=open('runs', 'a'))"
    target = {"name": "corpus", "kind": "command", "command": [sys.executable, "-c", code], "directory": "."}
    site = Site(tmp_path, reproject=[target | {"catch_up": catch_up}])
    site.fit()
    for seconds in 0, 900, 900:
        site.clock.offset += seconds
        site.work()
    assert (tmp_path / "runs").read_text().split() == runs
    assert (age(site) < 60, status(site).interval, status(site).rows) == (catch_up, 900 if catch_up else None, None)
    assert "corpus: current as of" in site.cli("status")[1]


def test_check_says_what_a_view_needs_and_status_how_slowly_it_is_caught_up(tmp_path, postgres):
    place = PgvectorPlace(tmp_path, postgres)
    place.add(vectors(50))
    place.run("CREATE VIEW shown AS SELECT * FROM items")
    site = Site(tmp_path, reproject=[place.settings | {"table": "shown"}])
    add_model(site.ledgered, site.settings, model(), promote=True, reason="a test")
    site.work()
    assert (refresher(site).step(), refresh_due(site.ledgered, site.settings)) == (False, False)
    assert status(site).interval == 900
    assert "items.xmin AS items_xmin" in " ".join(site.run("check", status=None).stdout.split())
