"""Three Kafka brokers on loopback, and what an operator does to them."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from confluent_kafka import KafkaException
from kafka import KafkaAdminClient, TopicPartition
from kafka.protocol.admin.client_quotas import AlterClientQuotasRequest

from monitor.config.kafka import KafkaConfig
from monitor.config.values import Duration
from monitor.sources.kafka.python.internals import Connections
from tests.services.kafka import Broker
from tests.services.tools import eventually

NODES = (1, 2, 3)
PROPERTIES = {
    "offsets.topic.num.partitions": 1,  # whose leader is then the coordinator of every group
    "offsets.topic.replication.factor": 3,
    "auto.leader.rebalance.enable": "false",
}


class Cluster(Broker):
    """Each node is a broker and a controller. As a `Broker`, this is the cluster as its clients see it."""

    def __init__(self, folder, **properties):
        self.nodes = {node: Broker(Path(folder) / str(node)) for node in NODES}
        voters = ",".join(f"{node}@{broker.addresses['CONTROLLER']}" for node, broker in self.nodes.items())
        given = {key.replace("_", "."): value for key, value in properties.items()}
        for node, broker in self.nodes.items():
            broker.properties |= PROPERTIES | given | {"node.id": node, "controller.quorum.voters": voters}
        self.address = ",".join(broker.address for broker in self.nodes.values())

    def start(self):
        """Start the nodes that are not running, and wait until every replica is in sync."""
        with ThreadPoolExecutor() as pool:
            launched = list(pool.map(Broker.launch, [each for each in self.nodes.values() if not each.running]))
        for broker in launched:
            broker.wait()
        eventually(self._in_sync, 120, "every replica is in sync", ignoring=(KafkaException,))
        return self

    def kill(self):
        for broker in self.nodes.values():
            broker.kill()

    def replicated_topic(self, partitions=3):
        """Each node leads one partition in turn, and follows the others."""
        return self.topic(partitions, replicas=[[NODES[(p + i) % 3] for i in range(3)] for p in range(partitions)])

    def leaders(self, topic):
        return {p: each.leader for p, each in self.admin.list_topics(topic, 10).topics[topic].partitions.items()}

    def coordinator(self):
        return self.leaders("__consumer_offsets")[0]

    def reassign(self, topic, replicas):
        """Move each partition to these nodes, and elect the first of them."""
        wanted = {partition: nodes[0] for partition, nodes in enumerate(replicas)}
        with KafkaAdminClient(bootstrap_servers=self.address) as admin:
            admin.alter_partition_reassignments({TopicPartition(topic, p): nodes for p, nodes in enumerate(replicas)})
            eventually(lambda: not admin.list_partition_reassignments())
            eventually(lambda: self._elect(admin, topic, list(wanted)) or self.leaders(topic) == wanted)

    def limit(self, client_id, bytes_a_second):
        """Set a client's `consumer_byte_rate` quota."""
        entry = [("client-id", client_id)], [("consumer_byte_rate", float(bytes_a_second), False)]
        # Neither library's admin client has a call for this.
        with closing(Connections(KafkaAdminClient, KafkaConfig(self.address, "none", timeout=Duration(30)))) as admin:
            (answer,) = admin.ask(AlterClientQuotasRequest(entries=[entry], validate_only=False)).entries
        assert not answer.error_code, answer

    def _elect(self, admin, topic, partitions):
        admin.elect_leaders(0, {topic: partitions}, raise_errors=False)

    def _in_sync(self):
        cluster = self.admin.list_topics(timeout=2)
        partitions = [each for topic in cluster.topics.values() for each in topic.partitions.values()]
        whole = all(each.leader > 0 and len(each.isrs) == len(each.replicas) for each in partitions)
        return len(cluster.brokers) == len(NODES) and whole
