"""The long campaign, which `make campaign` runs. Each test has an installation of its own."""

import itertools
from functools import partial

import pytest

from tests.faults import faults
from tests.faults.gate import TROUBLES

pytestmark = pytest.mark.timeout(3600)


@pytest.mark.parametrize(("store", "kills"), [("s3", 175), ("s3", 175), ("folder", 150)])
def test_kills_at_random(open_site, store, kills):
    site = open_site(store)
    while left := kills - site.fleet.kills:
        faults.kill_at_random(site, min(left, site.random.randint(4, 16)))


@pytest.mark.parametrize("fault", [faults.kill_at, faults.freeze_at])
def test_every_step_of_a_job(open_site, fault):
    site = open_site("s3")
    for step in itertools.takewhile(partial(fault, site), range(60)):
        site.say(f"that was step {step}")
    assert len(site.steps) > faults.STEPS + 2, "the steps of the sync that follows a promotion were not reached"


@pytest.mark.parametrize("fault", [faults.kill_in_a_return, faults.kill_in_an_accept])
def test_every_step_of_a_return_and_of_an_accept(open_site, fault):
    site = open_site("s3")
    for step in itertools.takewhile(partial(fault, site), range(60)):
        site.say(f"that was step {step}")
    assert len(site.steps) >= 3


def test_the_broker_and_the_topic(open_site):
    site = open_site("s3", own_broker=True)
    harms = [faults.broker_down_at_start, faults.broker_restarted, faults.broker_stalled, faults.retention_first]
    harms += [faults.rebalance, faults.partitions_added, faults.topic_made_again] * 2
    for harm in site.random.sample(harms, len(harms)):
        harm(site)


def test_the_bucket_and_the_database(open_site):
    site = open_site("s3")
    harms = [partial(faults.store_failing, trouble=trouble) for trouble in TROUBLES]
    harms += [faults.store_corrupted, faults.wrong_paths, faults.crowded_http]
    harms += [faults.postgres_restarted, faults.roll_back] * 3
    for harm in site.random.sample(harms, len(harms)):
        harm(site)


def test_a_folder_and_a_clock(open_site):
    site = open_site("folder", own_clock=True)
    harms = [partial(faults.clock_jump, offset=offset) for offset in (200000, -200000, 7200, -7200)]
    harms += [faults.store_corrupted, faults.roll_back, faults.kill_at, faults.freeze_at]
    for harm in site.random.sample(harms, len(harms)):
        harm(site)


def test_a_kill_under_the_default_lease_and_timeouts(open_site):
    faults.kill_at(open_site("s3", quick=False), step=faults.STEPS // 2)
