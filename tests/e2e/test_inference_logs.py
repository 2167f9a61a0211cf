"""A model server's log on real Kafka, by the steps of docs/kserve.md, through a drift to a refit."""

import json

import numpy as np
import pandas as pd

from tests.support.daemon import Project
from tests.support.logs import FORMS, cloud_event
from tests.support.targets import read_files

NAMES, EACH = ["age", "income", "hour", "debt", "score"], 32
RNG = np.random.default_rng(0)
BEFORE, AFTER = RNG.normal(size=(2, 2, 5))


def rows(count, mixing=BEFORE):
    return RNG.normal(size=(count, 2)) @ mixing + 0.2 * RNG.normal(size=(count, 5))


def log(values):
    for part in values.reshape(-1, EACH, len(NAMES)).tolist():
        yield json.dumps(cloud_event(FORMS["instances of arrays"](NAMES, part))).encode()
        yield json.dumps(cloud_event({"predictions": [0] * EACH}, "response")).encode()


def test_from_the_log_to_a_verdict_and_a_refit(tmp_path, kafka):
    topic, letters = kafka.topic(partitions=1), kafka.topic(partitions=1)
    source = {"bootstrap_servers": kafka.address, "topic": topic, "group_id": topic, "start": "earliest"}
    project = Project(
        tmp_path,
        source={"kafka": source | {"dead_letter_topic": letters}},
        model={"scale": "standard", "components": 2},
        window={"rows": 500, "seconds": 0},
        refit={"mode": "manual", "min_rows": 2000, "max_rows": 3200},
        reproject=[{"name": "log", "kind": "topic", "output": "projected"}],
    )
    kafka.send(topic, list(log(rows(6400))))
    assert project.json("fit")["rows"] == 3200
    checked = project.run("check", status=None).stdout
    assert "3,200 rows in the newest 200 messages" in checked and "they are healthy" in checked

    pd.DataFrame(rows(5000), columns=NAMES).to_csv(tmp_path / "train.csv", index=False)
    assert project.json("fit", "train.csv", "--promote")["features"] == NAMES
    one_bad = json.dumps({"instances": [[0, 0, 0, 0, 0], [0, "abc", 0, 0, 0]]}).encode()
    kafka.send(topic, [one_bad])
    with project.watcher() as watcher:
        status = watcher.until(lambda status: status["counts"]["scored"] == 6401)
        assert (status["state"], status["counts"]["skipped"]) == ("healthy", 200)
        assert status["counts"]["invalid"]["not_a_number"] == 1
        kafka.send(topic, list(log(rows(3200, AFTER))))
        watcher.until(lambda status: status["counts"]["scored"] == 9601 and status["state"] != "healthy")
        assert watcher.stop() == 0
    assert kafka.ends(letters) == {0: 1}

    project.run("refit", "--wait", "--reason", "new")  # on 200 offsets, which are fewer than `min_rows`
    origin = project.json("report")["provenance"]
    assert 2000 < origin["rows"] - origin["stored_rows"] <= 3200
    projected = read_files(map(str, (tmp_path / "projected" / "v3").glob("*.parquet")))
    assert len({row["id"] for row in projected}) == 9601


def test_the_budget_counts_rows(tmp_path, kafka):
    topic = kafka.topic(partitions=1)
    source = {"bootstrap_servers": kafka.address, "topic": topic, "group_id": topic, "start": "earliest"}
    project = Project(tmp_path, source={"kafka": source, "max_rows_per_second": 320})
    pd.DataFrame(rows(2000), columns=NAMES).to_csv(tmp_path / "train.csv", index=False)
    project.run("fit", "train.csv")
    kafka.send(topic, list(log(rows(2 * EACH))))
    with project.watcher() as watcher:
        watcher.until(lambda status: status["counts"]["scored"] == 2 * EACH)
        kafka.send(topic, list(log(rows(400 * EACH))))
        status = watcher.until(
            lambda status: status["counts"]["scored"] >= 30 * EACH and status["counts"]["skipped"] > 500
        )
        assert status["counts"]["scored"] < 100 * EACH
