"""The Compose stack's config and traffic, as local processes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from deploy.compose.traffic import CITIES, FEATURES, orders
from tests.support.daemon import Project
from tests.support.manifests import DEPLOY, read

TRAFFIC = [sys.executable, DEPLOY / "compose" / "traffic.py"]
# As in the image, `driftmon` is on the path.
ENVIRONMENT = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


class Shop(Project):
    """Fitted, with the windows and refits scaled down, and jobs left to a worker as in Kubernetes."""

    def __init__(self, folder, kafka, *more_targets):
        self.kafka, self.topic, self._rng = kafka, kafka.topic(partitions=3), np.random.default_rng(7)
        source = {"bootstrap_servers": [kafka.address], "topic": self.topic, "group_id": self.topic}
        config = json.loads(json.dumps(read("compose/config.yaml")).replace("/data/", ""))
        config["source"]["kafka"] |= source | {"start": "earliest"}
        config["window"] = {"rows": 500, "seconds": 0}
        config["refit"] |= {"min_rows": 2000, "promote_after": 5, "runner": "worker"}
        config["reproject"] += more_targets
        super().__init__(folder, **config)
        subprocess.run([*TRAFFIC, "history", "--rows=10000"], cwd=self.folder, check=True)
        self.run("fit", "corpus/rows.parquet")

    def send(self, count, era=0, **overrides):
        drawn = zip(orders(self._rng, count, era).tolist(), self._rng.choice(CITIES, count), strict=True)
        rows = [dict(zip(FEATURES, row, strict=True), city=city) | overrides for row, city in drawn]
        self.kafka.send(self.topic, [json.dumps(row).encode() for row in rows])
