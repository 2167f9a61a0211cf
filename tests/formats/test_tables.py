import gzip
import io
import json
import random
from contextlib import suppress
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from monitor.config.model import ModelConfig
from monitor.errors import InputError
from monitor.formats.tables.arrow import arrow_rows
from monitor.formats.tables.read import read_rows, read_tables
from monitor.model.fit import fit_tables
from monitor.schema.features import Features
from monitor.schema.rows import Problem, Rows
from monitor.storage.open import open_objects
from tests.support.decoding import damaged, outcomes, run_python

FEATURES = Features(("temp", "load"), (("e", 2),), ("ok",))
COLUMNS = {
    "temp": [1.5, None, -3.25],
    "load": [1200.5, 20, 3000],
    "e": [[1, 2], [3.5, 4], [5, 6]],
    "ok": ["true", "false", "true"],
}
READ = [[1.5, 1200.5, 1, 2, "true"], [None, 20, 3.5, 4, "false"], [-3.25, 3000, 5, 6, "true"]]
FRAME = pd.DataFrame(COLUMNS | {"ok": [True, False, True]})
HEADER, BODY = "temp,load,e,ok\n", '1.5,1200.5,"[1, 2]",True\n,20,"[3.5, 4]",FALSE\n-3.25,3000,"[5, 6]",true\n'
CLEAN = HEADER + BODY
LINES = FRAME.to_json(orient="records", lines=True)
XY = Features(("x", "y"))


