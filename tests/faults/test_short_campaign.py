"""Each kind of fault once. `make campaign` repeats them, at every step of a job and with other seeds."""

from tests.faults import faults
from tests.faults.site import Site


def test_killed_frozen_and_overruled_runners(open_site):
    site = open_site("s3")
    faults.kill_at(site)
    faults.kill_at_random(site, kills=3)
    faults.kill_at(site, cause=faults.forced_refit)
    faults.freeze_at(site)
    faults.roll_back(site)


def test_kills_in_a_hold_a_return_and_an_accept(open_site):
    site = open_site("folder", promote_after=6)
    faults.kill_in_a_hold(site)
    faults.kill_at(site, site.random.randrange(3), Site.mend)
    faults.kill_at(site, site.random.randrange(3), faults.accept)


def test_a_failing_broker(open_site):
    site = open_site("folder", own_broker=True)
    faults.broker_down_at_start(site)
    faults.broker_stalled(site)


def test_a_changing_topic(open_site):
    site = open_site("s3")
    faults.rebalance(site)
    faults.partitions_added(site)
    faults.topic_made_again(site)
    faults.retention_first(site)


def test_a_failing_store_and_database(open_site):
    site = open_site("s3")
    for trouble in "unreachable", "full", "read-only":
        faults.store_failing(site, trouble)
    faults.store_corrupted(site)
    faults.postgres_restarted(site)


def test_a_jumping_clock_crowded_http_and_wrong_paths(open_site):
    site = open_site("folder", own_clock=True)
    faults.clock_jump(site, 200000)
    faults.clock_jump(site, -200000)
    faults.crowded_http(site)
    faults.wrong_paths(site)
