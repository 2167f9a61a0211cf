"""Stores that releases wrote, which must open whole. Never regenerate one."""

import json
import shutil
from pathlib import Path
from typing import NamedTuple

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
from tests.support.stores import messages


class Stored(NamedTuple):
    name: str
    written_in: str
    versions: tuple  # the pin, the anchor and the candidate
    rejected: int
    next_version: str


STORES = [
    Stored("format-1", "/srv/driftmon", ("v2", "v2", "v5"), 1, "v6"),
    Stored("format-2", "/tmp/driftmon", ("v2", "v2", None), 0, "v4"),
]


@pytest.fixture(params=STORES, ids=lambda stored: stored.name)
def stored(request):
    return request.param


@pytest.fixture
def folder(stored, tmp_path):
    return shutil.copytree(Path(__file__).parent / stored.name, tmp_path / "copy")


@pytest.fixture
def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def test_the_ledger_reads_from_first_to_last(stored, folder, expected):
    project = Project(folder)
    assert [entry["event"] for entry in project.json_lines("history", "--all")] == expected["events"]
    status = project.json("status")
    assert (status["version"], status["anchor"], status["candidate"]) == stored.versions
    assert (status["targets"]["corpus"]["rows"], status["targets"]["corpus"]["rejected"]) == (320, stored.rejected)


def test_status_says_what_a_model_of_the_first_format_lacks(stored, folder):
    advised = "v2 was fitted before the distribution signals" in Project(folder).run("status").stdout
    assert advised == (stored.name == "format-1")


@pytest.mark.parametrize("stored", STORES[:1], ids=lambda stored: stored.name)
def test_accept_adds_no_signals_so_the_advice_stays(folder):
    project = Project(folder, source={"file": "rows.jsonl"}, window={"rows": 50})
    project.append(messages(np.load(folder / "rows.npy")[100:] * 2))
    assert project.json("accept", "--reason", "larger orders")["version"] == "v6"
    assert "v6 was fitted before the distribution signals" in project.run("status").stdout


@pytest.mark.parametrize("stored", STORES[1:], ids=lambda stored: stored.name)
def test_a_hold_shared_projections_and_ignored_spans_are_read(folder):
    state = Store(str(folder / "state")).state()
    assert (state.holding.candidate, state.holding.promote_at - state.holding.alerting_since) == ("v3", 1800)
    assert (state.projected_as("v2"), [each.version for each in state.reusable]) == ("v1", ["v3"])
    assert [(span.since, span.until) for span in state.ignored] == [(1_700_000_000, 1_700_003_600)]


def test_every_model_gives_the_answers_that_it_gave(folder, expected):
    rows, store = np.load(folder / "rows.npy"), Store(str(folder / "state"))
    for version, answers in expected["versions"].items():
        model = store.model(version)
        assert model.transform(rows[0]) == pytest.approx(answers["projection"])
        assert model.reconstruction_error(rows[0]) == pytest.approx(answers["error"])
        colours = {name: np.array(["red", "blue"] * 50, dtype=object) for name in model.features.categories}
        findings = [judge(model, Rows(half, colours), DetectConfig()).finding for half in np.split(rows, 2)]
        assert findings == answers["findings"]


def test_the_pinned_projections_match_the_pinned_model(stored, folder):
    model = monitor.load(folder / "state")
    files = [folder / Path(file).relative_to(stored.written_in) for file in model.projections["corpus"]]
    found = pa.concat_tables(map(pq.read_table, files)).sort_by("id")
    raw = pq.read_table(folder / "corpus", filters=[("id", "!=", "b20")]).sort_by("id")
    assert found["id"].to_pylist() == raw["id"].to_pylist()
    np.testing.assert_allclose(found["projection"].to_pylist(), model.transform(raw), atol=1e-4)


def test_work_goes_on_from_it(stored, folder):
    target = {"name": "again", "kind": "parquet", "input": "corpus", "output": "again"}
    project = Project(folder, source={"file": "rows.jsonl"}, reproject=[target])
    assert project.json("rollback")["version"] == "v1"
    assert project.json("fit", "corpus/a.parquet")["version"] == stored.next_version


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
