"""Whatever paths the config gives, the user's files are neither changed nor deleted."""

import shutil
from pathlib import Path

import pytest

from monitor.errors import InputError, Refused
from monitor.targets.registry import open_targets
from tests.support.targets import ParquetPlace, fence, load_config, model, vectors


@pytest.fixture
def place(tmp_path):
    place = ParquetPlace(tmp_path, tmp_path)
    place.add(vectors(200))
    return place


def parquet(name, source, output):
    return {"name": name, "kind": "parquet", "input": source, "output": output}


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("data/raw", "is also the input"),
        ("data/x/../raw/", "is also the input"),
        ("data/raw/projected", "is inside the input"),
        ("data", "contains the input"),
        ("link/projected", "is inside the input"),
        ("var/state", "is also the store"),
        ("var/state/ledger", "is inside the store"),
        ("var", "contains the store"),
        ("logs", "contains the source file"),
    ],
)
def test_an_output_may_not_overlap(tmp_path, output, message):
    (tmp_path / "link").symlink_to(tmp_path / "data/raw")
    config = load_config(
        tmp_path, parquet("a", "data/raw", output), store="var/state", source={"file": "logs/rows.jsonl"}
    )
    with pytest.raises(InputError, match=message):
        open_targets(config)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"name": "b", "kind": "topic", "output": "s3://bucket/out/"}, "is also the output of target 'b'"),
        (parquet("b", "s3://bucket/raw", "s3://bucket/out/b"), "contains the output of target 'b'"),
        (parquet("b", "s3://bucket/out/v1", "s3://bucket/b"), "contains the input of target 'b'"),
    ],
)
def test_targets_may_not_overlap(tmp_path, second, message):
    with pytest.raises(InputError, match=message):
        open_targets(load_config(tmp_path, parquet("a", "s3://bucket/raw", "s3://bucket/out"), second))


def test_neighbouring_names_do_not_overlap(tmp_path):
    assert len(open_targets(load_config(tmp_path, parquet("a", "raw", "raw2"), parquet("b", "raw", "raw22")))) == 2


def test_a_sweep_leaves_foreign_files_and_copies_of_ours(place, tmp_path):
    ours = Path(place.target().sync(model(), None, fence(1)).location[0])
    version = tmp_path / "projected/v1"
    foreign = [version / "mine.parquet", ours.with_name(f"part-1-{'0' * 28}.parquet"), version / ours.name]
    for path in foreign:
        shutil.copy(ours, path)
    place.target().sweep([], fence(2))
    assert {tmp_path / "projected" / info.key for info in place.written()} == {
        *foreign,
        version.with_name("_driftmon.json"),
    }


def test_nothing_is_written_through_a_link_in_the_output(place, tmp_path):
    (tmp_path / "projected").mkdir()
    (tmp_path / "projected/v1").symlink_to(tmp_path / "raw")
    before = place.raw_state()
    with pytest.raises(Refused, match="through a link"):
        place.target().sync(model(), None, fence(1))
    place.target().sweep([], fence(2))
    assert place.raw_state() == before


def test_nothing_is_deleted_through_a_link_in_the_output(place, tmp_path):
    generation = place.target().sync(model(), None, fence(1))
    (tmp_path / "projected/v1").rename(tmp_path / "archive")
    (tmp_path / "projected/v1").symlink_to(tmp_path / "archive")
    place.target().sweep([], fence(2))
    assert place.exists(generation)


def test_an_input_may_not_link_into_the_output(place, tmp_path):
    place.target().sync(model(), None, fence(1))
    (tmp_path / "raw/more").symlink_to(tmp_path / "projected")
    with pytest.raises(InputError, match="is linked into the output"):
        place.target().sync(model(), None, fence(2))


def test_an_output_that_is_a_file_is_refused(place, tmp_path):
    (tmp_path / "projected").write_text("mine")
    with pytest.raises(InputError, match="is a file"):
        place.target().sync(model(), None, fence())
    assert (tmp_path / "projected").read_text() == "mine"


def test_a_machine_that_mounts_the_output_elsewhere_sweeps_nothing_that_is_kept(place, tmp_path):
    generation = place.target().sync(model(), None, fence(1))
    (tmp_path / "mount").symlink_to(tmp_path / "projected")
    place.target(output="mount").sweep([generation], fence(2))
    assert place.exists(generation)
