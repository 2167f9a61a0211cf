import datetime
import decimal
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from monitor.errors import Unavailable
from monitor.formats.tables import bands
from monitor.formats.tables.bands import Limits, table_batches
from tests.services.tools import ROOT

ROWS = 500


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    random, path = np.random.default_rng(0), tmp_path_factory.mktemp("wide") / "rows.parquet"
    cells = {
        "number": lambda i: random.normal(),
        "text": lambda i: "é" * (i % 7),
        "when": lambda i: datetime.datetime(2026, 1, 1 + i % 28, tzinfo=datetime.UTC),
        "price": lambda i: decimal.Decimal(i) / 4,
        "vector": lambda i: random.normal(size=i % 4).tolist(),
        "user": lambda i: {"age": i, "home": {"city": f"c{i % 3}"}},
        "dotted.name": lambda i: i % 2 == 0,
        "nothing": lambda i: None,
    }
    frame = pd.DataFrame({name: [cell(i) if i % 11 else None for i in range(ROWS)] for name, cell in cells.items()})
    table = pa.table(frame.assign(kind=pd.Categorical(random.choice(list("abc"), ROWS))))
    table = table.append_column("key", pa.array([random.bytes(16) for _ in range(ROWS)], pa.uuid()))
    table = table.append_column("tags", pa.array([[("a", i)] for i in range(ROWS)], pa.map_(pa.string(), pa.int64())))
    pq.write_table(table, path, row_group_size=200, data_page_size=256, write_batch_size=16)
    return pq.ParquetFile(path)


@pytest.mark.parametrize("rows", [1, 64, 1000])
@pytest.mark.parametrize(
    "limits", [{"memory": 1}, {"memory": 12_000, "first_rows": 70}, {"memory": 12_000, "disk": 10_000}], ids=str
)
def test_bands_give_what_arrow_reads(file, rows, limits):
    groups = range(2 if rows == 1 else 0, 3)
    for names in (file.schema_arrow.names, ["kind", "user", "number"]):
        batches = list(table_batches(file, groups, names, Limits(rows, **limits)))
        assert max(map(len, batches)) <= rows
        found, expected = pa.Table.from_batches(batches), file.read_row_groups(groups, names)
        assert (found.schema, found.schema.metadata) == (expected.schema, expected.schema.metadata)
        assert found.to_pylist() == expected.to_pylist()


def test_a_temporary_folder_is_needed_only_past_the_limit(file, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    assert sum(map(len, table_batches(file, range(3), ["number", "text"], Limits(64, 1 << 20)))) == ROWS
    with pytest.raises(Unavailable, match=r"temporary file .* No such file or directory; set TMPDIR"):
        list(table_batches(file, range(3), ["number", "text"], Limits(64, 1)))


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_a_wide_file_is_read_in_little_memory_and_a_full_disk_is_not_taken_for_damage(tmp_path):
    code = """import pathlib, resource, sys
from monitor.errors import Unavailable
from monitor.formats.tables.read import read_rows
from monitor.schema.features import Features
peak = lambda: int(pathlib.Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) >> 10
count = lambda: sum(len(rows) for rows, _ in read_rows(sys.argv[1], Features(tuple(map(str, range(400))))))
before = peak()
print(count(), peak() - before)
resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_001, 3_000_001))
try:
    count()
except Unavailable as error:
    print(error)"""
    column, path = pa.array(np.random.default_rng(0).normal(size=40_000)), tmp_path / "wide.parquet"
    pq.write_table(pa.table(dict.fromkeys(map(str, range(400)), column)), path)
    read, refusal = subprocess.check_output([sys.executable, "-c", code, path], cwd=ROOT, text=True).splitlines()
    path.unlink()
    rows, megabytes = map(int, read.split())
    assert rows == 40_000
    assert megabytes < 150  # a page of every column would take 400
    assert "File too large; set TMPDIR" in refusal


def test_repeated_texts_do_not_swell_the_temporary_file_past_its_limit(tmp_path, monkeypatch):
    texts = [f"{i % 3}" * (1000 if i > 500 else 1) for i in range(2000)]  # the file holds each of them once
    table = pa.table({"id": range(2000), "prompt": texts, "reply": texts})
    pq.write_table(table, path := tmp_path / "texts.parquet")
    monkeypatch.setattr(bands, "_BUFFER_BYTES", 1000)
    monkeypatch.setattr(bands, "TemporaryFile", partial(tempfile.NamedTemporaryFile, dir=tmp_path, delete=False))
    batches = table_batches(pq.ParquetFile(path), range(1), table.column_names, Limits(50, 1, disk=500_000))
    assert pa.Table.from_batches(batches) == table
    assert max(spill.stat().st_size for spill in tmp_path.glob("tmp*")) < 700_000


def test_categories_inside_structs_and_lists_are_read_over_several_row_groups(tmp_path):
    cities = pa.array([f"c{i // 7}" for i in range(300)]).dictionary_encode()
    users, trips = pa.StructArray.from_arrays([cities], ["city"]), pa.ListArray.from_arrays(range(301), cities)
    table = pa.table({"user": users, "trip": trips})
    pq.write_table(table, path := tmp_path / "nested.parquet", row_group_size=100)
    for name in table.column_names:
        batches = table_batches(pq.ParquetFile(path), range(3), [name], Limits(64, 1 << 30))
        assert pa.Table.from_batches(batches)[name].to_pylist() == table[name].to_pylist()
