"""People hear first: an automatic refit's candidate waits out `refit.promote_after`."""

import numpy as np
import pytest

from monitor.jobs.triggers import work_due
from monitor.store.records import JobSpec
from tests.support.stores import Site, drifted, healthy

WAIT = 1800


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path, corpus=True, refit={"promote_after": WAIT})
    site.fit()
    return site


@pytest.fixture
def holding(site):
    site.drift(drifted(1000))
    assert (site.state.pin, site.state.holding.candidate) == ("v1", "v2")
    return site


def test_the_candidate_is_ready_at_once_and_pinned_only_after_the_wait(holding):
    site, job = holding, holding.ok("status")["job"]
    assert (job["phase"], job["promote_at"]) == ("holding", pytest.approx(job["requested_at"] + WAIT))
    assert site.state.generations("v2")["corpus"].rows == 300
    assert "v2 is pinned in " in site.cli("status")[1]
    assert site.later(WAIT - 100, drifted(600, seed=3)).pin == "v1"
    site.add_vectors("b", drifted(30))
    assert (site.later(100).pin, site.state.last.outcome) == ("v2", "promoted")
    site.assert_whole()
    assert site.ok("status")["unaccepted"]


def test_a_hold_needs_no_job_process_between_reviews(holding):
    store, config = holding.ledgered, holding.settings
    assert not work_due(store, config)
    holding.clock.offset += 5
    assert not work_due(store, config)
    assert work_due(store, config, news_at=holding.clock())


def test_the_wait_for_rows_counts_towards_it(site):
    site.ask(site.send(drifted(600)))
    assert site.later(WAIT - 60, drifted(400, seed=3)).holding
    assert site.later(60).pin == "v2"


def test_the_wait_begins_again_for_a_change_that_replaced_the_one_which_alerted(site):
    site.ask(site.send(drifted(600, mixing=2)))
    site.later(2 * WAIT, np.vstack([healthy(1000), drifted(1500)]))
    assert site.later(WAIT - 60).pin == "v1"
    assert site.later(60).pin == "v2"


def test_a_shift_pages_nobody_until_it_holds_so_its_wait_counts_from_then(site):
    site.set_refit(triggers=["shifted"])
    rows = healthy(1000, seed=4) + 2 * np.random.default_rng([0, 1]).normal(size=(3, 10))[0]
    site.ask(site.send(rows[:600]), state="shifted")
    assert site.later(2 * WAIT, rows[600:]).holding
    assert site.later(WAIT - 60).pin == "v1"
    assert site.later(60).pin == "v2"


def test_a_sync_does_not_hide_a_hold(holding):
    holding.submit(JobSpec("sync"))
    job = holding.ok("status")["job"]
    assert (job["phase"], job["promote_at"]) == ("holding", holding.state.holding.promote_at)


def test_a_bare_promote_does_not_choose_between_an_unaccepted_pin_and_a_held_candidate(holding):
    holding.later(WAIT)
    holding.set_refit(cooldown=0)
    holding.drift(drifted(1000, mixing=2))
    code, _, error = holding.cli("promote")
    assert (code, "v2 accepts the pin, and v3 pins the candidate" in error) == (2, True)
    assert holding.ok("promote", "v2")["ended"][0]["version"] == "v3"


def test_a_change_that_passes_ends_the_hold_at_once(holding):
    state = holding.later(60, healthy(600))
    assert (state.pin, state.waiting, state.last.outcome) == ("v1", None, "dismissed")


def test_a_change_that_has_only_just_passed_is_not_pinned(holding):
    assert holding.later(WAIT, healthy(200)).holding
    assert holding.later(60, healthy(400, seed=2)).last.outcome == "dismissed"


@pytest.mark.parametrize(
    ("rows", "why"), [(drifted(600, mixing=2), "changed again"), (drifted(600) * ([1000] + [1] * 9), "broke")]
)
def test_a_candidate_that_the_rows_have_left_is_not_pinned(holding, rows, why):
    state = holding.later(WAIT, rows)
    assert (state.pin, state.last.outcome) == ("v1", "rejected")
    assert why in state.last.detail


def test_promote_pins_it_now_as_the_anchor(holding):
    assert holding.ok("promote")["version"] == holding.assert_whole().version == "v2"
    assert (holding.state.anchor, holding.state.waiting) == ("v2", None)


@pytest.mark.parametrize("command", ["cancel", "pause"])
def test_cancel_and_pause_drop_it(holding, command):
    assert holding.ok(command)["ended"][0]["outcome"] == "cancelled"
    assert holding.later(WAIT).pin == "v1"
    assert holding.ask(holding.send(drifted(1000))).startswith("no refit")


def test_a_forced_refit_does_not_wait(holding):
    assert holding.ok("refit", "--reason", "now", "--wait")["outcome"] == "promoted"
    assert (holding.state.pin, holding.state.anchor) == ("v3", "v3")


def test_a_scheduled_refit_during_a_drift_waits_too(site):
    site.send(drifted(1000))
    site.schedule()
    assert site.later(0).holding
    assert site.later(WAIT).pin == "v2"


def test_the_pin_is_caught_up_and_the_candidate_kept_during_a_hold(holding):
    holding.set_refit(grace=0, sync_every=1)
    holding.add_vectors("b", drifted(30))
    for _ in range(3):
        holding.later(5)
    assert holding.assert_whole().version == "v1"
    assert holding.state.generations("v2")
