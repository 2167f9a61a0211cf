"""A folder of parts is one table, and rows that carry their time are put in its order."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import monitor
from monitor.config.model import ModelConfig
from monitor.errors import InputError
from monitor.formats.tables.chunks import TableChunk, in_time_order
from monitor.formats.tables.read import read_rows, read_table_batches, read_tables, read_with_fields
from monitor.model.fit import fit_tables
from monitor.model.training_set import TrainingSet
from monitor.schema.features import Features
from monitor.schema.python_data import as_table
from monitor.schema.rows import Rows
from tests.support.decoding import encode, outcomes
from tests.support.logs import RESPONSES, cloud_event, tensor

N, XY = 6000, Features(("x", "y"))
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": np.arange(N) % 977 / 7, "y": RNG.normal(size=N), "z": RNG.normal(size=N)})
FRAME["sent"] = np.cumsum(RNG.uniform(size=N))
TIMES = pd.date_range("2026-03-01", periods=N, freq="s")
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "snappy.parquet": lambda frame, path: frame.to_parquet(path, index=False),
    "json": lambda frame, path: frame.to_json(path, orient="records", lines=True, date_format="iso"),
}


def hashed(frame, folder, suffix="snappy.parquet"):
    """As Spark leaves a table."""
    for name in ("_SUCCESS", ".part-00000.crc", f"part-00099-c000.{suffix}", "_committed_1"):
        (folder / name).touch()
    WRITERS[suffix](frame[:0], folder / f"part-00000-c000.{suffix}")
    for i, part in frame.groupby(np.random.default_rng(1).integers(1, 7, len(frame))):
        WRITERS[suffix](part, folder / f"part-{i:05}-c000.{suffix}")
    return str(folder)


def training_set(location, cells=None, **options):
    recipe = ModelConfig(**options)
    return TrainingSet(partial(read_tables, location, recipe=recipe), recipe, cells)


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("times", [TIMES, TIMES.as_unit("ms").astype("int64")], ids=["dates", "epoch"])
def test_hashed_parts_are_read_in_time_order(tmp_path, suffix, times):
    location = hashed(FRAME.assign(event_time=times), tmp_path, suffix)
    found = training_set(location)
    np.testing.assert_allclose(found.rows.values, FRAME[["x", "y", "z"]], atol=1e-9)
    assert set(found.roles.left_out) == {"event_time", "sent"}
    assert "sorted by 'event_time'" in found.roles.warnings[-1]
    batches = list(read_table_batches(location, XY, time_column="event_time"))
    np.testing.assert_allclose(Rows.concat([batch.rows for batch in batches]).values, FRAME[["x", "y"]], atol=1e-9)
    assert np.concatenate([batch.offsets for batch in batches]).tolist() == list(range(N))


def test_a_table_beyond_memory_is_sampled_in_stretches_of_time(tmp_path):
    location = hashed(FRAME.assign(at=TIMES), tmp_path)
    found = training_set(location, cells=16 * 2000)
    assert 1000 <= len(found.rows) <= 2000
    assert np.mean(np.isclose(np.diff(found.rows.values[:, 0]), 1 / 7)) > 0.97
    folds = {}
    for fold, values in found.stream():
        folds.setdefault(fold, []).extend(values[:, 1])
    in_order = np.split(FRAME.y.to_numpy(), np.cumsum([len(folds[fold]) for fold in sorted(folds)]))
    assert [sorted(folds[fold]) for fold in sorted(folds)] == [sorted(part) for part in in_order[:-1]]
    small = fit_tables(partial(read_tables, location), ModelConfig(components=2), source="", memory_cells=16 * 2000)
    np.testing.assert_allclose(small.pca.mean, FRAME[["x", "y", "z"]].mean())


@pytest.mark.parametrize(
    ("columns", "options", "is_sorted"),
    [
        ({"at": TIMES}, {}, True),
        ({"at": TIMES}, {"columns": ("x", "y")}, True),
        ({"at": TIMES.strftime("%Y/%m/%d %H:%M:%S"), "loaded": TIMES[0]}, {}, True),
        ({"at": TIMES}, {"exclude": ("at",)}, False),
        ({"birth_date": TIMES}, {}, False),
        ({"created_at": TIMES, "updated_at": TIMES[::-1]}, {}, False),
    ],
)
def test_which_column_gives_the_order(columns, options, is_sorted):
    recipe, backwards = ModelConfig(**options), FRAME[["x", "y"]].assign(**columns)[::-1]
    found = TrainingSet(lambda: [as_table(backwards, recipe)], recipe, None)
    assert found.rows.values[:, 1].tolist() == (FRAME if is_sorted else backwards).y.tolist()
    assert found.as_given.values[:, 1].tolist() == backwards.y.tolist()


def test_a_pandas_index_of_times_gives_the_order(tmp_path):
    shuffled = FRAME.set_index(TIMES).sample(frac=1, random_state=0)
    shuffled.to_parquet(tmp_path / "a.parquet")
    assert training_set(str(tmp_path)).rows.values[:, 1].tolist() == FRAME.y.tolist()
    assert any("sorted by" in warning for warning in monitor.fit(shuffled).warnings)


def test_dates_that_cannot_show_the_order_are_named():
    assert any("'day' is not ISO 8601" in note for note in monitor.fit(FRAME.assign(day="01/02/2024")).warnings)


def test_a_table_too_large_to_sort_is_refused_only_if_it_needs_sorting():
    def chunks(starts):
        return iter([TableChunk(Rows(np.zeros((1000, 2))), start + np.arange(1000.0), {}) for start in starts])

    assert len(list(in_time_order(chunks([0, 1000, 2000, 3000]), "t", limit=20_000))) == 4
    with pytest.raises(InputError, match="out of time order"):
        list(in_time_order(chunks([0, 1000, 2000, 0]), "t", limit=20_000))


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_part_may_lack_a_column_that_another_has(tmp_path, suffix):
    WRITERS[suffix](pd.DataFrame({"x": [1], "other": [5]}), tmp_path / f"part-0.{suffix}")
    WRITERS[suffix](pd.DataFrame({"y": [4], "X": [3]}), tmp_path / f"part-1.{suffix}")
    assert outcomes(Rows.concat([rows for rows, _ in read_rows(str(tmp_path), XY)])) == [[1, None], [3, 4]]
    with pytest.raises(InputError, match="has no column 'z'"):
        next(read_rows(str(tmp_path), Features(("x", "z"))))


def test_a_log_s_rows_have_the_time_and_the_fields_of_their_message(tmp_path, caplog):
    late = cloud_event({"instances": [[5, 6]]}) | {"time": "2026-01-02T03:04:09Z", "id": "late"}
    lines = encode(late, RESPONSES[0], cloud_event({"instances": [[1, 2], [3, 4]]}))
    (tmp_path / "log.jsonl").write_bytes(b"\n".join(lines))
    [(batch, fields)] = read_with_fields(str(tmp_path), XY, ["id"], time_column="time")
    assert (outcomes(batch.rows), fields) == ([[1, 2], [3, 4], [5, 6]], {"id": ["7", "7", "late"]})
    assert np.diff(batch.times).tolist() == [0, 4]
    assert "skipped 1 " in caplog.text


def log_of(tmp_path, messages):
    (tmp_path / "log.jsonl").write_bytes(b"\n".join(encode(*messages)))
    return str(tmp_path)


def test_a_fit_sorts_cloud_events_by_their_time(tmp_path):
    rows = FRAME[["x", "y"]][:600].to_numpy()
    events = [cloud_event({"instances": rows[i : i + 6].tolist()}) | {"time": str(TIMES[i])} for i in range(0, 600, 6)]
    assert training_set(log_of(tmp_path, events[::-1])).rows.values.tolist() == rows.tolist()


def test_a_log_that_can_be_read_in_two_ways_says_which_was_taken(tmp_path):
    arrays = [dict(zip("uvw", part.tolist(), strict=True)) for part in RNG.normal(size=(30, 3, 8))]
    location = log_of(tmp_path, [{"inputs": each} for each in arrays])
    assert training_set(location).rows.values.shape == (30, 24)
    assert "list them in `model.columns`: u, v, w" in training_set(location).roles.warnings[-1]
    assert training_set(location, columns=tuple("uvw")).rows.values.shape == (240, 3)
    log_of(tmp_path, [{"inputs": [tensor(name, [8], data) for name, data in each.items()]} for each in arrays])
    assert "were read as 8 rows" in training_set(location).roles.warnings[-1]
    log_of(tmp_path, [{"id": "a", "outputs": each["u"]} for each in arrays])
    with pytest.raises(InputError, match=r"no rows.*30 message.*skipped as responses.*model\.columns"):
        training_set(location)
    assert training_set(location, columns=("outputs",)).rows.values.shape == (30, 8)
