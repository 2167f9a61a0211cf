import contextlib
import itertools
from types import SimpleNamespace

import faiss
import numpy as np
import pyarrow as pa
import pytest

import monitor
from monitor.errors import Corrupt, InputError
from monitor.jobs.adopt import add_model
from monitor.jobs.runner import Runner
from monitor.storage.local import Folder
from monitor.store.records import JobSpec
from monitor.targets.faiss.index import Index
from tests.support.stores import Site
from tests.support.targets import (
    FaissPlace,
    assert_projects,
    fence,
    model,
    parquet_bytes,
    vector_array,
    vectors,
    watched,
)


@pytest.fixture
def place(tmp_path):
    place = FaissPlace(tmp_path, tmp_path)
    place.add(vectors(700))
    return place


@pytest.mark.parametrize(
    ("factory", "metric"),
    [("HNSW16", "l2"), ("IVF2,SQ8", "l2"), ("IDMap2,Flat", "l2"), ("Flat", "cosine"), ("Flat", "inner_product")],
)
def test_the_file_finds_the_nearest_ids_by_its_metric(place, factory, metric):
    generation = place.target(factory=factory, metric=metric).sync(model(), None, fence())
    stored = model().transform(np.float32(list(place.raw.values())))
    queries = stored[:100] + np.float32(0.05)
    scores = {
        "l2": -((queries[:, None] - stored) ** 2).sum(axis=2),
        "cosine": queries @ stored.T / np.linalg.norm(stored, axis=1),
        "inner_product": queries @ stored.T,
    }
    found = faiss.read_index(generation.location).search(queries, 1)[1][:, 0]
    assert (found == scores[metric].argmax(axis=1)).mean() >= 0.95


def test_new_files_are_added_to_a_copy_and_the_old_file_stays_as_it_was(place):
    target, seen, before = place.target(), [], dict(place.raw)
    first = target.sync(model(), None, fence(1))
    place.add([*vectors(30, seed=1), None])
    second = target.sync(watched(model(), lambda rows: seen.append(len(rows))), first, fence(2))
    assert (sum(seen), second.rows, second.rejected) == (30, 730, 1)
    assert_projects(place.read(first.location), model(), before)


def test_a_damaged_file_or_a_new_factory_gives_a_new_index(place):
    first = place.target().sync(model(), None, fence(1))
    assert place.target(factory="HNSW8").behind(first)
    with open(first.location, "ab") as file:  # noqa: PTH123
        file.write(b" ")
    assert place.target().behind(first)
    assert_projects(place.read(place.target().sync(model(), first, fence(2)).location), model(), place.raw)


def test_a_corpus_of_duplicates_passes_verification(place):
    place.add(np.repeat(vectors(2, seed=1), 1000, axis=0))
    assert place.target().sync(model(), None, fence()).rows == 2700


@pytest.mark.parametrize(
    ("spoil", "message"),
    [(lambda ids, rows: (ids, -rows), "does not find"), (lambda ids, rows: (ids[1:], rows[1:]), "not hold the ids")],
)
def test_an_index_of_the_wrong_rows_fails_verification(place, monkeypatch, spoil, message):
    add = Index.add
    monkeypatch.setattr(Index, "add", lambda self, *batch: add(self, *spoil(*batch)))
    with pytest.raises(Corrupt, match=message):
        place.target().sync(model(), None, fence())


@pytest.mark.parametrize(
    ("factory", "message"), [("PQ3", "cannot be made for 4 components"), ("IVF4096,Flat", "cannot be trained on 700")]
)
def test_a_factory_that_does_not_suit_is_named(place, factory, message):
    with pytest.raises(InputError, match=message):
        place.target(factory=factory).sync(model(), None, fence())


def test_check_finds_an_unknown_factory(place):
    with pytest.raises(InputError, match="does not know the `factory` 'HNWS32'"):
        place.target(factory="HNWS32").check(None, None)


@pytest.mark.parametrize(
    ("ids", "message"), [(["a"], "of type string"), ([-1], "holds -1"), (pa.array([2**63], pa.uint64()), "holds 92233")]
)
def test_ids_that_faiss_cannot_hold_are_refused(place, ids, message):
    place.input.put("a.parquet", parquet_bytes({"id": ids, "x": vector_array(vectors(1))}))
    with pytest.raises(InputError, match=message):
        place.target().check(model().features, None)


class Died(BaseException):
    """No handler in the runner sees this, just as none sees SIGKILL."""


def test_a_runner_that_dies_after_any_write_leaves_a_whole_pin_and_is_succeeded(tmp_path, monkeypatch):
    create = Folder.create
    for nth in itertools.count():
        (folder := tmp_path / str(nth)).mkdir()
        place, writes = FaissPlace(folder, folder), itertools.count()
        place.add([*vectors(50), None])
        site = Site(folder, reproject=[place.settings])
        add_model(site.ledgered, site.settings, model("v1"), promote=True, reason="a test")
        add_model(site.ledgered, site.settings, model("v2"), promote=True, reason="a test")
        before = dict(list(place.raw.items())[:50])
        added = {key: place.raw[key] for key in place.add(vectors(5, seed=1))}
        site.submit(JobSpec("rollback", version="v1"))

        def fatal(*arguments, nth=nth, writes=writes):
            created = create(*arguments)
            if next(writes) == nth:
                raise Died
            return created

        with monkeypatch.context() as doomed, contextlib.suppress(Died):
            doomed.setattr(Folder, "create", fatal)
            site.work()
            break
        pinned = monitor.load(site.store)
        wanted = before if pinned.version == "v2" else before | added
        assert_projects(place.read(pinned.projections["corpus"]), pinned, wanted)
        site.clock.offset += 60
        runner = Runner(site.ledgered, site.settings, SimpleNamespace(is_set=lambda: False, wait=lambda seconds: False))
        while runner.step():
            pass
        pinned = monitor.load(site.store)
        assert pinned.version == "v1"
        assert_projects(place.read(pinned.projections["corpus"]), pinned, before | added)
    assert nth > 5
