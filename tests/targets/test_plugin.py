"""Other people's kinds of target, by way of the Qdrant example on the client's local mode. No server is run."""

import tomllib
from contextlib import closing

import pytest
from qdrant_client import QdrantClient, models

import monitor
from monitor.errors import DriftmonError, InputError
from monitor.jobs.adopt import add_model
from monitor.store.store import Store
from tests.services.tools import ROOT
from tests.support.daemon import Project
from tests.support.targets import WIDTH, Interrupted, Place, assert_projects, fence, interrupt, model, vectors

EXAMPLE = ROOT / "examples/qdrant"


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    """What installing the example leaves, and two plug-ins that are broken."""
    entries = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"]["driftmon.targets"]
    entries |= {"absent": "no_such_module:Target", "other": "json:JSONDecoder"}
    (info := tmp_path / "site/example-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: example\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[driftmon.targets]\n" + "".join(f"{k} = {v}\n" for k, v in entries.items()))
    for folder in EXAMPLE, info.parent:
        monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", f"{EXAMPLE}:{info.parent}")


class QdrantPlace(Place):
    def __init__(self, folder):
        super().__init__(folder, {"kind": "qdrant", "path": str(folder / "qdrant"), "collection": "items"})
        with self.client() as client:
            client.create_collection("items", models.VectorParams(size=WIDTH, distance=models.Distance.EUCLID))

    def client(self):
        return closing(QdrantClient(path=self.settings["path"]))

    def _insert(self, rows):
        with self.client() as client:
            client.upsert("items", models.Batch(ids=list(rows), vectors=list(rows.values())))

    def read(self, location):
        with self.client() as client:
            return [(point.id, point.vector) for point in client.scroll(location, limit=1000, with_vectors=True)[0]]


@pytest.fixture
def place(tmp_path):
    place = QdrantPlace(tmp_path)
    place.add(vectors(60))
    return place


def test_promotion_catch_up_and_rollback_go_through_the_plugin(place):
    config = place.config()
    for version in "v1", "v2":
        add_model(Store(config.store), config, model(version), promote=True, reason="a test")
    pinned = monitor.load(config.store)
    assert_projects(place.read(pinned.projections["corpus"]), model("v2"), place.raw)
    [zero, _] = place.add([[0] * WIDTH, *vectors(1, seed=1)])
    with place.client() as client:
        client.delete("items", [3])
    project = Project(place.folder, reproject=[place.settings])
    project.run("rollback")
    pinned, wanted = monitor.load(config.store), {key: row for key, row in place.raw.items() if key not in (3, zero)}
    assert_projects(place.read(pinned.projections["corpus"]), model("v1"), wanted)
    assert "corpus: 60 rows, 1 could not be projected" in project.run("status").stdout


def test_it_is_sampled_stopped_and_swept(place):
    target = place.target(metric="cosine")
    assert (target.name, target.metric, target.check(None, None)) == ("corpus", "cosine", "60 points in items")
    assert target.sample(model().features, 50).shape == (50, WIDTH)
    with pytest.raises(Interrupted):
        target.sync(model(), None, fence(1, check=interrupt))
    kept, later = (target.sync(model(f"v{job}"), None, fence(job)) for job in (2, 4))
    target.sweep([kept], fence(3))
    with place.client() as client:
        assert {each.name for each in client.get_collections().collections} == {"items", kept.location, later.location}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"colection": "a"}, "'colection'; the keys of qdrant are: collection, url"),
        ({"kind": "absent"}, "no_such_module:Target cannot be loaded"),
        ({"kind": "other"}, "not a subclass of monitor.Target"),
        ({"kind": "uninstalled"}, "'uninstalled'; expected one of"),
        ({"metric": "near"}, "expected one of"),
    ],
)
def test_mistakes_are_named(place, settings, message):
    with pytest.raises(InputError, match=message):
        place.target(**settings)


def test_a_plugins_own_error_fails_the_call_and_its_options_stay_secret(place):
    assert "hunter2" not in repr(place.config(api_key="hunter2"))
    with place.client(), pytest.raises(DriftmonError, match="'corpus': its plug-in raised RuntimeError; see the log"):
        place.target().check(None, None)
