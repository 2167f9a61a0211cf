"""Every fault of a three-broker cluster, for both clients, under Kafka's and driftmon's default timeouts."""

import time
from contextlib import ExitStack

import pytest

from tests.faults import cluster_faults as faults
from tests.faults.cluster_site import ClusterSite
from tests.services.cluster import Cluster
from tests.support.traffic import fitted_project

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    return fitted_project(tmp_path_factory.mktemp("fitted"))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    defaults = {"broker_session_timeout_ms": 9000, "broker_heartbeat_interval_ms": 2000}
    with Cluster(tmp_path_factory.mktemp("cluster"), **defaults) as running:
        running.committed("first", running.topic())  # which makes the topic of offsets
        yield running


@pytest.fixture
def site(tmp_path, fitted, cluster):
    with ExitStack() as stack:
        yield lambda topic=None, **kafka: stack.enter_context(ClusterSite(tmp_path, fitted, cluster, topic, **kafka))
    cluster.start()


@pytest.mark.parametrize(
    "fault",
    [
        *(faults.leaders_moved, faults.leader_killed, faults.leader_frozen),
        *(faults.coordinator_killed, faults.rolling_restart, faults.quorum_lost),
    ],
)
def test_a_replicated_topic(site, fault):
    fault(site())


@pytest.mark.parametrize("fault", [faults.partition_offline, faults.partition_lost])
def test_a_partition_with_one_replica(site, cluster, fault):
    topic, node = faults.lone_partition_topic(cluster)
    fault(site(topic), node)


def test_a_quota(site, cluster):
    faults.fit_under_a_quota(site(cluster.topic(3, replicas=[[1]] * 3)), rate=1_000_000, megabytes=30)


@pytest.mark.parametrize("delay", [0, 1.5])
def test_a_refit_while_a_broker_dies(site, cluster, delay):
    faults.refit_through(site(), lambda: time.sleep(delay) or cluster.nodes[2].kill())


def test_a_refit_while_leaders_move(site, cluster):
    each = site()
    faults.refit_through(each, lambda: [cluster.reassign(each.topic, [[node]] * 3) for node in (1, 2, 3)])
