"""One set of rules for every way in: files, messages, Python tables and the Parquet target."""

import json
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

import monitor
from monitor.config.model import ModelConfig
from monitor.config.source import SourceConfig
from monitor.config.targets import ParquetConfig
from monitor.config.values import Location
from monitor.formats.decoder import open_decoder, to_table
from monitor.formats.tables.read import read_rows, read_tables
from monitor.model.training_set import TrainingSet
from monitor.schema.assemble import to_rows
from monitor.schema.category import UNSENT
from monitor.schema.features import Features
from monitor.schema.python_data import as_matrix, as_table
from monitor.schema.rows import Problem, Rows
from monitor.targets.parquet.input import ParquetInput
from tests.support.decoding import encode, outcomes


def save(kind, records, folder):
    path = folder / f"rows.{kind}"
    if kind == "jsonl":
        path.write_bytes(b"\n".join(encode(*records)))
    elif kind == "csv":
        pd.json_normalize(records).to_csv(path, index=False)
    else:
        {"parquet": pq.write_table, "delta": lambda table, at: write_deltalake(at, table)}[kind](
            table_of(records), path
        )
    return str(path)


def table_of(records):
    return pa.Table.from_pylist(records)


def from_file(kind, records, features, folder):
    return Rows.concat([rows for rows, _ in read_rows(save(kind, records, folder), features)])


def from_messages(wrap, records, features, folder):
    rows = open_decoder(SourceConfig(), features).decode(encode(*wrap(records)))
    return rows.take(np.delete(np.arange(len(rows)), rows.skipped()))


def from_target(kind, records, features, folder):
    location = Location(save(kind, [record | {"ID": i} for i, record in enumerate(records)], folder))
    _, shards = ParquetInput(ParquetConfig("t", location, Location(str(folder / "out")))).plan(features, [])
    rows = Rows.concat([batch.rows for shard in shards for batch in shard.batches(features)])
    return rows.take(np.delete(np.arange(len(rows)), rows.skipped()))


FILES = ("csv", "jsonl", "parquet", "delta")
WRAPS = {"messages": list, "a request": lambda records: [{"instances": records}]}
READERS = {
    **{kind: partial(from_file, kind) for kind in FILES},
    **{name: partial(from_messages, wrap) for name, wrap in WRAPS.items()},
    **{f"{kind} target": partial(from_target, kind) for kind in ("parquet", "delta")},
}
FRAMES = {"records": list, "pandas": pd.DataFrame, "arrow": table_of}

XY, E = Features(("x", "y")), Features(("x",), (("e", 2),))
FLAG = Features(("x", "y"), booleans=(("y", "1", "0"),))
# The features, the cells of a second column, and what each row is read as. The column x holds 1.
CELLS = {
    "letter case": (XY, " Y", [2.5, 3], [[1, 2.5], [1, 3]]),
    "nested": (Features(("x", "n.y")), "N", [{"Y": 2}, {"Y": None}], [[1, 2], [1, None]]),
    "numbers as text": (XY, "y", ["2.5", " 3 ", "1e2"], [[1, 2.5], [1, 3], [1, 100]]),
    "missing": (XY, "y", ["N/A", "NULL", "NaN", "-", "?", "\\N", "None", "2"], [[1, None]] * 7 + [[1, 2]]),
    "vectors as text": (E, "e", ["[2, 3]", "{2,3}", "[2. 3.]", "[np.float32(2.0), np.float32(3.0)]"], [[1, 2, 3]] * 4),
    "booleans": (FLAG, "y", [True, False], [[1, 1], [1, 0]]),
    "booleans as text": (FLAG, "y", ["t", "F", "TRUE", "no", "1"], [[1, 1], [1, 0], [1, 1], [1, 0], [1, 1]]),
}
FAULTS = {
    "a word": (XY, "y", ["2", "abc"], [[1, 2], Problem("not_a_number", "y")]),
    "too large": (E, "e", [[2, 3], [2, 1e31]], [[1, 2, 3], Problem("out_of_range", "e")]),
    "too long": (E, "e", [[2, 3], [2, 3, 4]], [[1, 2, 3], Problem("wrong_length", "e")]),
    "unsent, as text": (E, "e", ["[2, 3]", UNSENT], [[1, 2, 3]]),
    "unsent, as bytes": (E, "e", [[2, 3], list(UNSENT.encode())], [[1, 2, 3]]),
    "unsent and not read": (Features(("x",)), "body", ["a", UNSENT], [[1], [1]]),
}


