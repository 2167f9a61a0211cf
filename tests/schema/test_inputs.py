import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from monitor.errors import InputError
from monitor.model.fit import fit
from monitor.model.scoring import missing, score
from monitor.schema.assemble import to_rows
from monitor.schema.features import Features
from monitor.schema.python_data import as_table
from monitor.schema.rows import Rows
from tests.support.factors import factor_rows, named

ROWS = factor_rows(300, 5)
FRAME = pd.DataFrame(named(ROWS))


@pytest.fixture(scope="module")
def model():
    return fit(FRAME, components=2)


@pytest.mark.parametrize(
    "rows",
    [FRAME.astype(str), FRAME.to_dict("list"), FRAME.to_dict("records"), pa.table(FRAME), FRAME.convert_dtypes()],
)
def test_every_kind_of_table_gives_the_same_model(model, rows):
    assert_allclose(fit(rows, components=2).transform(rows), model.transform(ROWS))


def test_columns_are_found_by_name(model):
    assert_allclose(model.transform(FRAME.iloc[:, ::-1].assign(extra="text")), model.transform(ROWS.tolist()))


def test_letter_case_does_not_matter(model):
    assert_allclose(model.transform(FRAME.rename(columns=str.upper)), model.transform(ROWS))


def test_nested_fields_have_dotted_names(model):
    records = [{"a": a, "site": {"b": b, "deep": {"c": c, "v": [d, e]}}} for a, b, c, d, e in ROWS.tolist()]
    for rows in (records, pa.Table.from_pylist(records), pd.DataFrame(records)):
        nested = fit(rows, components=2, scale="standard")
        assert nested.features == Features(("a", "site.b", "site.deep.c"), (("site.deep.v", 2),))
        assert_allclose(nested.transform(rows), model.transform(ROWS))
    assert_allclose(nested.transform(records[3]), model.transform(ROWS[3]))


def test_a_row_with_gaps_has_the_error_that_scoring_gives(model):
    rows = ROWS[:4].copy()
    rows[1, 0] = rows[2, 3:] = np.nan
    assert_allclose(model.reconstruction_error(rows), score(model, Rows(rows)).error)
    assert missing(Features(("a", "b"), (("v", 3),)), Rows(rows)) == {1: ["a"], 2: ["v"]}


def test_one_row_gives_one_result(model):
    for row in (ROWS[3], FRAME.iloc[3, ::-1].to_dict(), FRAME.iloc[3, ::-1]):
        assert_allclose(model.transform(row), model.transform(ROWS)[3])
    assert model.inverse_transform([0, 0]).shape == (5,)


def test_no_rows_give_no_results(model):
    assert model.transform(ROWS[:0]).shape == (0, 2)
    assert model.reconstruction_error(FRAME[:0]).shape == (0,)


def test_a_column_of_vectors():
    frame = pd.DataFrame({"id": range(300), "embedding": list(ROWS)})
    model = fit(frame, components=2)
    assert model.features.vectors == (("embedding", 5),)
    assert_allclose(model.transform(frame), fit(ROWS, components=2).transform(ROWS))
    assert_allclose(model.transform({"embedding": ROWS[0].tolist()}), model.transform(ROWS[0]))


def test_categories_are_spelt_as_the_decoders_spell_them():
    table = as_table({"mixed": [True, "True", " red", "03", 3.0, None], "zone": np.arange(6) % 2 * 3})
    rows = to_rows({**table, "v": ROWS[:6]}, Features(vectors=(("v", 5),), categories=("mixed", "zone")))
    assert rows.categories["mixed"].tolist() == ["true", "true", "red", "3", "3", None]
    assert rows.categories["zone"].tolist() == ["0", "3"] * 3


def test_the_callers_rows_are_not_changed():
    rows = ROWS.copy()
    rows[5, 1] = np.nan
    kept = rows.copy()
    model = fit(rows, components=2)
    model.transform(rows), model.reconstruction_error(rows)
    assert_allclose(rows, kept)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (scipy.sparse.csr_matrix(ROWS), "centring makes them dense"),
        (ROWS[:, :4], r"5 features, but the shape is \(300, 4\)"),
        (FRAME.drop(columns="f3"), "'f3'"),
        (FRAME.assign(f1="abc"), "not a number in 'f1'"),
        ([[1, 2, 3, 4, 5], [1, 2, 3, 4, np.inf]], "row 1 .* not finite"),
        ([[1, 2, 3, 4, 5], [1]], "equal length"),
    ],
)
def test_bad_rows_are_refused_with_the_cause(model, rows, cause):
    for method in (model.transform, model.reconstruction_error):
        with pytest.raises(InputError, match=cause):
            method(rows)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (scipy.sparse.csr_matrix(ROWS), "sparse"),
        (ROWS[:0], "no training rows"),
        (ROWS[:2], "at least 3 valid rows"),
        (ROWS[0], "2-D"),
        (np.ones((3, 9000)), "limit is 8,192"),
        ({"a": [1, 2, 3], "b": [1, 2]}, "differ in length"),
        ({"v": [[1, 2], [1, 2, 3]]}, "'v' holds lists of 2 numbers"),
    ],
)
def test_bad_training_rows_are_refused_with_the_cause(rows, cause):
    with pytest.raises(InputError, match=cause):
        fit(rows)
