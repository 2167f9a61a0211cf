"""The demo's generated orders, as files and messages."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from monitor.cli.demo.orders import NAMES, messages, orders
from tests.support.daemon import Project


class Traffic:
    def __init__(self, seed=0):
        self._random = np.random.default_rng(seed)

    def values(self, count, drifted=False):
        return orders(self._random, count, drifted)

    def messages(self, count, drifted=False):
        return messages(self.values(count, drifted))

    def columns(self, count, drifted=False):
        return dict(zip(NAMES, self.values(count, drifted).T, strict=True))

    def parquet(self, path, count):
        pq.write_table(pa.table({"id": np.arange(count), **self.columns(count)}), path)


def write_csv(path, values, names=NAMES):
    np.savetxt(path, values, fmt="%.6g", delimiter=",", header=",".join(names), comments="")


def fitted_project(folder, **config):
    """A project whose v1 is fitted on healthy orders. By default it watches rows.jsonl in windows of 100."""
    defaults = {"source": {"file": "rows.jsonl"}, "window": {"rows": 100, "seconds": 0}, "refit": {"min_rows": 600}}
    project = Project(folder, **defaults | config)
    write_csv(project.folder / "train.csv", Traffic(99).values(6000))
    project.run("fit", "train.csv")
    return project


def kafka_source(broker, topic, **settings):
    return {"kafka": {"bootstrap_servers": [broker.address], "topic": topic, "group_id": topic} | settings}
