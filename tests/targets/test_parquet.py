import itertools
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import monitor
from monitor.errors import Corrupt, InputError, Unavailable
from monitor.storage.local import Folder
from monitor.targets.parquet import input as parquet_input
from monitor.targets.parquet import shard
from tests.services.tools import ROOT
from tests.support.targets import (
    WIDTH,
    Interrupted,
    ParquetPlace,
    assert_projects,
    fence,
    interrupt,
    model,
    parquet_bytes,
    read_files,
    vector_array,
    vectors,
    watched,
)


@pytest.fixture
def place(tmp_path):
    place = ParquetPlace(tmp_path, tmp_path)
    place.add(vectors(600))
    return place


@pytest.fixture
def single(tmp_path):
    """Projects one file with these columns."""

    def sync(columns, model, previous=None, job=1, options=None, **settings):
        pq.write_table(pa.table(columns), tmp_path / "one.parquet", **options or {})
        target = ParquetPlace(tmp_path, tmp_path).target(input="one.parquet", **settings)
        return target.sync(model, previous, fence(job))

    return sync


def test_partition_folders_are_kept_and_files_hold_two_columns(place):
    generation = place.target().sync(model(), None, fence())
    assert {Path(url).parent.name for url in generation.location} == {"day=0", "day=1"}
    for url in generation.location:
        assert pq.ParquetFile(url).schema_arrow.names == ["id", "projection"]
        assert {row["id"] // 100 % 2 for row in read_files([url])} == {int(Path(url).parent.name[-1])}


@pytest.mark.parametrize(
    "ids",
    [
        pa.array(["007", "7", "é/..", "x"]),
        pa.array(["a", "b", "c", "d"]).dictionary_encode(),
        pa.array(["a", "b", "c", "d"], pa.string_view()),
        pa.array([2**64 - 1, 2**53 + 1, 0, 1], pa.uint64()),
        pa.array([bytes([i]) * 16 for i in range(4)], pa.uuid()),
    ],
    ids=lambda ids: str(ids.type),
)
def test_ids_of_any_type_are_kept(single, ids):
    values = vectors(4)
    values[3, 5] = np.nan
    generation = single({"key": ids, "stored": vector_array(values)}, model(), id="key", vector="stored")
    assert [row["key"] for row in read_files(generation.location)] == ids.to_pylist()[:3]
    assert read_files(generation.rejected_location) == [{"key": ids[3].as_py(), "reason": "not_finite"}]


@pytest.mark.parametrize(("offset", "options"), [(1e4, {}), (0, {"whiten": True}), (0, {"kernel": "rbf"})])
def test_other_kinds_of_model_pass_verification(single, offset, options):
    values = vectors(600) + np.float32(offset)
    other = replace(monitor.fit(values, components=4, **options), version="v1")
    generation = single({"id": np.arange(600), "x": vector_array(values)}, other)
    stored = [row["projection"] for row in read_files(generation.location)]
    np.testing.assert_allclose(stored, other.transform(values.astype(float)), atol=1e-3)


def test_a_row_whose_projection_overflows_is_rejected(single):
    values = vectors(600) * np.float32(1e-12)
    tiny = replace(monitor.fit(values, components=4, scale="standard"), version="v1")
    values[9] = 1e29
    generation = single({"id": np.arange(600), "x": vector_array(values)}, tiny)
    assert read_files(generation.rejected_location) == [{"id": 9, "reason": "out_of_range"}]


def test_a_row_without_an_id_is_reported_by_its_file(single):
    generation = single({"id": [1, None], "x": vector_array(vectors(2))}, model())
    assert generation.rejected_ids == ("(none, in one.parquet from row group 0)",)
    assert read_files(generation.rejected_location) == [{"id": None, "reason": "no_id"}]


def test_named_columns_go_by_name_in_double_precision_with_gaps_filled(single):
    table = pd.DataFrame(vectors(500, width=5).astype(float) + 1e9, columns=list("abcde"))
    named = replace(monitor.fit(table.assign(colour=["red", "blue"] * 250), components=2), version="v1")
    table.loc[3, "b"] = np.nan
    generation = single(table[list("edcba")].assign(id=table.index, note="text"), named)
    filled = table.fillna(dict(zip("abcde", named.pca.mean, strict=True)))
    found = [(row["id"], row["projection"]) for row in read_files(generation.location)]
    assert_projects(found, named, dict(enumerate(filled.to_numpy())))


@pytest.mark.parametrize(("columns", "message"), [(["key", "x"], "`id`.*no column.*id"), (["id", "y"], "no column.*x")])
def test_a_missing_column_is_named(single, columns, message):
    with pytest.raises(InputError, match=message):
        single(dict(zip(columns, [[1], vector_array(vectors(1))], strict=True)), model())


def test_what_is_not_data_is_passed_over_and_data_without_a_suffix_is_not(place, tmp_path):
    raw = tmp_path / "raw"
    (raw / "_temporary").mkdir()
    for name in ("_SUCCESS", "README", ".0.parquet.crc", "_temporary/9.parquet", "notes.txt"):
        (raw / name).write_text("not rows")
    (raw / "day=0/0.parquet").rename(raw / "day=0/000000_0")
    assert_projects(place.read(place.target().sync(model(), None, fence()).location), model(), place.raw)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda raw: (raw / "cut.parquet").write_bytes(b"PAR1 and no footer"), "cut.parquet is not a whole"),
        (shutil.rmtree, "there is no Parquet file"),
        (lambda raw: shutil.copytree(raw / "day=0", raw / "_delta_log"), "Delta"),
    ],
)
def test_an_unfit_input_is_refused_and_the_generation_stands(place, tmp_path, spoil, message):
    generation = place.target().sync(model(), None, fence(1))
    spoil(tmp_path / "raw")
    with pytest.raises(InputError, match=message):
        place.target().sync(model(), generation, fence(2))
    assert_projects(place.read(generation.location), model(), place.raw)


