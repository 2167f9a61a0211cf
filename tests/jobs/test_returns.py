"""An automatic refit is undone when its cause ends, and costs no sensitivity."""

import numpy as np
import pytest

from monitor.jobs.state_machine import MAX_ATTEMPTS
from tests.support.factors import factor_rows
from tests.support.stores import Site, drifted, healthy


@pytest.fixture
def site(tmp_path):
    """v2 is pinned, and nobody has accepted it."""
    site = Site(tmp_path, corpus=True, refit={"cooldown": 0, "max_per_day": 100})
    site.fit()
    assert site.drift(drifted(1000)).outcome == "promoted"
    return site


def test_the_pin_goes_back_with_its_projections_caught_up_whatever_the_cooldown(site):
    site.set_refit(cooldown="1d", max_per_day=1)
    site.add_vectors("b", drifted(30))
    assert site.later(60, drifted(600, seed=3)).pin == "v2"
    assert site.later(60, healthy(400)).pin == "v2", "not before `patience` windows"
    state = site.later(60, healthy(200, seed=2))
    assert (state.pin, state.unaccepted, state.lineage, state.last.outcome) == ("v1", False, (), "returned")
    returned = next(entry for entry in site.ledgered.ledger.entries() if entry.event.event == "returned")
    assert returned.state.generations("v1")["corpus"].rows == 330
    assert (site.assert_whole().version, site.versions) == ("v1", ["v1", "v2"])


def test_it_goes_back_though_the_pin_finds_those_rows_healthy(tmp_path):
    def rows(count, seed, third):
        """A third factor, which the anchor's rows lack, leaves them inside the successor's axes."""
        values = factor_rows(count, factors=2, seed=seed)
        return values + third * np.random.default_rng(seed + 100).normal(size=(count, 1)) * np.linspace(-1, 1, 10)

    site = Site(tmp_path)
    site.fit(rows(4000, 0, 0))
    assert site.drift(rows(1000, 1, 0.6)).outcome == "promoted"
    assert site.judge(rows(200, 2, 0)).finding != "drifted"
    assert site.later(60, rows(600, 2, 0)).pin == "v1"


def test_a_change_that_comes_and_goes_ten_times_makes_one_version_and_moves_no_limit(site):
    limits = {}
    for turn in range(10):
        limits.setdefault("v2", site.judge(drifted(200)).readings)
        assert site.judge(drifted(200)).readings == limits["v2"]
        assert site.later(60, healthy(1000, seed=turn + 10)).pin == "v1"
        assert site.judge(healthy(200)).readings == limits.setdefault("v1", site.judge(healthy(200)).readings)
        assert site.drift(drifted(1000, seed=turn + 30)).version == "v2"
    assert (site.later(60, healthy(1000)).pin, site.versions) == ("v1", ["v1", "v2"])
    assert site.events.count("reused") == 10
    site.assert_whole()


def test_a_version_that_is_used_again_waits_as_a_new_one_does(site):
    site.later(60, healthy(600))
    site.set_refit(promote_after=600)
    site.drift(drifted(1000, seed=5))
    assert (site.state.pin, site.state.holding.candidate) == ("v1", "v2")


def test_a_request_that_the_mend_causes_returns_the_pin_and_makes_no_version(site):
    site.ledgered.reviews.record(site.clock() + 1)
    site.ask(site.send(healthy(1000)))
    site.runner().take(site.state.waiting)
    assert (site.state.pin, site.state.last.outcome, site.versions) == ("v1", "returned", ["v1", "v2"])
    assert len(site.state.spent) == 1


def test_slow_reviews_leave_a_turn_for_a_refit(site):
    site.ask(site.send(drifted(1000, mixing=2)))
    runner = site.runner()
    for _ in range(2):
        site.clock.offset += 60
        runner.step()
    assert site.state.pin == "v3"


def test_a_return_ends_a_hold(site):
    site.set_refit(promote_after=600)
    site.drift(drifted(1000, mixing=2))
    job = site.state.holding
    assert (site.later(60, healthy(600)).pin, site.state.waiting) == ("v1", None)
    assert site.ledgered.result(job.id, job.id).outcome == "cancelled"


def test_the_anchor_keeps_its_projections_and_a_bare_rollback_goes_there(site):
    site.set_refit(grace=0)
    for mixing in 2, 3:
        site.drift(drifted(1000, mixing=mixing))
    site.ok("sync")
    assert (site.state.pin, sorted(site.state.versions)) == ("v4", ["v1", "v3", "v4"])
    assert "`driftmon rollback` returns to v1" in site.cli("status")[1]
    assert site.ok("rollback")["version"] == site.assert_whole().version == site.state.anchor == "v1"


@pytest.mark.parametrize("command", ["pause", "promote"])
def test_a_person_can_keep_the_pin_where_it_is(site, command):
    site.ok(command)
    assert site.later(60, healthy(600)).pin == "v2"


def test_accepting_the_pin_ends_a_return_that_is_in_hand(site):
    site.clock.offset += 60
    site.send(healthy(600))
    site.runner().step()
    assert site.state.job.spec.kind == "return"
    site.ok("promote")
    assert (site.later(60).pin, site.state.anchor, site.state.last.outcome) == ("v2", "v2", "cancelled")


def test_a_return_leaves_a_persons_candidate_ready(site):
    site.fit(components=2)
    state = site.later(60, healthy(600))
    assert (state.pin, state.candidate) == ("v1", "v3")


def test_a_return_that_fails_is_tried_again_later_and_not_at_each_review(site):
    site.set_refit(cooldown="1h")
    (site.folder / "corpus" / "bad.parquet").write_text("not Parquet")
    for _ in range(MAX_ATTEMPTS):
        site.later(60, healthy(600))
    results = [result for entry in site.ledgered.ledger.entries() for result in entry.event.ended]
    assert [result.outcome for result in results if result.kind == "return"] == ["failed"]
    (site.folder / "corpus" / "bad.parquet").unlink()
    assert site.later(600).pin == "v1"


def test_a_scheduled_refresh_stays_for_as_long_as_it_fits(tmp_path):
    site = Site(tmp_path, detect={"min_rise": 5})
    site.fit()
    tilted = [healthy(1000, seed) + 0.12 * drifted(1000, seed) for seed in (1, 2)]
    assert site.judge(tilted[0]).finding == "healthy"
    site.send(tilted[0])
    site.schedule()
    assert site.later(0).pin == "v2"
    assert site.later(60, tilted[1]).pin == "v2"


def test_limits_derive_from_the_anchor_and_not_from_a_chain_of_parents(tmp_path):
    def limit_after(name, *changes):
        site = Site(tmp_path / name, refit={"cooldown": 0})
        site.fit()
        for rows in changes:
            assert site.drift(rows).outcome == "promoted"
        return site.judge(drifted(200)).readings["error"].limit

    swell = 1 + 0.15 * np.sin(np.arange(3000) / 40)[:, None]
    unsteady = drifted(3000, mixing=2) * swell
    assert limit_after("chain", unsteady, drifted(1000)) == pytest.approx(
        limit_after("direct", drifted(1000)), rel=0.01
    )
