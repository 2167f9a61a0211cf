"""The most telling faults of a three-broker cluster, with short timeouts. cluster_campaign.py has them all."""

from tests.faults import cluster_faults as faults
from tests.faults.cluster_site import ClusterSite
from tests.services.cluster import Cluster
from tests.support.traffic import fitted_project


def test_both_clients_through_elections_a_quota_an_offline_partition_and_a_lost_quorum(tmp_path_factory):
    """One test, so that one cluster serves however the tests are shared out among processes."""
    fitted = fitted_project(tmp_path_factory.mktemp("fitted"))
    # With a quota window of two seconds, throttling begins soon.
    with Cluster(tmp_path_factory.mktemp("cluster"), quota_window_num=3) as cluster:

        def site(topic=None, **kafka):
            return ClusterSite(tmp_path_factory.mktemp("site"), fitted, cluster, topic, timeout="2s", **kafka)

        with site() as each:
            faults.leaders_moved(each)
        with site(cluster.topic(2, replicas=[[1], [1]])) as each:
            faults.quota(each, rate=500_000, megabytes=4)
        topic, node = faults.lone_partition_topic(cluster)
        with site(topic) as each:
            faults.partition_offline(each, node)
        with site() as each:
            faults.quorum_lost(each, outage=0)
