"""The README's own steps, in its order, as a new user would take them."""

import re
import shlex
import subprocess
import sys

from tests.services.tools import ROOT
from tests.support.daemon import Project
from tests.support.traffic import Traffic, write_csv


def blocks(language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (ROOT / "README.md").read_text())


def test_the_readme_leads_from_a_csv_to_a_rollback(kafka, tmp_path):
    project, traffic, topic = Project(tmp_path), Traffic(), kafka.topic(3, name="features")
    write_csv(tmp_path / "train.csv", traffic.values(10_000))
    write_csv(tmp_path / "history.csv", traffic.values(3000))
    (tmp_path / "corpus").mkdir()
    traffic.parquet(tmp_path / "corpus" / "orders.parquet", 2000)
    kafka.send(topic, traffic.messages(6000))
    _, first, second, paged = ([shlex.split(line, comments=True)[1:] for line in b.splitlines()] for b in blocks("sh"))

    for command in first:
        project.run(*command)
    (tmp_path / "config.yaml").write_text(blocks("yaml")[0].replace("127.0.0.1:9092", kafka.address))
    assert second.pop() == ["run"]
    for command in second:
        project.run(*command)
    with project.watcher() as watcher:
        watcher.ready()
        outputs = [project.run(*command).stdout for command in paged]
    assert ("v2 is pinned" in outputs[2], "v1 is pinned" in outputs[3]) == (True, True)
    assert "No change is outside" in outputs[0]

    printed = subprocess.check_output([sys.executable, "-c", blocks("python")[0]], cwd=tmp_path, text=True)
    assert re.match(r"v1 \d+ \['.*\.parquet'\]", printed)
