"""Models that releases wrote, each with rows and what it said of them. Never regenerate one."""

import json
from pathlib import Path

import numpy as np
import pytest

from monitor.model.artefact import dumps, loads
from monitor.model.scoring import score
from monitor.schema.rows import Rows
from tests.support.replay import replay

STORED = sorted(Path(__file__).parent.glob("models-*/*.model"))


def stored_rows(path, model):
    with np.load(path.with_suffix(".npz")) as arrays:
        values = arrays["values"].astype(np.float64 if model.features.numbers else np.float32)
        texts = {name: arrays[name].astype(object) for name in model.features.categories}
        return Rows(values, texts, outputs={name: arrays[name] for name in model.features.outputs})


@pytest.mark.parametrize("rewritten", [False, True])
@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_model_gives_the_scores_and_verdicts_that_it_gave(path, rewritten):
    model, expected = loads(path.read_bytes()), json.loads(path.with_suffix(".json").read_text())
    model = loads(dumps(model)) if rewritten else model
    rows = stored_rows(path, model)
    scores = score(model, rows)
    for name, found in ("error", scores.error), ("t2", scores.t2), ("projection", scores.projection[:, :3]):
        np.testing.assert_allclose(found[::35], expected[name], rtol=1e-4, atol=1e-4)
    for size, verdicts in expected["verdicts"].items():
        for found, then in zip(replay(model, rows, int(size)), verdicts, strict=True):
            assert (found.finding, found.state, list(found.exceeded)) == (
                then["finding"],
                then["state"],
                then["exceeded"],
            )
            assert [[fault.kind, fault.feature] for fault in found.faults] == then["faults"]
            assert list(found.readings) == list(then["readings"])
            for name, reading in found.readings.items():
                assert reading.value == pytest.approx(then["readings"][name][0], rel=1e-4)
                assert [reading.baseline, reading.limit] == pytest.approx(then["readings"][name][1:], rel=1e-9)
