"""Outputs are watched beside the features, and are free to be absent."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from monitor.config.model import ModelConfig
from monitor.config.source import SourceConfig
from monitor.errors import InputError
from monitor.formats.decoder import open_decoder
from monitor.formats.tables.read import read_rows, read_tables
from monitor.model.training_set import TrainingSet
from monitor.schema.features import Features
from monitor.schema.rows import Rows
from tests.support.decoding import encode
from tests.support.factors import factor_rows, named

BESIDE = {"categories": ("label",), "outputs": ("out.score",), "optional": ("label", "out.score")}


def training_set(tmp_path, frame, **options):
    frame.to_csv(path := tmp_path / "a.csv", index=False)
    recipe = ModelConfig(**options)
    return TrainingSet(partial(read_tables, str(path), recipe=recipe), recipe, None)


def test_outputs_and_the_version_stay_out_of_the_matrix(tmp_path):
    frame = pd.DataFrame(named(factor_rows(300, 3))).assign(label=["a", "b", None] * 100, encoder=2)
    frame["score"] = [0.25, 0.5, None, "timeout", np.inf] * 60
    found = training_set(tmp_path, frame, outputs=("Score", "label"), versioned_by="ENCODER")
    assert found.roles.features == Features(
        ("f0", "f1", "f2"), (), ("label", "encoder"), ("score",), ("label", "score")
    )
    assert not found.rows.problems
    np.testing.assert_equal(found.rows.outputs["score"][:5], [0.25, 0.5, np.nan, np.nan, np.nan])
    assert set(found.rows.categories["encoder"]) == {"2"}


def test_a_vector_cannot_be_an_output(tmp_path):
    frame = pd.DataFrame(named(factor_rows(30, 3))).assign(p="[0.1, 0.9]")
    with pytest.raises(InputError, match="an output is one number or label"):
        training_set(tmp_path, frame, outputs=("p",))


@pytest.mark.parametrize("features", [Features(("x", "y"), **BESIDE), Features((), (("e", 2),), **BESIDE)])
@pytest.mark.parametrize("first", range(2))
def test_an_absent_or_bad_output_leaves_its_row_valid(features, first):
    row = {"x": 1, "y": 2, "e": [1, 2]}
    extras = [{}, {"out": {"score": 0.5}, "label": "a"}, {"out": None}, {"out": {"score": "abc"}, "label": ["a"]}]
    values = encode(*(row | extra for extra in [*extras, {"out": {"score": 1e300}}]))
    decoder = open_decoder(SourceConfig(), features)
    decoder.decode([values[first]])
    rows = decoder.decode(values)
    assert (rows.values.tolist(), rows.problems) == ([[1, 2]] * 5, {})
    np.testing.assert_equal(rows.outputs["out.score"], [np.nan, 0.5, np.nan, np.nan, np.nan])
    assert rows.categories["label"].tolist() == [None, "a", None, None, None]
    np.testing.assert_equal(Rows.concat([rows[1:2], rows.take(np.array([1]))]).outputs["out.score"], [0.5, 0.5])


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.jsonl"])
def test_a_file_may_lack_the_outputs(tmp_path, name):
    frame = pd.DataFrame({"x": [1], "y": [2]})
    writers = {"a.csv": frame.to_csv, "a.parquet": frame.to_parquet}
    writers.get(name, partial(frame.to_json, orient="records", lines=True))(tmp_path / name)
    [(rows, _)] = read_rows(str(tmp_path / name), Features(("x", "y"), **BESIDE))
    assert (rows.values.tolist(), rows.problems, rows.categories["label"].tolist()) == ([[1, 2]], {}, [None])
