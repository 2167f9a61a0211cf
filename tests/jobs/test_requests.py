from concurrent.futures import ThreadPoolExecutor

import pytest

from monitor.jobs.triggers import Alert, request_refit, work_due
from monitor.refit.onset import Onset
from monitor.store.status import store_status
from monitor.store.store import Store
from tests.support.stores import Site, drifted, healthy, location  # noqa: F401

HOUR, DAY = 3600, 86400


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    site.fit()
    return site


def test_five_replicas_cause_one_job_and_one_promotion(tmp_path, location):  # noqa: F811
    site = Site(tmp_path, corpus=True, store=location, refit={"cooldown": 0})
    site.fit()
    onset, config = site.send(drifted(1000)), site.settings

    def replica(_):
        store = Store(location)
        answer = request_refit(store, config.refit, (), Alert("v1", "drifted", onset, 5.0, ""))
        site.work(store)
        return answer, request_refit(store, config.refit, (), Alert("v1", "drifted", onset, 5.0, ""))

    with ThreadPoolExecutor(5) as pool:
        answers = [answer for pair in pool.map(replica, range(5)) for answer in pair]
    assert sum(answer.startswith("requested") for answer in answers) == 1
    assert site.events.count("fitted") == 1
    assert (site.assert_whole().version, site.state.anchor) == ("v2", "v1")


def test_a_request_waits_for_its_rows_without_a_lease_and_syncs_go_on(tmp_path):
    site = Site(tmp_path, corpus=True)
    site.fit()
    site.send(healthy(2000))
    site.ask(site.send(drifted(999)))
    site.add_vectors("b", healthy(20))
    site.clock.offset += HOUR
    site.work()
    assert (store_status(site.ledgered).job.phase, site.state.waiting.claim) == ("waiting", None)
    assert site.assert_whole().version == "v1"
    site.send(drifted(1))
    site.work()
    assert site.assert_whole().version == "v2"


@pytest.mark.parametrize("jump", [DAY, -DAY])
def test_a_request_whose_rows_never_come_expires(site, jump):
    site.ask(site.send(drifted(10)))
    site.clock.offset += jump
    site.work()
    assert site.state.last.outcome == "expired"
    assert "only 10 rows have come since the drift began" in site.state.last.detail
    assert not work_due(site.ledgered, site.settings)


def test_cooldown_and_budget_bound_automatic_refits(site):
    site.set_refit(max_per_day=2)
    assert site.drift(drifted(1000)).outcome == "promoted"
    onset = site.send(drifted(1000, mixing=2))
    assert "refit.cooldown" in site.ask(onset)
    site.clock.offset += HOUR
    assert site.drift(drifted(1000, mixing=2)).version == "v3"
    site.clock.offset += HOUR
    assert "refit.max_per_day" in site.ask(onset)
    assert site.ok("refit", "--reason", "no bound holds a person back", "--wait")["version"] == "v4"
    site.clock.offset += DAY
    assert site.ask(onset).startswith("requested")


def test_a_clock_that_was_far_ahead_does_not_prolong_the_cooldown(site):
    site.clock.offset = 365 * DAY
    site.drift(drifted(1000))
    site.clock.offset = 0
    assert site.drift(drifted(1000, mixing=2)).outcome == "promoted"


def test_false_requests_neither_flood_the_ledger_nor_lock_out_a_real_one(site):
    onset = site.send(healthy(1000))
    for _ in range(2 * HOUR // 30):
        if site.ask(onset, level=1.0).startswith("requested"):
            site.work()
        site.clock.offset += 30
    assert 2 <= site.events.count("dismissed") <= 12
    assert site.state.spent == ()
    assert "came to nothing" in site.ask(onset, level=1.1)
    assert site.drift(drifted(1000), level=5.0).outcome == "promoted"


def test_requests_that_are_not_allowed_write_nothing(site):
    onset, before = Onset(None, {0: 0}), site.events
    assert "does not list shifted" in site.ask(onset, state="shifted")
    assert "no longer pinned" in request_refit(
        site.ledgered, site.settings.refit, (), Alert("v7", "drifted", onset, 5.0, "")
    )
    site.set_refit(mode="manual")
    assert "manual" in site.ask(onset)
    assert not work_due(site.ledgered, site.settings)
    assert site.events == before


def test_a_pause_cancels_the_request_and_expires(site):
    onset = site.send(drifted(1000))
    site.ask(onset)
    assert site.ok("pause", "--for", "2h", "--reason", "incident")["ended"][0]["outcome"] == "cancelled"
    assert "incident" in site.ask(onset)
    site.clock.offset += 2 * HOUR + 60
    assert not store_status(site.ledgered).paused
    assert site.ask(onset).startswith("requested")


def test_a_cancelled_request_does_not_come_straight_back(site):
    onset = site.send(drifted(1000))
    site.ask(onset)
    site.ok("cancel")
    assert "refit.cooldown" in site.ask(onset)


def test_each_scheduled_time_is_answered_once(site):
    site.set_refit(schedule="0 3 * * *")
    site.send(healthy(1000))
    due = site.clock()
    assert site.schedule(due).startswith("requested")
    site.work()
    assert (site.state.last.outcome, site.state.spent, site.state.setback) == ("dismissed", (), None)
    assert "already" in site.schedule(due)
    site.send(drifted(1000))
    site.schedule(due + 60)
    site.work()
    assert (site.state.pin, site.state.anchor) == ("v2", "v1")
