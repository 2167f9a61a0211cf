import re
from pathlib import Path

import numpy as np
import pytest

from monitor.config.model import ModelConfig
from monitor.model.sizing import LIMITS, MIB, shortfall, watcher_bytes, worker_bytes
from monitor.schema.features import Features
from tests.support.daemon import Project

DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.mark.parametrize(
    ("role", "file"),
    [
        ("watcher", "kustomize/sidecar/sidecar.yaml"),
        ("worker", "kustomize/sidecar/worker.yaml"),
        ("watcher", "helm/driftmon/values.yaml"),
        ("worker", "helm/driftmon/values.yaml"),
    ],
)
def test_the_advice_knows_the_shipped_limits(role, file):
    limits = re.findall(r"limits:.*memory: (\d+)([MG])i", (DEPLOY / file).read_text())
    assert LIMITS[role] in [int(count) * MIB * (1024 if unit == "G" else 1) for count, unit in limits]


@pytest.mark.parametrize(("width", "fits"), [(384, True), (2048, True), (4096, True), (6144, False), (8192, False)])
def test_vectors_of_up_to_4096_values_need_no_advice(width, fits):
    features, recipe, rows = Features((), (("x", width),), ()), ModelConfig(), 2 * max(2**25 // width, 5000)
    assert (shortfall("watcher", watcher_bytes(features, recipe, rows)) is None) == fits
    assert (shortfall("worker", worker_bytes(features, recipe, rows, rows)) is None) == fits


def test_a_small_first_fit_is_sized_for_the_refits_that_follow_it(tmp_path):
    project = Project(tmp_path)
    np.save(tmp_path / "rows.npy", np.random.default_rng(0).standard_normal((30, 8192), np.float32))
    said = project.run("fit", "rows.npy", "--components", 2).stderr
    found = [each for each in project.json("check", status=None)["checks"] if each["name"] == "memory"]
    assert [(each["status"], each["detail"].split()[1]) for each in found] == [
        ("warning", "watcher"),
        ("warning", "worker"),
    ]
    assert all(each["detail"] in said and "`resources.limits.memory` to" in each["detail"] for each in found)