def test_a_resumed_job_does_only_the_unfinished_shards(place):
    calls = []
    failing = watched(model(), lambda rows: interrupt() if len(calls) == 4 else calls.append(len(rows)))
    with pytest.raises(Interrupted):
        place.target(threads=1).sync(failing, None, fence(job=5, epoch=1))
    before, calls = place.written(), []
    counting = watched(model(), lambda rows: calls.append(len(rows)))
    generation = place.target().sync(counting, None, fence(job=5, epoch=2))
    assert len(calls) == 2 + 4  # and four shards are sampled to verify
    assert set(before) < set(place.written())
    assert_projects(place.read(generation.location), model(), place.raw)


def test_files_that_a_reader_holds_stay_as_they_were_while_kept(place):
    first, held = place.target().sync(model(), None, fence(1)), dict(place.raw)
    place.update(7, vectors(1, seed=1)[0])
    second = place.target().sync(model(), first, fence(2))
    place.target().sweep([first, second], fence(3))
    assert_projects(place.read(first.location), model(), held)
    assert len(set(second.location) - set(first.location)) == 1


def test_one_large_row_group_is_cut_into_parts_and_a_rewrite_reuses_the_equal_ones(single, monkeypatch):
    monkeypatch.setattr(shard, "_PART_BYTES", 100_000)
    values = vectors(50_000)
    first = single({"id": np.arange(50_000), "x": vector_array(values)}, model())
    values[-1] += 1
    second = single({"id": np.arange(50_000), "x": vector_array(values)}, model(), first, job=2)
    assert len(second.location) > 2
    assert second.location[:-1] == first.location[:-1]
    found = [(row["id"], row["projection"]) for row in read_files(second.location)]
    assert_projects(found, model(), dict(enumerate(values)))


def test_columns_that_are_read_in_bands_give_the_same_files(single, monkeypatch):
    columns = dict(zip("abcdefghijkl", vectors(900).T, strict=True))
    fitted = replace(monitor.fit(pd.DataFrame(columns), components=4), version="v1")
    columns["id"] = pa.array(np.arange(900), mask=np.arange(900) == 500)
    monkeypatch.setattr(parquet_input, "_BATCH_VALUES", 100 * WIDTH)
    whole = single(columns, fitted, options={"row_group_size": 400})
    monkeypatch.setattr(parquet_input, "_PAGE_MEMORY", 20_000)
    banded = single(columns, fitted, options={"row_group_size": 400}, output="banded")
    assert (banded.rows, banded.rejected) == (899, 1)
    assert read_files(banded.location) == read_files(whole.location)


@pytest.mark.parametrize("failing", [0, 2])
def test_a_part_that_cannot_be_written_fails_its_shard(single, monkeypatch, tmp_path, failing):
    parts, create = itertools.count(), Folder.create

    def fail_once(folder, key, data):
        if key.endswith(".parquet") and next(parts) == failing:
            raise Unavailable("the disk is full")
        return create(folder, key, data)

    monkeypatch.setattr(parquet_input, "_BATCH_VALUES", 100 * WIDTH)
    monkeypatch.setattr(shard, "_PART_BYTES", 1)
    monkeypatch.setattr(Folder, "create", fail_once)
    with pytest.raises(Unavailable, match="the disk is full"):
        single({"id": np.arange(300), "x": vector_array(vectors(300))}, model())
    assert not list(tmp_path.glob("projected/v1/_work/*"))


