from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from monitor.config.detect import DetectConfig, WindowConfig
from monitor.config.model import ModelConfig
from monitor.formats.tables.read import read_rows, read_tables
from monitor.model.fit import fit, fit_tables
from monitor.model.summary import summary
from monitor.schema.features import Features
from monitor.schema.rows import Rows
from tests.support.decoding import outcomes
from tests.support.factors import factor_rows, named, warned

FRAME = pd.DataFrame(named(factor_rows(300, 4)))
WRITERS = {
    "parquet": lambda frame, path: frame.to_parquet(path),
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
}


def fitted(path, **options):
    recipe = ModelConfig(**options)
    return fit_tables(partial(read_tables, str(path), recipe=recipe), recipe, source="")


def read(path, features):
    return outcomes(Rows.concat([rows for rows, _ in read_rows(str(path), features)]))


@pytest.mark.parametrize("suffix", WRITERS)
def test_codes_are_categories_and_measurements_in_text_are_numbers(tmp_path, suffix):
    frame = FRAME.astype(str).assign(zip=["10001", "94110"] * 50 + ["02134"] * 200, status=["200", "404"] * 150)
    frame["grams"] = [str(i * 7 % 90) for i in range(300)]
    WRITERS[suffix](frame, path := tmp_path / f"a.{suffix}")
    model = fitted(path)
    assert model.features.categories == (("zip", "status") if suffix == "parquet" else ("zip",))
    assert {*FRAME, "grams"} <= set(model.features.numbers)
    assert warned(model, "Read as codes, not as numbers: zip")
    assert "zip" in fitted(path, include=("ZIP",)).features.numbers


def test_python_and_the_reader_agree_and_report_what_they_could_not_read(tmp_path):
    table = pa.table(
        {
            "site": FRAME.to_dict("records"),
            "load": [*map(str, FRAME.f0[1:] ** 2), "oops"],
            "zip": pa.array(["10001", "94110"] * 150).dictionary_encode(),
            "tags": [["a", "b"]] * 300,
            "grid": [[[1, 2], [3, 4]]] * 300,
            "attributes": pa.array([[("k", 1)]] * 300, pa.map_(pa.string(), pa.int64())),
        }
    )
    pq.write_table(table, tmp_path / "a.parquet")
    model, twin = fitted(tmp_path / "a.parquet"), fit(table)
    assert (model.features, model.warnings) == (twin.features, twin.warnings)
    assert list(model.provenance.left_out) == ["tags", "grid"]
    assert "attributes.k" in model.features.numbers
    assert warned(model, "tags, grid (lists") and warned(model, "'load' has 1 unreadable")
    np.testing.assert_allclose(model.transform(table[:299]), twin.transform(table[:299]))


def test_only_named_features_are_reported_as_blind():
    rows = factor_rows(600, 60)
    rows[:, 0] = np.random.default_rng(5).normal(0, 30, 600)
    models = (fit(data, components=4, scale="none") for data in (named(rows), {"e": rows}))
    assert [summary(model, WindowConfig(), DetectConfig())["blind_features"][:1] for model in models] == [["f0"], []]


@pytest.mark.parametrize("suffix", WRITERS)
def test_folder_keys_are_columns(tmp_path, suffix):
    for folder in ("year=2026/size=2/site=a%2Fb", "year=2026/size=10/site=__HIVE_DEFAULT_PARTITION__"):
        (tmp_path / folder).mkdir(parents=True)
        WRITERS[suffix](FRAME, tmp_path / folder / f"part.{suffix}")
    assert read(tmp_path, Features(("year", "size"), (), ("site",)))[::300] == [[2026, 2, "a/b"], [2026, 10, None]]
    model = fitted(tmp_path)
    assert (set(model.features.numbers), model.features.categories) == ({*FRAME, "size"}, ("site",))
    assert warned(model, "year (a date in the folder names)")
    assert "year" in fitted(tmp_path, include=("year",)).features.numbers


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_files_own_column_outranks_a_folder_key(tmp_path, suffix):
    (tmp_path / "x=1").mkdir()
    WRITERS[suffix](pd.DataFrame({"x": [1.5], "y": [2]}), tmp_path / f"x=1/part.{suffix}")
    assert read(tmp_path, Features(("x", "y"))) == [[1.5, 2]]


def test_parquet_needs_no_suffix_and_files_that_are_passed_over_are_named(tmp_path, caplog):
    FRAME.to_parquet(tmp_path / "000001_0")
    FRAME.to_parquet(tmp_path / "000002.parquet")
    for name in ("late.csv", "old.orc", "_SUCCESS"):
        FRAME.to_csv(tmp_path / name)
    model = fitted(tmp_path)
    assert len(read(tmp_path, model.features)) == 600
    assert warned(model, ": late.csv, old.orc.") and ": late.csv, old.orc." in caplog.text
    assert len(read(tmp_path / "000001_0", model.features)) == 300
