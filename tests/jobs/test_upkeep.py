from pathlib import Path

import pytest

from monitor.jobs.triggers import work_due
from monitor.store.reader import load
from monitor.store.records import JobSpec
from monitor.store.status import store_status
from tests.support.stores import CORPUS, Site, drifted, healthy

HOUR, DAY = 3600, 86400


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path, corpus=True, refit={"sync_every": "1h"})
    site.fit()
    site.work()
    return site


def later(site, seconds):
    """Let time pass, with a runner that looks in every hour."""
    for step in [HOUR] * (seconds // HOUR) + [seconds % HOUR]:
        site.clock.offset += step
        site.work()
    assert not work_due(site.ledgered, site.settings)


def exists(model):
    return all(Path(file).exists() for file in model.projections["corpus"])


def test_a_catch_up_that_finds_nothing_writes_nothing_to_the_ledger(site):
    later(site, 2 * DAY)
    before = site.events
    later(site, DAY)
    assert site.events == before
    assert site.clock() - store_status(site.ledgered).targets["corpus"].checked_at < HOUR


def test_a_superseded_snapshot_outlives_its_grace_period_and_no_more(site):
    handed = [load(site.store)]
    for seed in range(2):
        site.add_vectors("a", healthy(100, seed))
        later(site, HOUR)
        handed.append(site.assert_whole())
    assert store_status(site.ledgered).last_job.kind == "fit", "a routine sync hides no outcome"
    later(site, 22 * HOUR)
    assert list(map(exists, handed)) == [True, True, True]
    later(site, 3 * HOUR)
    assert list(map(exists, handed)) == [False, False, True]
    assert len(list((site.store / "generations").iterdir())) == 1


def test_retention_spares_the_pin_the_one_before_and_the_candidate(site):
    for mixing in 1, 2, 3:
        site.fit(drifted(500, mixing=mixing), promote=mixing < 3)
    models = [site.ledgered.model(f"v{number}") for number in (1, 2, 3, 4)]
    later(site, DAY - HOUR)
    assert all(map(exists, models))
    later(site, 2 * HOUR)
    assert list(map(exists, models)) == [False, True, True, True]
    assert site.ledgered.model("v1").projections == {}
    site.ok("rollback", "v1")
    assert site.assert_whole().version == "v1"


def test_a_clock_that_jumps_ahead_does_not_shorten_the_grace_period(site):
    later(site, 2 * DAY)
    handed = load(site.store)
    site.add_vectors("a", healthy(100))
    later(site, 10 * HOUR)
    site.clock.offset += 365 * DAY
    site.add_vectors("b", healthy(100))
    later(site, 0)
    later(site, 14 * HOUR)
    assert exists(handed)
    later(site, 12 * HOUR)
    assert not exists(handed)


def test_a_sync_by_hand_applies_retention_where_no_daemon_runs(site):
    handed = load(site.store)
    site.add_vectors("a", healthy(100))
    site.ok("sync")
    assert exists(handed)
    site.clock.offset += 2 * DAY
    site.submit(JobSpec("sync"))
    site.work()
    assert not exists(handed)


def test_a_runner_that_lacks_a_requested_target_leaves_the_pin(site):
    site.send(drifted(1000))
    site.ok("refit", "--reason", "with the corpus")
    site.configure(**site.config | {"reproject": []})
    site.work()
    assert (site.state.pin, site.state.last.outcome) == ("v1", "failed")
    assert "lacks the target corpus" in site.state.last.detail


def test_a_target_added_later_is_built_at_once(tmp_path):
    site = Site(tmp_path)
    site.fit()
    site.add_vectors("a", healthy(100))
    site.configure(**site.config | {"reproject": [CORPUS]})
    assert "not built yet" in site.cli("status")[1]
    assert work_due(site.ledgered, site.settings)
    later(site, 0)
    site.assert_whole()


def test_a_failing_target_is_shown_is_retried_slowly_and_holds_back_no_other(site):
    bad = CORPUS | {"name": "bad", "input": "other", "output": "other-projected"}
    (site.folder / "other").mkdir()
    (site.folder / "other" / "a.parquet").write_text("not Parquet")
    site.configure(**site.config | {"reproject": [bad, CORPUS]})
    site.add_vectors("b", healthy(10))
    later(site, 0)
    site.assert_whole()
    assert (store_status(site.ledgered).last_job.outcome, site.events.count("failed")) == ("failed", 1)
    later(site, 60)
    assert site.events.count("failed") == 1
    (site.folder / "other" / "a.parquet").write_bytes((site.folder / "corpus" / "b.parquet").read_bytes())
    later(site, HOUR)
    assert (store_status(site.ledgered).last_job.outcome, store_status(site.ledgered).targets["bad"].rows) == (
        "promoted",
        10,
    )


def test_status_names_the_rows_that_could_not_be_projected(site):
    rows = healthy(5)
    rows[3, 0] = float("inf")
    site.add_vectors("odd", rows)
    site.ok("sync")
    _, shown, _ = site.cli("status")
    assert all(words in shown for words in ("1 could not be projected", "ids such as odd3", "_rejected/"))