def records_of(name, cells):
    return [{"x": 1, name: cell} for cell in cells]


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("case", [*CELLS, *FAULTS])
def test_a_model_reads_the_same_rows(tmp_path, reader, case):
    features, name, cells, expected = (CELLS | FAULTS)[case]
    assert outcomes(READERS[reader](records_of(name, cells), features, tmp_path)) == expected


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("case", CELLS)
def test_a_model_reads_the_same_rows_from_python(frame, case):
    features, name, cells, expected = CELLS[case]
    assert outcomes(Rows(as_matrix(FRAMES[frame](records_of(name, cells)), features))) == expected


def tables(way, records, folder):
    if way in FILES:
        return list(read_tables(save(way, records, folder)))
    return [as_table(FRAMES[way](records)) if way in FRAMES else to_table(SourceConfig(), encode(*WRAPS[way](records)))]


def training_set(way, records, folder):
    found = tables(way, records, folder)
    return TrainingSet(lambda: found, ModelConfig(), None)


@pytest.mark.parametrize("way", [*FILES, *WRAPS, *FRAMES])
def test_a_fit_finds_the_same_roles(tmp_path, way):
    rng = np.random.default_rng(0)
    records = [
        {
            "x": rng.normal(),
            "n": {"y": ["N/A", "1.5", "2.25"][i % 3]},
            "e": UNSENT if i % 4 == 3 else "[1.5, 2]",
            "body": UNSENT if i % 2 else "short",
            "paid": "tf"[i % 2],
            "month": 3,
            "at": f"2026-01-01T00:{i:02}:00Z",
        }
        for i in range(60)
    ]
    found = training_set(way, records, tmp_path)
    assert set(found.roles.features.numbers) == {"x", "n.y"}
    assert found.roles.features.vectors == (("e", 2),)
    assert (found.roles.features.categories, found.roles.features.booleans) == (("body", "paid"), (("paid", "t", "f"),))
    assert (set(found.roles.left_out), len(found.rows), found.invalid) == ({"month", "at"}, 45, {})


SPELLINGS = [(True, False), ("t", "f"), (1, 0), ("Yes", "No"), ("Y", "N"), ("TRUE", "FALSE")]


@pytest.mark.parametrize("exported", SPELLINGS)
def test_a_model_of_an_export_reads_any_spelling_of_its_booleans(tmp_path, exported):
    records = [{"x": i**0.5 % 1, "y": i**0.7 % 1, "paid": exported[i % 2]} for i in range(40)]
    found = training_set("csv", records, tmp_path)
    for sent in SPELLINGS:
        live = [record | {"paid": sent[i % 2]} for i, record in enumerate(records)]
        assert outcomes(from_messages(list, live, found.roles.features, None)) == outcomes(found.rows)


def test_only_a_column_of_booleans_takes_their_spellings():
    table = as_table({"x": np.arange(9.0) ** 0.5, "y": np.arange(9.0) ** 0.3, "grade": ["T", "F", "N"] * 3})
    features = TrainingSet(lambda: [table], ModelConfig(), None).roles.features
    assert features.booleans == ()
    assert to_rows(table, features).categories["grade"][:3].tolist() == ["T", "F", "N"]
    assert outcomes(from_messages(list, [{"x": 1, "y": True}], features, None)) == [Problem("not_a_number", "y")]


SPARSE = {"type": 0, "size": 3, "indices": [0, 2], "values": [1.0, 3.0]}
DENSE = {"type": 1, "size": None, "indices": None, "values": [4.0, 5.0, 6.0]}


@pytest.mark.parametrize("way", ["jsonl", "parquet", "delta", "messages", *FRAMES])
@pytest.mark.parametrize("cells", [[SPARSE, DENSE, SPARSE], [DENSE] * 3])
def test_spark_s_vectors(tmp_path, way, cells):
    records, expected = [{"v": cell} for cell in cells], [[1, 0, 3] if c is SPARSE else [4, 5, 6] for c in cells]
    if way == "delta" and SPARSE not in cells:  # which has no type for a column of nothing but nulls
        records, expected = [*records, {"v": SPARSE}], [*expected, [1, 0, 3]]
    found = training_set(way, records, tmp_path)
    assert (found.roles.features, outcomes(found.rows)) == (Features(vectors=(("v", 3),)), expected)
    if way in READERS:
        (tmp_path := tmp_path / "again").mkdir()
        assert outcomes(READERS[way](records, found.roles.features, tmp_path)) == expected
    else:
        assert as_matrix(FRAMES[way](records), found.roles.features).tolist() == expected