@pytest.fixture
def save(tmp_path):
    def save(content, name="rows.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return save


def columns(location, **options):
    found = {}
    for table in read_tables(location, **options):
        for name, column in table.items():
            found.setdefault(name.lower(), []).extend(None if cell != cell else cell for cell in column.tolist())
    return found


def warnings(location):
    *_, last = read_tables(location)
    return " ".join(last.inference.warnings)


def rows(location, features=FEATURES):
    return outcomes(Rows.concat([rows for rows, _ in read_rows(location, features)]))


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


SAVED = {
    "clean.csv": CLEAN,
    "UPPER.CSV.GZ": gzip.compress(CLEAN.encode()),
    "tabs.tsv": FRAME.to_csv(sep="\t", index=False),
    "pipes.txt": FRAME.to_csv(sep="|", index=False),
    "decimal-commas.csv": FRAME.to_csv(sep=";", decimal=",", index=False),
    "quoted-decimal-commas.csv": FRAME.to_csv(decimal=",", index=False),
    "grouped.csv": CLEAN.replace("1200.5", '"1,200.5"').replace("3000", '"3,000"'),
    "german.csv": FRAME.to_csv(sep=";", decimal=",", index=False).replace("1200", "1.200").replace("3000,0", "3.000"),
    "excel.csv": "\ufeffsep=,\r\n" + CLEAN.replace("\n", "\r\n"),
    "old-mac.csv": CLEAN.replace("\n", "\r"),
    "blank-rows.csv": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "title.csv": "Plant A, line 3\n\n" + CLEAN,
    "padded-title.csv": "Report,,,\nExported,2024-01-02,,\n,,,\n" + CLEAN,
    "comments.csv": "# made by hand\n" + CLEAN + "# the end\n",
    "savetxt.csv": "# " + CLEAN,
    "comment-as-wide-as-the-header.csv": "# a,b,c,d\n" + CLEAN,
    "header-case.csv": " Temp , LOAD,E,Ok \n" + BODY,
    "units.csv": HEADER + "°C,1/s,,\n" + BODY,
    "dash-units.csv": HEADER + "-,-,,\n" + BODY,
    "n-a.csv": CLEAN.replace("\n,20", "\nN/A, 20 "),
    "r.csv": CLEAN.replace("\n,20", "\nNA,20"),
    "index.csv": FRAME.to_csv(),
    "index-twice-saved.csv": "Unnamed: 0" + FRAME.to_csv(),
    "row-names.csv": FRAME.to_csv(index_label=False),
    "trailing-delimiter.csv": HEADER + BODY.replace("\n", ",\n"),
    "joined.csv": CLEAN.replace("FALSE\n", "FALSE\n" + HEADER),
    "numpy-vectors.csv": FRAME.assign(e=[np.array(e) for e in COLUMNS["e"]]).to_csv(index=False),
    "rows.parquet": FRAME.to_parquet(),
    "rows.parquet.gz": gzip.compress(FRAME.to_parquet()),
    "index.parquet": FRAME.set_axis([9, 4, 7]).to_parquet(),
    "rows.jsonl": LINES,
    "windows.ndjson.gz": gzip.compress(("\ufeff" + LINES.replace("\n", "\r\n\r\n")).encode()),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(save, name):
    location = save(SAVED[name], name)
    assert columns(location) == COLUMNS
    assert rows(location) == READ


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", HEADER, "has no rows"),
        ("a.csv", BODY, "has no header: line 1"),
        ("a.csv", "x,x\n1,2\n", "two columns are named 'x'"),
        ("a.csv", "x,,z\n1,2,3\n", "column 2 has values but no name"),
        ("a.csv", "x,y\n1,2\n3,4\n\n5,6,7\n", "line 5 has 3 cell"),
        ("a.csv", 'x,y\n1,a\n2,b\n3,c\n4,"d\n5,e\n', "line 5 opens a quote"),
        ("a.csv", "name,x\na,1\nb,2\nTotal,3\n", "row labelled 'Total'"),
        ("a.csv", "x;y\n1;1,234\n2;5\n", "column 'y' holds numbers.*row 1, '1,234'"),
        ("a.csv", "x;y\n1;850\n2;2.277\n", "'2.277' could be 2277 or a fraction"),
        ("a.csv", "x;y\n" + "1;850\n" * 300 + "2;2.277\n", "'2.277' could be 2277"),
        ("a.csv", "x,y\n1,5%\n2,7.5%\n", "column 'y' holds numbers.*'5%'"),
        ("a.csv", "x,y\n1,$5\n2,$7.50\n", r"column 'y' holds numbers.*'\$5'"),
        ("a.csv", "x,y\n1,5.5 kg\n2,7.25 kg\n", "column 'y' holds numbers.*'5.5 kg'"),
        ("a.csv", 'e\n"[1, 2]"\n"[1, 2]"\n"[1, 2, 3]"\n', "holds lists of 2 numbers.*row 3"),
        ("a.csv", "x,é\n1,2\n".encode("cp1252"), "save it as UTF-8"),
        ("a.csv", CLEAN.encode("utf-16"), "save it as UTF-8"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-9], "cut short"),
        ("a.parquet", CLEAN, "not parquet"),
        ("a.xlsx", "", "cannot tell the format"),
        ("a.json", '[\n {"x": 1}\n]', "is one JSON array"),
        ("a.jsonl", CLEAN, "is not JSON Lines"),
        ("a.jsonl", '{"inputs": [{"name": "x", "shape": [2, 5], "data": [1]}]}', "do not fit their shape"),
        ("a.npy", CLEAN, "not a .npy file"),
        ("a.npy", npy(np.zeros(3)), r"2-D array.*\(3,\)"),
        ("a.npy", npy(np.array([[{}]])), "2-D array of numbers"),
        ("a.npy", npy(np.zeros((3, 3)))[:-1], "cut short"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_an_unreadable_or_ambiguous_file_is_explained(save, name, content, cause):
    with pytest.raises(InputError, match=cause):
        columns(save(content, name))


@pytest.mark.parametrize(("shown", "value"), [("0.123", 2.277), ("0,5", 2277)])
@pytest.mark.parametrize("before", [1, 300])
def test_any_cell_may_show_the_decimal_mark(save, shown, value, before):
    assert columns(save("x;y\n" + "1;2.277\n" * before + f"{shown};850\n"))["y"][0] == value


@pytest.mark.parametrize("header", ["0,1,2", "mean,max,0.5", "site,2019,2020"])
def test_numbers_can_be_names(save, header):
    assert list(columns(save(header + "\n7,5,3\n"))) == header.split(",")


def test_unparsable_words_are_missing_to_a_fit_and_invalid_to_a_model(save):
    location = save("x,y\n1,oops\n2,#DIV/0!\n" + "3,4\n" * 5)
    assert columns(location)["y"] == [None, None, 4, 4, 4, 4, 4]
    assert "'y' has 2 unreadable cell(s), taken as missing, the first in row 1, 'oops'" in warnings(location)
    assert rows(location, XY) == [Problem("not_a_number", "y")] * 2 + [[3, 4]] * 5


def test_many_unparsable_words_are_an_error_until_the_recipe_says_what_the_column_is(save):
    location = save("x,y\n" + "".join(f"{i},{i / 7 if i % 3 == 0 else 'fault'}\n" for i in range(90)))
    with pytest.raises(InputError, match=r"column 'y' holds numbers, but 60 of.*model\.categories"):
        columns(location)
    assert columns(location, recipe=ModelConfig(categories=("y",)))["y"][:2] == ["0", "fault"]
    for recipe in (ModelConfig(exclude=("y",)), ModelConfig(columns=("x",))):
        assert columns(location, recipe=recipe)["x"] == list(range(90))


def long_file(early, late):
    """The late cells come after the first batch."""
    cells = [early] * 9000 + [late(i) for i in range(1000)]
    return "note,y\n" + "".join(f'"{"a" * 500}\n{"b" * 500}",{cell}\n' for cell in cells)


def test_a_type_that_changes_late_in_a_long_file(save):
    assert columns(save(long_file(1, lambda i: 0.5)))["y"] == [1] * 9000 + [0.5] * 1000
    assert columns(save(long_file("", lambda i: 0.5)))["y"] == [None] * 9000 + [0.5] * 1000
    assert columns(save(long_file("A", lambda i: 3)))["y"] == ["A"] * 9000 + ["3"] * 1000
    with pytest.raises(InputError, match=r"column 'y' holds numbers.*row 9,001, 'high'"):
        columns(save(long_file(1, lambda i: "high")))
    with pytest.raises(InputError, match="column 'y' starts as text, yet holds numbers"):
        columns(save(long_file("pending", lambda i: i / 7)))


def test_categories_are_the_same_text_from_every_format(save):
    frame = pd.DataFrame({"x": [1, 2], "zone": [3, None], "big": [2**62 + 1, 5], "ok": [True, False]})
    features, recipe = Features(("x",), (), ("zone", "big", "ok")), ModelConfig(categories=("zone", "big"))
    forms = {
        "a.csv": frame.to_csv(),
        "a.parquet": frame.to_parquet(),
        "a.jsonl": frame.to_json(orient="records", lines=True),
    }
    for name, content in forms.items():
        expected = [[1, "3", str(2**62 + 1), "true"], [2, None, "5", "false"]]
        assert rows(save(content, name), features) == expected
        assert list(map(list, zip(*columns(save(content, name), recipe=recipe).values(), strict=True))) == expected


def test_nested_fields_have_the_same_names_in_parquet_and_json_lines(save):
    records = [{"site": {"in": {"x": 1}, "y": 2}}, {"site": {"in": None, "y": 4}}]
    forms = {"a.parquet": pd.DataFrame(records).to_parquet(), "a.jsonl": "\n".join(map(json.dumps, records))}
    for name, content in forms.items():
        found = columns(save(content, name))
        assert found == {"site.in.x": [1, None], "site.y": [2, 4]}
        assert rows(save(content, name), Features(("Site.in.X", "site.y"))) == [[1, 2], [None, 4]]


@pytest.mark.parametrize("name", ["clean.csv", "rows.parquet", "rows.jsonl"])
def test_a_file_that_lacks_a_column_of_the_model_names_it(save, name):
    with pytest.raises(InputError, match="has no column 'speed'; it has 'temp', 'load'"):
        rows(save(SAVED[name], name), Features(("temp", "speed")))


def test_a_bad_json_line_keeps_its_place_among_rows_and_is_left_out_of_a_fit(save):
    location = save('{"x": 1}\n\n{"x": 2, "y\n{"x": 3, "y": NaN}\n', "a.jsonl")
    assert rows(location, XY) == [[1, None], Problem("malformed"), [3, None]]
    assert columns(location)["x"] == [1, 3]
    assert "the first is line 3" in warnings(location)


@pytest.mark.parametrize("dtype", ["<f4", ">f8", "<f2", "i2"])
@pytest.mark.parametrize("order", "CF")
def test_npy_matches_a_model_by_width(save, dtype, order):
    location = save(gzip.compress(npy(np.array([[1, 2], [3, 4], [5, 6]], dtype, order=order))), "a.npy.gz")
    assert rows(location, XY) == columns(location)["x"] == [[1, 2], [3, 4], [5, 6]]
    with pytest.raises(InputError, match="has 2 columns, and the model reads 4"):
        rows(location)


def test_a_folder_is_read_in_natural_order_with_progress(save, tmp_path):
    for part, name in ((10, "x"), (2, "X"), (1, "x")):
        save(pd.DataFrame({name: [part], "y": [0]}).to_parquet(), f"parts/part-{part}.parquet")
    for name in ("_SUCCESS", ".part-1.parquet", "manifest.json"):
        save("{}", f"parts/{name}")
    shares = []
    tables = list(read_tables(str(tmp_path / "parts"), shares.append))
    assert [table["x"].tolist() for table in tables] == [[1], [2], [10]]
    assert shares == pytest.approx([1 / 3, 2 / 3, 1, 1], abs=0.01)
    with pytest.raises(InputError, match="does not exist"):
        columns(str(tmp_path / "absent.csv"))


def test_files_on_s3(s3):
    bucket = s3.bucket()
    for name in ("rows.parquet", "UPPER.CSV.GZ", "clean.csv", "rows.jsonl"):
        open_objects(bucket).put(f"data/{name}", SAVED[name].encode() if isinstance(SAVED[name], str) else SAVED[name])
        assert rows(f"{bucket}/data/{name}") == READ
    assert columns(f"{bucket}/data") == COLUMNS


@pytest.mark.parametrize(
    "time",
    [
        1704164645,
        1704164645000,
        "2024-01-02 03:04:05",
        "2024-01-02T05:04:05+02:00",
        pd.Timestamp(1704164645, unit="s", tz="CET"),
    ],
)
def test_a_time_column(save, time):
    frame = pd.DataFrame({"x": [1, 2], "y": 2, "At": [time, None]})
    lines = frame.to_json(orient="records", lines=True, date_format="iso")
    for name, content in {"a.csv": frame.to_csv(), "a.parquet": frame.to_parquet(), "a.jsonl": lines}.items():
        [(_, times)] = read_rows(save(content, name), XY, time_column="at")
        np.testing.assert_equal(times, [1704164645, np.nan])


def test_a_date_that_could_be_read_two_ways_is_refused(save):
    with pytest.raises(InputError, match="'01/02/2024' in column 'at' is not a time; use ISO 8601"):
        list(read_rows(save("x,y,at\n1,2,01/02/2024\n"), XY, time_column="at"))


def test_a_float32_vector_column_is_not_copied():
    values = np.arange(8, dtype=np.float32)
    batch = pa.record_batch({"e": pa.FixedSizeListArray.from_arrays(values, 2)}).slice(1, 2)
    matrix = arrow_rows(batch, Features(vectors=(("e", 2),))).values
    assert matrix.tolist() == [[2, 3], [4, 5]]
    assert np.shares_memory(matrix, values)


def test_arrow_types_and_bad_cells():
    batch = pa.record_batch({
        "x": pa.array([None, Decimal("1.5"), None, Decimal(1), Decimal(1), Decimal(1)]),
        "y": pa.array([None, "2", "2", "2", "2", "abc"]).dictionary_encode(),
        "e": pa.array([[0, 0], [3, None], None, [1], [1, np.inf], [1, 2]], pa.large_list(pa.float64())),
    })  # fmt: skip
    assert outcomes(arrow_rows(batch.slice(1), Features(("x", "y"), (("e", 2),)))) == [
        [1.5, 2, 3, None],
        [None, 2, None, None],
        Problem("wrong_length", "e"),
        Problem("not_finite", "e"),
        Problem("not_a_number", "y"),
    ]


def test_reading_does_not_import_pandas(save, tmp_path):
    locations = [save(content, name) for name, content in SAVED.items()]
    pq.write_table(
        pa.table(
            {
                "at": pa.array([1], pa.timestamp("ns", "UTC")),
                "took": pa.array([1], pa.duration("ns")),
                "clock": pa.array([1], pa.time64("ns")),
            }
        ),
        tmp_path / "t.pq",
    )
    code = f"""
import sys
from monitor.formats.tables.read import Features, read_rows, read_tables
for location in {locations!r}:
    list(read_tables(location)), list(read_rows(location, {FEATURES!r}))
list(read_tables({str(tmp_path / "t.pq")!r}))
print("pandas" in sys.modules)
"""
    assert run_python(code) == "False"


@pytest.mark.filterwarnings("ignore:Reading `.npy`")
@pytest.mark.parametrize("name", ["clean.csv", "german.csv", "UPPER.CSV.GZ", "rows.jsonl", "rows.parquet", "a.npy"])
def test_a_damaged_file_is_read_or_refused_but_never_crashes(save, name):
    content, rng, refused = SAVED.get(name) or npy(np.ones((3, 4))), random.Random(0), 0
    for _ in range(150):
        location = save(damaged(content.encode() if isinstance(content, str) else content, rng), name)
        with suppress(InputError):
            columns(location)
        try:
            assert all(len(row) == 5 for row in rows(location) if isinstance(row, list))
        except InputError:
            refused += 1
    assert refused


def test_every_format_gives_the_same_model(save):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame((rng.normal(size=(400, 2)) @ rng.normal(size=(2, 5)) + rng.normal(size=(400, 5))).round(4))
    frame = frame.set_axis(list("abcde"), axis=1).assign(ok=rng.random(400) < 0.5)
    forms = {
        "a.parquet": frame.to_parquet(),
        "a.csv": "\ufeffExport\r\n" + frame.to_csv(sep=";", decimal=",", lineterminator="\r\n"),
        "a.jsonl": frame.to_json(orient="records", lines=True),
    }
    locations = [save(content, name) for name, content in forms.items()]
    models = [fit_tables(partial(read_tables, location), ModelConfig(), source="") for location in locations]
    for model in models:
        assert model.features == Features(tuple("abcde"), (), ("ok",), booleans=(("ok", "true", "false"),))
        np.testing.assert_allclose(model.components, models[0].components, atol=1e-12)


def test_json_lines_in_another_encoding_draw_a_warning(save):
    location = save('{"x": 1, "c": "a"}\n{"x": 2, "c": "Zürich"}'.encode("cp1252"), "a.jsonl")
    assert "line 2 is not UTF-8" in warnings(location)
    assert rows(location, Features(("x",))) == [[1], [2]]
