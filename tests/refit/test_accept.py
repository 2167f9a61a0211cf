"""`driftmon accept`: new limits on the same axes."""

import numpy as np
import pytest

import monitor
from tests.support.stores import Site, drifted, healthy

SHIFT = 2 * np.random.default_rng([0, 1]).normal(size=(3, 10))[0]


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path, corpus=True, refit={"cooldown": 0, "grace": 0})
    site.fit()
    return site


def accept(site, values):
    site.send(values)
    return site.ok("accept", "--reason", "the new normal")


def files(site):
    return {path: path.stat().st_mtime_ns for path in (site.folder / "projected").rglob("*.parquet")}


def test_a_lasting_shift_ends_with_no_reprojection(site):
    assert site.judge(healthy(200, seed=5) + SHIFT).finding == "shifted"
    before, written = monitor.load(site.store), files(site)
    result = accept(site, np.vstack([healthy(1000), healthy(1000, seed=2) + SHIFT]))
    assert (result["outcome"], site.state.pin, site.state.anchor) == ("accepted", "v2", "v2")
    findings = [site.judge(rows).finding for rows in (healthy(200, seed=5) + SHIFT, healthy(200), drifted(200))]
    assert findings == ["healthy", "healthy", "drifted"]
    after = site.assert_whole()
    assert (after.version, after.projections, files(site)) == ("v1", before.projections, written)
    np.testing.assert_array_equal(after.transform(healthy(10)), before.transform(healthy(10)))
    asked = site.ok("history")[-3]
    assert (asked["event"], asked["detail"], asked["reason"]) == ("requested", "accept", "the new normal")
    assert "v1's axes and projections" in site.cli("status")[1]


def test_shared_projections_are_caught_up_kept_and_returned_to(site):
    accept(site, healthy(1000) + SHIFT)
    accept(site, healthy(1000) - SHIFT)
    for mixing in 1, 2:
        site.drift(drifted(1000, mixing=mixing))
    site.add_vectors("b", healthy(30))
    site.ok("sync")
    assert site.later(60, healthy(600) - SHIFT).pin == "v3"
    site.add_vectors("c", healthy(30))
    site.ok("sync")
    assert site.assert_whole().version == "v1"
    assert not any((site.folder / "projected" / name).exists() for name in ("v2", "v3"))


def test_a_rollback_undoes_it(site):
    accept(site, healthy(1000) + SHIFT)
    assert site.ok("rollback")["version"] == site.assert_whole().version == "v1"
    assert site.judge(healthy(200) + SHIFT).finding == "shifted"


def test_rows_that_are_normal_already_accept_the_pin_and_make_no_version(site):
    site.drift(drifted(1000))
    assert accept(site, drifted(600, seed=3))["version"] == "v2"
    assert (site.state.unaccepted, site.versions) == (False, ["v1", "v2"])
    assert site.ok("rollback")["version"] == "v1"


def test_broken_rows_need_an_override(site):
    rows = healthy(1000)
    rows[:, 4] = np.nan
    site.send(rows)
    code, _, error = site.cli("accept", "--reason", "f4 is gone")
    assert (code, "--override quality" in error, site.state.pin) == (1, True, "v1")
    site.ok("accept", "--reason", "f4 is gone", "--override", "quality")
    assert site.judge(rows[:200]).finding == "healthy"


def test_it_needs_a_window_of_rows(site):
    site.send(healthy(150) + SHIFT)
    assert "only 150 rows are retained, and `accept` needs 200" in site.cli("accept", "--reason", "early")[2]