def test_equal_rows_are_all_kept(single):
    count = 140_000
    columns = {"id": np.zeros(2 * count, int), "x": vector_array(np.ones((2 * count, 12), "f4"))}
    generation = single(columns, model(), options={"row_group_size": count})
    assert len(set(generation.location)) == 2
    assert sum(pq.ParquetFile(url).metadata.num_rows for url in generation.location) == generation.rows == 2 * count


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[::-1])])
def test_a_lost_or_damaged_file_is_made_again(place, damage):
    first = place.target().sync(model(), None, fence(1))
    damage(Path(first.location[2]))
    assert place.target().behind(first)
    assert_projects(place.read(place.target().sync(model(), first, fence(2)).location), model(), place.raw)


def test_wrong_projections_fail_verification(place):
    honest = model()
    faulty = watched(honest, lambda rows: None)
    type(faulty).transform = lambda self, rows: honest.transform(rows) * (1.01 if rows.dtype == np.float32 else 1)
    with pytest.raises(Corrupt, match="verification failed"):
        place.target().sync(faulty, None, fence())


def test_a_shard_that_is_short_of_rows_fails_verification(place, tmp_path):
    place.target().sync(model(), None, fence(epoch=1))
    receipt = next(
        path for path in (tmp_path / "projected/v1/_work").iterdir() if path.read_text().startswith('{"source')
    )
    receipt.write_text(receipt.read_text().replace('"rows":100', '"rows":99'))
    with pytest.raises(Corrupt, match="has 100 rows, but 99 were projected"):
        place.target().sync(model(), None, fence(epoch=2))


def test_a_sweep_that_froze_after_choosing_deletes_nothing_that_a_later_job_made(place):
    """The abandoned generation is built again, byte for byte, between the sweep's listing and its deletions."""
    place.target().sync(model(), None, fence(1))
    checks = []

    def frozen():
        checks.append(place.target().sync(model(), None, fence(3)) if len(checks) == 1 else None)

    place.target().sweep([], fence(2, check=frozen))
    assert_projects(place.read(checks[1].location), model(), place.raw)
    assert not [info for info in place.written() if "part-1-" in info.key]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_memory_does_not_grow_with_a_row_group(tmp_path):
    code = """import pathlib, sys
from tests.support.targets import *
folder = pathlib.Path(sys.argv[1])
generation = ParquetPlace(folder, folder).target(input="one.parquet").sync(model(k=40, width=64), None, fence())
print(generation.rows, pathlib.Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])"""
    block, peaks = pa.table({"id": np.arange(50_000), "x": vector_array(vectors(50_000, width=64))}), []
    for blocks in (6, 30):
        pq.write_table(pa.concat_tables([block] * blocks), tmp_path / "one.parquet", row_group_size=10**7)
        rows, peak = map(int, subprocess.check_output([sys.executable, "-c", code, tmp_path], cwd=ROOT).split())
        assert rows == blocks * 50_000
        peaks.append(peak)
        shutil.rmtree(tmp_path / "projected")
    (tmp_path / "one.parquet").unlink()
    assert peaks[1] < 1.2 * peaks[0]


def test_zero_vectors_that_earlier_rules_let_in_are_taken_out(tmp_path, monkeypatch):
    place = ParquetPlace(tmp_path, tmp_path)
    *_, zero = place.add([*vectors(150), [0] * WIDTH])
    with monkeypatch.context() as earlier:
        earlier.setattr("monitor.targets.project._zero_vectors", lambda *_: [])
        earlier.setattr("monitor.targets.parquet.target.REJECTION_RULES", 1)
        first = place.target().sync(model(), None, fence(1))
    assert (first.rows, place.target().behind(first)) == (151, True)
    second = place.target().sync(model(), first, fence(2))
    assert (place.rejections(second), place.target().behind(second)) == ({zero: "zero_vector"}, False)
    assert first.location[0] == second.location[0], "a file without one is kept"


def test_chosen_columns_are_carried_and_kept_current(tmp_path):
    place, generation = ParquetPlace(tmp_path, tmp_path), None
    for job, (columns, tenants) in enumerate([([], "ab"), (["tenant"], "ab"), (["tenant"], "cb")], 1):
        table = {"id": [1, 2], "x": vector_array(vectors(2)), "tenant": pa.array(tenants).dictionary_encode()}
        if job != 2:
            place.input.put("a.parquet", parquet_bytes(table))
        target = place.target(columns=columns)
        assert not generation or target.behind(generation)
        generation = target.sync(model(), generation, fence(job))
        assert [row.get("tenant") for row in read_files(generation.location)] == list(
            tenants if columns else [None] * 2
        )
