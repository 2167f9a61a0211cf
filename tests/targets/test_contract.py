"""What every kind of target promises the runner."""

import itertools
import sys

import msgspec
import numpy as np
import pytest

from monitor.errors import InputError, Refused
from monitor.store.generation import Generation
from tests.support.targets import (
    WIDTH,
    Interrupted,
    Place,
    assert_projects,
    fence,
    interrupt,
    model,
    open_place,
    vectors,
)

MUTABLE = ["parquet", "s3", "pgvector", "faiss", "faiss on s3"]
STORING = [*MUTABLE, "topic"]


def on(kinds):
    return pytest.mark.parametrize("place", kinds, indirect=True)


@pytest.fixture
def place(request, tmp_path):
    if request.param == "command":
        return Place(tmp_path, {"kind": "command", "command": [sys.executable, "-c", ""]})
    place = open_place(request.param, request, tmp_path)
    place.add(vectors(250))
    return place


@on([*STORING, "command"])
def test_a_sync_can_be_recorded_and_repeated(place):
    target = place.target()
    assert target.check(model().features, None)
    first = target.sync(model(), None, fence(1))
    recorded = msgspec.json.decode(msgspec.json.encode(first), type=Generation)
    assert recorded.version == "v1"
    assert not target.behind(recorded)
    assert target.sync(model(), recorded, fence(2)) == recorded
    for job in (3, 4):
        target.publish(recorded, fence(job))
        target.sweep([recorded], fence(job))
    assert not target.behind(recorded)


@on([*STORING, "command"])
def test_a_lost_lease_stops_a_sync(place):
    with pytest.raises(Interrupted):
        place.target().sync(model(), None, fence(check=interrupt))


@on(STORING)
def test_every_row_is_projected_and_the_raw_data_is_untouched(place):
    before, seen = place.raw_state(), []
    generation = place.target().sync(model(), None, fence(progress=lambda *counts: seen.append(counts)))
    assert (generation.rows, generation.rejected, seen[-1]) == (250, 0, (250, 250))
    assert_projects(place.read(generation.location), model(), place.raw)
    place.target().sweep([], fence(2))
    assert not place.exists(generation)
    assert place.raw_state() == before


@on(STORING)
def test_looking_changes_nothing_and_a_sample_comes_from_all_over(place):
    place.add([None, [1, 2], [0] * WIDTH])
    place.target().check(model().features, "store-a")
    sample = place.target().sample(model().features, 60)
    numbers = {tuple(np.float32(row)): name for name, row in place.raw.items() if name < 250}
    drawn = {numbers[tuple(row)] for row in sample}
    assert 50 <= len(drawn) == len(sample) <= 60
    assert {name // 100 for name in drawn} == {0, 1, 2}
    assert not place.written()


@on(STORING)
def test_rows_that_cannot_be_projected_are_reported_by_id(place):
    bad = place.add([None, [1.0, 2.0], [3e38] * WIDTH, [0.0] * WIDTH])
    generation = place.target().sync(model(), None, fence())
    assert (generation.rows, generation.rejected) == (250, 4)
    assert [name.removeprefix("0:") for name in generation.rejected_ids] == ["250", "251", "252", "253"]
    reasons = {250: "no_features", 251: "wrong_length", 252: "out_of_range", 253: "zero_vector"}
    assert place.rejections(generation) == reasons
    assert_projects(place.read(generation.location), model(), {n: x for n, x in place.raw.items() if n not in bad})
    assert not place.target().behind(generation)


@on(STORING)
def test_a_model_that_fits_no_row_is_refused(place):
    with pytest.raises(InputError, match=r"none of the 250 rows.*wrong_length.*9 values"):
        place.target().sync(model(width=9), None, fence())


@on(STORING)
def test_catching_up_writes_only_what_is_new(place):
    target = place.target()
    first = target.sync(model(), None, fence(1))
    before = place.written()
    place.add(vectors(70, seed=1))
    assert target.behind(first)
    second = target.sync(model(), first, fence(2))
    assert_projects(place.read(second.location), model(), place.raw)
    assert set(before) < set(place.written())
    assert not target.behind(second)


@on(STORING)
def test_recent_rows_are_those_written_last(place):
    target = place.target()
    first = target.sync(model(), None, fence(1))
    place.add(vectors(50, seed=1))
    second = target.sync(model(), first, fence(2))
    added = place.add(vectors(30, seed=2))
    recent = target.recent(model().features, target.sync(model(), second, fence(3)), 30)
    assert set(map(tuple, np.float32(recent))) == {tuple(np.float32(place.raw[name])) for name in added}


@on(MUTABLE)
@pytest.mark.parametrize("change", ["update", "delete"])
def test_one_changed_row_is_caught_up(place, change):
    target = place.target()
    first = target.sync(model(), None, fence(1))
    place.update(7, vectors(1, seed=2)[0]) if change == "update" else place.delete(7)
    assert target.behind(first)
    second = target.sync(model(), first, fence(2))
    target.sweep([second], fence(3))
    assert_projects(place.read(second.location), model(), place.raw)


@on(MUTABLE)
def test_changes_during_a_sync_reach_the_next(place):
    target, calls = place.target(), itertools.count()

    def meddle(done, total):
        if next(calls) == 0:
            place.update(1, vectors(1, seed=3)[0])
            place.delete(120)
            place.add(vectors(60, seed=4))

    generation = target.sync(model(), None, fence(1, progress=meddle))
    if target.behind(generation):
        generation = target.sync(model(), generation, fence(2))
    assert_projects(place.read(generation.location), model(), place.raw)


@on(STORING)
def test_versions_stand_side_by_side_until_swept(place):
    target = place.target()
    old, new = (target.sync(model(f"v{job}"), None, fence(job)) for job in (1, 2))
    target.sweep([old, new], fence(3))
    assert_projects(place.read(old.location), model("v1"), place.raw)
    target.sweep([new], fence(4))
    assert not place.exists(old)
    assert_projects(place.read(new.location), model("v2"), place.raw)


@on(STORING)
def test_a_second_store_or_target_is_refused(place):
    generation = place.target().sync(model(), None, fence())
    before = place.written()
    for target, store, whose in (
        (place.target(), "store-b", "another store"),
        (place.target(name="other"), "store-a", "target 'corpus'"),
    ):
        with pytest.raises(Refused, match=whose):
            target.check(model().features, store)
        with pytest.raises(Refused, match=whose):
            target.sync(model("v2"), None, fence(9, store=store))
        with pytest.raises(Refused, match=whose):
            target.sweep([], fence(9, store=store))
    assert place.written() == before
    assert place.exists(generation)


@on(STORING)
def test_a_runner_that_wakes_after_a_takeover_harms_nothing(place):
    """Its lease never notices, and it wants to keep nothing."""
    target, stale = place.target(), fence(2)
    target.sync(model(), None, fence(1))
    place.add(vectors(5, seed=5))
    current = target.sync(model(), None, fence(3))
    expected = dict(place.raw)
    place.add(vectors(5, seed=6))
    for wake in (lambda: target.sweep([], stale), lambda: target.sync(model(), None, stale)):
        try:
            wake()
        except Refused as error:
            assert "taken over" in str(error)
    assert_projects(place.read(current.location), model(), expected)
