"""One watcher for each Kafka client, on one topic of a three-broker cluster, with a producer and a record of states."""

import shutil
import threading
import time
from contextlib import ExitStack, suppress

import psutil

from tests.services.tools import eventually
from tests.support.daemon import Project
from tests.support.streams import CLIENTS
from tests.support.traffic import Traffic


class ClusterSite(ExitStack):
    def __init__(self, folder, fitted, cluster, topic=None, **kafka):
        super().__init__()
        self.cluster, self.topic = cluster, topic or cluster.replicated_topic()
        self.projects, self.watchers = {}, {}
        self.states = {client: set() for client in CLIENTS}  # since `settle`
        self.delivered = 0
        self._traffic, self._stopping, self._feeding = Traffic(), threading.Event(), None
        for client in CLIENTS:
            shutil.copytree(fitted.store, folder / client / "state")
            source = {"bootstrap_servers": cluster.address, "topic": self.topic, "group_id": f"{self.topic}-{client}"}
            source |= {"client": client, "start": "earliest", "options": {"client.id": self.client_id(client)}} | kafka
            settings = {"source": {"kafka": source}, "refit": {"mode": "manual", "min_rows": 600, "promote_after": 0}}
            self.projects[client] = Project(folder / client, **fitted.config | settings)
        self.callback(self._stopping.set)

    def client_id(self, client):
        return f"{self.topic}-{client}"

    def watch(self):
        self.watchers = {client: self.enter_context(project.watcher()) for client, project in self.projects.items()}
        threading.Thread(target=self._record_states, daemon=True).start()
        return self

    def feed(self):
        """200 rows a second, over all partitions, until `drain`."""
        stop = threading.Event()
        self.callback(stop.set)
        self._feeding = threading.Thread(target=self._feed, args=(stop,), daemon=True), stop
        self._feeding[0].start()
        return self

    def until(self, condition, seconds=90):
        deadline = time.monotonic() + seconds
        return [watcher.until(condition, deadline - time.monotonic()) for watcher in self.watchers.values()]

    def settle(self):
        self.until(lambda status: status["state"] == "healthy" and status["source"]["lag"] is not None)
        time.sleep(0.3)  # for a state that was read just before
        self.states = {client: set() for client in CLIENTS}
        self._joins = self._count_joins()
        return self

    def flows(self, seconds=90):
        """Wait until both have judged all the rows that are in the topic now, and some more."""
        target = self.delivered + 100
        self.until(lambda status: status["counts"]["scored"] >= target, seconds)

    def drain(self):
        """Stop the producer, and wait until both have committed all but an open window."""
        thread, stop = self._feeding
        stop.set()
        thread.join()
        total = sum(eventually(lambda: self.cluster.ends(self.topic), ignoring=(Exception,)).values())
        self.until(lambda status: status["counts"]["scored"] >= total and status["source"]["lag"] == 0)
        for client in CLIENTS:
            group = f"{self.topic}-{client}"
            eventually(lambda group=group: sum(self.cluster.committed(group, self.topic).values()) > total - 100)
        return total

    def assert_never_stale(self):
        assert self.states == {client: {"healthy"} for client in CLIENTS}, self.logs()

    def assert_undisturbed(self):
        """No change of state, no rejoin, and every row scored exactly once."""
        total = self.drain()
        self.assert_never_stale()
        assert self._count_joins() == self._joins, self.logs()
        assert [watcher.status()["counts"]["scored"] for watcher in self.watchers.values()] == [total, total]

    def usage(self):
        """Each watcher's CPU seconds and open descriptors."""
        processes = {client: psutil.Process(watcher.process.pid) for client, watcher in self.watchers.items()}
        return {client: (sum(each.cpu_times()[:2]), each.num_fds()) for client, each in processes.items()}

    def logs(self):
        return "\n".join(f"{client}:\n{watcher.log[-3000:]}" for client, watcher in self.watchers.items())

    def _count_joins(self):
        return {client: watcher.log.count("reading partitions") for client, watcher in self.watchers.items()}

    def _feed(self, stop):
        def count(error, _):
            self.delivered += not error

        producer = self.cluster.producer(enable_idempotence=True, topic_metadata_refresh_interval_ms=1000)
        partitions = len(self.cluster.leaders(self.topic))
        while not stop.wait(0.1):
            for i, value in enumerate(self._traffic.messages(21)):
                producer.produce(self.topic, value, partition=i % partitions, on_delivery=count)
            producer.poll(0)
        producer.flush(60)

    def _record_states(self):
        while not self._stopping.wait(0.2):
            for client, watcher in self.watchers.items():
                with suppress(OSError, AssertionError):
                    self.states[client].add(watcher.status()["state"])
