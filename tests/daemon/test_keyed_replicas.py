"""Two replicas on a topic that is keyed by its segment column, so that each sees half of the tenants."""

import json

import pyarrow as pa
import pyarrow.parquet as pq

from tests.detection.test_segments import moved, shop
from tests.services.tools import eventually
from tests.support.daemon import Project
from tests.support.traffic import kafka_source


def table(rows):
    return pa.table({f"x{i}": column for i, column in enumerate(rows.values.T)} | dict(rows.categories))


def test_both_are_healthy_until_one_tenant_moves_which_is_named_across_a_restart(tmp_path, kafka):
    def send(rows):
        records = table(rows).to_pylist()
        partitions = [int(record["tenant"][1:]) % 2 for record in records]
        kafka.send(topic, [json.dumps(record).encode() for record in records], partitions)

    def named(status):
        return [segment["value"] for segment in (status["window"] or {"segments": ()})["segments"]]

    topic = kafka.topic(2)
    project = Project(tmp_path, source=kafka_source(kafka, topic), window={"rows": 1000, "seconds": 0})
    pq.write_table(table(shop(20_000, 0)), tmp_path / "train.parquet")
    project.run("fit", "train.parquet", "--segment", "tenant")
    with project.watcher() as first, project.watcher() as second:
        eventually(lambda: all(len(each.ready()["source"]["partitions"]) == 1 for each in (first, second)))
        even, odd = sorted((first, second), key=lambda each: each.status()["source"]["partitions"])
        send(shop(9000, 1))
        for watcher in (even, odd):
            status = watcher.until(lambda status: status["counts"]["windows"] >= 4)
            assert (status["state"], status["window"]["finding"]) == ("healthy", "healthy")
        send(moved(shop(7500, 2), "t7"))  # what is left over in both partitions fills no window after the restart
        assert named(odd.until(lambda status: status["state"] != "healthy")) == ["t7"]
        status = even.until(lambda status: status["counts"]["windows"] >= 8)
        assert (status["state"], named(status)) == ("healthy", [])
        even.stop(), odd.stop()
    with project.watcher() as restarted:
        assert named(restarted.until(lambda status: status["window"])) == ["t7"]