@pytest.mark.parametrize("reader", ["parquet", "messages"])
def test_a_model_that_names_the_fields_of_a_wrapper_still_reads_them(tmp_path, reader):
    features = Features(("v.type",), (("v.values", 3),))
    assert outcomes(READERS[reader]([{"v": DENSE}], features, tmp_path)) == [[1, 4, 5, 6]]


def test_maps_are_read_as_objects(tmp_path):
    maps = [[("a", 1.0), ("B", 2.0)], [("B", 4.0)], None, [("c", 9.0), ("a", 5.0)]]
    table = pa.table({"id": range(4), "m": pa.array(maps, pa.map_(pa.string(), pa.float64()))})
    pq.write_table(table, path := tmp_path / "a.parquet")
    features, expected = Features(("m.a", "M.b", "m.z")), [[1, 2, None], [None, 4, None], [5, None, None]]
    [(rows, _)] = read_rows(str(path), features)
    target = ParquetInput(ParquetConfig("t", Location(str(path)), Location(str(tmp_path / "out"))))
    [(_, stored)] = target.plan(features, [])[1][0].batches(features)
    assert outcomes(rows.valid()) == outcomes(stored.valid()) == expected
    for found in (*read_tables(str(path)), as_table(table), as_table(table.to_pandas())):
        assert list(found) == ["id", "m.a", "m.B", "m.c"]
        np.testing.assert_equal(found["m.a"], [1, np.nan, np.nan, 5])


@pytest.mark.parametrize("way", ["parquet", "pandas", "arrow"])
def test_what_pandas_declares(tmp_path, way):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=300), "y": [Decimal(i * 7 % 90) / 4 for i in range(300)]})
    frame["branch"] = pd.Categorical(rng.choice([11, 27, 305], 300))
    frame["rate"] = pd.Categorical([str(i % 40 / 8) for i in range(300)])
    frame["billed"] = pd.period_range("2020-01", periods=3, freq="M").repeat(100)
    frame.index = pd.Index(rng.integers(0, 10**6, 300), name="customer")
    frame.to_parquet(path := tmp_path / "a.parquet")
    table = (
        next(read_tables(str(path))) if way == "parquet" else as_table(frame if way == "pandas" else pa.table(frame))
    )
    roles = TrainingSet(lambda: [table], ModelConfig(), None).roles
    assert roles.features == Features(("x", "y"), (), ("branch", "rate"))
    assert set(roles.left_out) == {"billed"} | (set() if way == "pandas" else {"customer"})
    assert "branch" in monitor.fit(frame, include=["branch"]).features.numbers


def test_avro_s_and_mongodb_s_json():
    row = {"x": {"double": 1.5}, "n": {"shop.Site": {"y": {"long": 2}}}, "c": {"string": "a"}, "e": {"array": [3, 4]}}
    document = {"_id": {"$oid": "ab"}, "x": {"$numberDecimal": "1.5"}, "n": {"y": {"$numberLong": "2"}}, "e": [3, 4]}
    document |= {"c": "a", "at": {"$date": 1767225600000}}
    events = [
        {"before": None, "after": {"db.shop.Value": row}, "op": "c"},
        {"before": None, "after": json.dumps(document), "source": {"connector": "mongodb"}, "op": "c"},
    ]
    features = Features(("x", "n.y"), (("e", 2),), ("c",))
    for message in (row, *events):
        assert outcomes(from_messages(list, [message] * 2, features, None)) == [[1.5, 2, 3, 4, "a"]] * 2
        assert (
            outcomes(to_rows(to_table(SourceConfig(), encode(message, message)), features)) == [[1.5, 2, 3, 4, "a"]] * 2
        )
    assert to_table(SourceConfig(), encode(events[1]))["at"][0] == np.datetime64("2026-01-01")
