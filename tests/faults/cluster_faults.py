"""What happens to real clusters, and what both watchers must do meanwhile. Each leaves the cluster whole."""

import time
from concurrent.futures import ThreadPoolExecutor

from tests.services.cluster import NODES
from tests.support.traffic import Traffic


def leaders_moved(site):
    """An election among the replicas, then a move to other brokers."""
    site.watch().feed().settle()
    for replicas in ([[2, 3, 1], [3, 1, 2], [1, 2, 3]], [[1], [1], [2]]):
        site.cluster.reassign(site.topic, replicas)
        site.flows(10)
    site.assert_undisturbed()


def leader_killed(site):
    site.watch().feed().settle()
    site.cluster.nodes[_not_coordinator(site.cluster)].kill()
    _outlast_failover(site)
    site.cluster.start()
    site.assert_undisturbed()


def leader_frozen(site):
    site.watch().feed().settle()
    with site.cluster.nodes[_not_coordinator(site.cluster)].stalled():
        _outlast_failover(site)
    site.cluster.start()
    site.drain()
    site.assert_never_stale()


def coordinator_killed(site):
    """The session may lapse before there is a new coordinator, so a rejoin is allowed."""
    site.watch().feed().settle()
    site.cluster.nodes[site.cluster.coordinator()].kill()
    _outlast_failover(site)
    site.cluster.start()
    site.drain()
    site.assert_never_stale()


def rolling_restart(site):
    site.watch().feed().settle()
    for broker in site.cluster.nodes.values():
        broker.stop()
        site.flows()
        site.cluster.start()
    site.drain()
    site.assert_never_stale()


def quorum_lost(site, stale_within=35, outage=30):
    """The last broker still answers, and still leads a partition."""
    site.watch().feed().settle()
    cluster, before = site.cluster, site.usage()
    for node in (cluster.coordinator(), _not_coordinator(cluster)):
        cluster.nodes[node].kill()
    began = time.monotonic()
    for status in site.until(lambda status: status["state"] == "stale", stale_within):
        assert (status["source"]["up"], status["source"]["lag"]) == (False, None)
    print(f"stale after {time.monotonic() - began:.0f} s")
    time.sleep(0.3)
    site.states = {client: set() for client in site.states}
    time.sleep(max(2, began + outage - time.monotonic()))
    assert all(states == {"stale"} for states in site.states.values()), site.logs()
    for client, (cpu, descriptors) in site.usage().items():
        spent, lasted = cpu - before[client][0], time.monotonic() - began
        print(f"{client}: {spent:.1f} CPU-s in {lasted:.0f} s; {before[client][1]} descriptors, then {descriptors}")
        assert spent < lasted / 5
        assert descriptors < before[client][1] + 10
    cluster.start()
    site.settle().flows()
    site.drain()


def partition_offline(site, node):
    """`node` alone holds partition 1. It is away when the watchers and a fit start."""
    broker = site.cluster.nodes[node]
    broker.stop()
    site.watch().feed()
    with ThreadPoolExecutor() as pool:
        fits = pool.map(lambda project: project.run("fit", status=1).stderr, site.projects.values())
        site.until(lambda status: status["source"]["offline"] == [1] and status["state"] == "healthy")
        assert all(f"partition 1 of '{site.topic}' cannot be read" in said for said in fits)
    assert all(f"partition 1 of '{site.topic}' cannot be read" in each.log for each in site.watchers.values())
    site.cluster.start()
    site.until(lambda status: not status["source"]["offline"])
    site.flows()
    site.drain()


def partition_lost(site, node):
    """`node` alone holds partition 1, and goes away under the watchers."""
    site.watch().feed().settle()
    site.cluster.nodes[node].kill()
    site.until(lambda status: status["source"]["offline"] == [1])
    _outlast_failover(site)
    assert [each.metric("driftmon_source_partitions_offline") for each in site.watchers.values()] == [1, 1]
    site.cluster.start()
    site.until(lambda status: not status["source"]["offline"])
    site.assert_undisturbed()


def quota(site, rate, megabytes):
    """On a topic of one leader. A broker lets ten seconds' worth through before it throttles."""
    for client in site.projects:
        site.cluster.limit(site.client_id(client), rate)
    rows = int(megabytes * 500)
    padded = [value[:-1].ljust(1999) + b"}" for value in Traffic(5).messages(rows)]
    site.cluster.send(site.topic, padded, batch_size=100_000)
    began = time.monotonic()
    site.watch().settle().feed()
    site.until(lambda status: status["counts"]["scored"] >= rows, 300)
    assert time.monotonic() - began > megabytes * 1e6 / rate - 12, "the quota had no effect"
    site.assert_undisturbed()


def fit_under_a_quota(site, rate, megabytes):
    quota(site, rate, megabytes)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda project: project.run("fit", timeout=900), site.projects.values()))


def refit_through(site, harm):
    """`harm` comes just as `refit --wait` takes its first look at the topic."""
    site.cluster.send(site.topic, Traffic(3).messages(6000, drifted=True))
    with ThreadPoolExecutor() as pool:
        refits = pool.map(lambda project: project.run("refit", "--wait", "--reason", "a test"), site.projects.values())
        harm()
        list(refits)
    assert [project.json("status")["version"] for project in site.projects.values()] == ["v2", "v2"]
    site.cluster.start()


def lone_partition_topic(cluster):
    """A topic whose partition 1 has one replica, and that replica's node."""
    node = _not_coordinator(cluster)
    others = [[other] for other in NODES if other != node]
    return cluster.topic(3, replicas=[others[0], [node], others[1]]), node


def _not_coordinator(cluster):
    coordinator = cluster.coordinator()
    return next(node for node in NODES if node != coordinator)


def _outlast_failover(site):
    """Go on for longer than a watcher allows for one."""
    time.sleep(28)
    site.flows()
