"""Stores that releases wrote, which must open whole. Each was written in /srv/driftmon. Never regenerate one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import monitor
from monitor.config.detect import DetectConfig
from monitor.errors import Corrupt
from monitor.model.detector import judge
from monitor.schema.rows import Rows
from monitor.store.store import Store
from monitor.targets.parquet.output import Output
from tests.support.daemon import Project


@pytest.fixture(params=["format-1"])
def folder(request, tmp_path):
    return shutil.copytree(Path(__file__).parent / request.param, tmp_path / "copy")


@pytest.fixture
def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def test_the_ledger_reads_from_first_to_last(folder, expected):
    project = Project(folder)
    assert [entry["event"] for entry in project.json_lines("history", "--all")] == expected["events"]
    status = project.json("status")
    assert (status["version"], status["anchor"], status["candidate"]) == ("v2", "v2", "v5")
    assert (status["targets"]["corpus"]["rows"], status["targets"]["corpus"]["rejected"]) == (320, 1)


def test_status_says_what_a_model_of_the_first_format_lacks(folder):
    advised = "v2 was fitted before the distribution signals" in Project(folder).run("status").stdout
    assert advised == ((folder / "state/models/v2.model").read_bytes()[8] == 1)


def test_every_model_gives_the_answers_that_it_gave(folder, expected):
    rows, store = np.load(folder / "rows.npy"), Store(str(folder / "state"))
    for version, answers in expected["versions"].items():
        model = store.model(version)
        assert model.transform(rows[0]) == pytest.approx(answers["projection"])
        assert model.reconstruction_error(rows[0]) == pytest.approx(answers["error"])
        colours = {name: np.array(["red", "blue"] * 50, dtype=object) for name in model.features.categories}
        findings = [judge(model, Rows(half, colours), DetectConfig()).finding for half in np.split(rows, 2)]
        assert findings == answers["findings"]


def test_the_pinned_projections_match_the_pinned_model(folder):
    model = monitor.load(folder / "state")
    files = [folder / Path(file).relative_to("/srv/driftmon") for file in model.projections["corpus"]]
    stored = pa.concat_tables(map(pq.read_table, files)).sort_by("id")
    raw = pq.read_table(folder / "corpus", filters=[("id", "!=", "b20")]).sort_by("id")
    assert stored["id"].to_pylist() == raw["id"].to_pylist()
    np.testing.assert_allclose(stored["projection"].to_pylist(), model.transform(raw), atol=1e-4)


def test_work_goes_on_from_it(folder):
    target = {"name": "again", "kind": "parquet", "input": "corpus", "output": "again"}
    project = Project(folder, source={"file": "rows.jsonl"}, reproject=[target])
    assert project.json("rollback")["version"] == "v1"
    assert project.json("fit", "corpus/a.parquet")["version"] == "v6"


@pytest.mark.parametrize("name", ["format-1/projected", "format-2-output"])
def test_every_file_of_an_output_passes_its_checksum_until_it_is_damaged(tmp_path, name):
    folder = shutil.copytree(Path(__file__).parent / name, tmp_path / "output")
    output, files = Output(str(folder), "corpus", "", 0), {}
    for path in folder.glob("v*/_work/*.json"):
        if receipts := json.loads(path.read_text()).get("receipts"):
            files[str(path.relative_to(folder))] = ""
            files |= {key: each["source"] for each in receipts.values() for key in each["parts"] + each["rejects"]}
    assert {str(path.relative_to(folder)) for path in folder.rglob("*.parquet")} < files.keys()
    for key, source in files.items():
        (folder / key).write_bytes(output.read(key, source) + b" ")
        with pytest.raises(Corrupt):
            output.read(key, source)
