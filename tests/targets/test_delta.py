"""Delta tables, written by the `deltalake` package, as rows to fit on and as a target's input."""

import json
import struct
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from monitor.errors import InputError
from monitor.formats.tables.read import read_rows, read_tables
from monitor.schema.features import Features
from monitor.schema.rows import Rows
from tests.support.decoding import outcomes
from tests.support.targets import FilePlace, assert_projects, fence, model, read_files, vectors

ROWS = vectors(40)


def table(ids, **columns):
    return pa.table({"id": list(ids), "x": pa.array(ROWS[list(ids)].tolist(), pa.list_(pa.float32())), **columns})


def ids_read(location):
    return sorted(int(i) for found in read_tables(str(location)) for i in found["id"])


def place_of(folder, location, **settings):
    return FilePlace(folder, {"kind": "parquet", "input": str(location), "output": "projected", **settings})


def assert_holds(place, generation, ids):
    assert_projects(place.read(generation.location), model(), {i: ROWS[i] for i in ids})


@pytest.mark.parametrize("where", ["disk", "s3"])
def test_only_the_live_rows_are_read_and_a_commit_is_caught_up_with(tmp_path, request, where):
    location = str(tmp_path / "t") if where == "disk" else request.getfixturevalue("s3").bucket() + "/t"
    options = {"storage_options": {"allow_http": "true"} if where == "s3" else None}
    sites = ["e u", "a/b:%"] * 10
    write_deltalake(location, table(range(20), site=sites), partition_by="site", **options)
    write_deltalake(location, table(range(10, 30), site=sites), mode="overwrite", **options)
    place = place_of(tmp_path, location, columns=["site"])
    first = place.target().sync(model(), None, fence(1))
    assert_holds(place, first, range(10, 30))
    assert {row["id"]: row["site"] for row in read_files(first.location)} == dict(enumerate(sites, 10))
    DeltaTable(location, **options).delete("id < 15")
    assert ids_read(location) == list(range(15, 30))
    assert_holds(place, place.target().sync(model(), first, fence(2)), range(15, 30))


def test_a_column_that_was_added_later_is_missing_in_older_files(tmp_path):
    write_deltalake(tmp_path, pa.table({"a": [1.0]}))
    write_deltalake(tmp_path, pa.table({"a": [2.0], "b": [3.0]}), mode="append", schema_mode="merge")
    rows = Rows.concat([rows for rows, _ in read_rows(str(tmp_path), Features(("a", "b")))])
    assert sorted(outcomes(rows), key=lambda row: row[0]) == [[1, None], [2, 3]]


def z85(data):
    digits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
    words = np.frombuffer(data + bytes(-len(data) % 4), ">u4").tolist()
    return "".join(digits[word // 85**power % 85] for word in words for power in range(4, -1, -1))


def inline_deletion_vector(rows):
    """A portable Roaring bitmap with one array container, as the Delta protocol lays it out."""
    data = struct.pack(f"<IQIIIHHI{len(rows)}H", 1681511377, 1, 0, 12346, 1, 0, len(rows) - 1, 16, *rows)
    return {"storageType": "i", "pathOrInlineDv": z85(data), "sizeInBytes": len(data), "cardinality": len(rows)}


def test_deletion_vectors_and_renamed_columns(tmp_path):
    def field(number, name, kind):
        mapping = {"delta.columnMapping.id": number, "delta.columnMapping.physicalName": f"col-{number}"}
        return {"name": name, "type": kind, "nullable": True, "metadata": mapping}

    (folder := tmp_path / "t" / "_delta_log").mkdir(parents=True)
    stored = table(range(30), more=[{"col-4": i / 2} for i in range(30)]).rename_columns(["col-1", "col-2", "col-3"])
    pq.write_table(stored, part := tmp_path / "t" / "part-0.parquet", row_group_size=10)
    fields = [field(1, "id", "long"), field(2, "x", {"type": "array", "elementType": "float", "containsNull": True})]
    fields.append(field(3, "more", {"type": "struct", "fields": [field(4, "half", "double")]}))
    features = ["columnMapping", "deletionVectors"]
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features}
    metadata = {"id": "1", "format": {"provider": "parquet", "options": {}}, "partitionColumns": []}
    metadata["schemaString"] = json.dumps({"type": "struct", "fields": fields})
    metadata["configuration"] = {"delta.columnMapping.mode": "name", "delta.columnMapping.maxColumnId": "4"}
    add = {"path": part.name, "size": part.stat().st_size, "partitionValues": {}, "modificationTime": 1}
    add |= {"dataChange": True, "stats": '{"numRecords": 30}', "deletionVector": inline_deletion_vector([0, 12, 13])}
    actions = [{"protocol": protocol}, {"metaData": metadata}, {"add": add}]
    (folder / f"{0:020}.json").write_text("\n".join(map(json.dumps, actions)))
    live = sorted({*range(30)} - {0, 12, 13})
    assert sorted(pa.table(DeltaTable(tmp_path / "t").scan(["id"]))["id"].to_pylist()) == live
    [found] = read_tables(str(tmp_path / "t"))
    assert (found["id"].tolist(), (2 * found["more.half"]).tolist()) == (live, live)
    place = place_of(tmp_path, tmp_path / "t")
    assert_holds(place, place.target().sync(model(), None, fence()), live)


@pytest.mark.parametrize(
    ("at", "marker", "cause"),
    [
        ("lake/t/site=eu", None, "is a partition of a Delta table"),
        ("lake", None, "holds the Delta table t"),
        ("plain", "plain/.hoodie/hoodie.properties", "Hudi or Iceberg"),
        ("plain", "plain/metadata/v1.metadata.json", "Hudi or Iceberg"),
    ],
)
def test_files_that_may_hold_deleted_rows_are_refused_on_both_paths(tmp_path, at, marker, cause):
    write_deltalake(tmp_path / "lake/t", table(range(4), site=["eu"] * 4), partition_by="site")
    if marker:
        (tmp_path / marker).parent.mkdir(parents=True)
        (tmp_path / marker).write_text("{}")
        pq.write_table(table(range(4)), tmp_path / "plain/part.parquet")
    with pytest.raises(InputError, match=cause):
        ids_read(tmp_path / at)
    with pytest.raises(InputError, match=cause):
        place_of(tmp_path, tmp_path / at).target().sync(model(), None, fence())


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    write_deltalake(tmp_path, table(range(4)))
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(InputError, match=r"Delta table .*\.\[delta\]"):
        ids_read(tmp_path)
