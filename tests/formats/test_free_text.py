"""Text with too many values is left out early, and no column that a fit can use is lost that way."""

import json
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from monitor.config.model import ModelConfig
from monitor.errors import InputError
from monitor.formats.tables.read import read_tables
from monitor.model.training_set import TrainingSet
from monitor.schema.column_types import are_words, guess
from monitor.schema.infer_roles import infer_roles
from monitor.schema.infer_types import TypeInference
from monitor.schema.lazy_text import LazyText, places

N = 2560
RNG = np.random.default_rng(0)
NUMBERS = [str(x) for x in RNG.normal(size=N).round(6)]
NOTES = [f"ticket {i:x}z" for i in range(N)]
MANY = "text with over 200 different values"
WRITERS = {
    "csv": pyarrow.csv.write_csv,
    "parquet": pq.write_table,
    "jsonl": lambda table, path: path.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist())),
}


@pytest.fixture(params=WRITERS)
def role(request, tmp_path):
    def of(cells, parts=1, **options):
        table, size = pa.table({"a": RNG.normal(size=N), "b": RNG.normal(size=N), "c": cells}), N // parts
        for part in range(parts):
            WRITERS[request.param](table.slice(part * size, size), tmp_path / f"{part}.{request.param}")
        recipe = ModelConfig(**options)
        features, left_out, _ = TrainingSet(partial(read_tables, str(tmp_path), recipe=recipe), recipe, None).roles
        return left_out.get("c") or ("number" if "c" in features.numbers else "category")

    return of


@pytest.mark.parametrize(
    ("cells", "parts", "expected"),
    [
        (NOTES, 1, "free text"),
        (NOTES, 20, "free text"),
        ([note if i % 3 else None for i, note in enumerate(NOTES)], 2, "free text"),
        (["same"] * (N // 2) + NOTES[: N // 2], 2, MANY),
        (NOTES[:201] * 12 + NOTES[:148], 2, MANY),
        (sorted(NOTES[:200] * 12 + NOTES[:160]), 2, "category"),
        ([*["pending", "unknown", "failed"] * 30, *NUMBERS[90:]], 1, "number"),
        ([f"2025-01-01T00:{i // 60:02}:{i % 60:02}" for i in range(N)], 2, "dates or times"),
    ],
)
def test_roles(role, cells, parts, expected):
    assert role(cells, parts) == expected


def test_a_column_that_the_recipe_names_is_kept(role):
    assert role(NOTES, 2, categories=("c",)) == "category"


@pytest.mark.parametrize("later", [NUMBERS, [x if i % 20 == 7 else "pending" for i, x in enumerate(NUMBERS)]])
def test_numbers_after_the_text_are_still_found(role, later):
    with pytest.raises(InputError, match="column 'c' starts as text, yet holds numbers in the rows after row 1,280"):
        role(NOTES[: N // 2] + later[N // 2 :], 2)


@pytest.mark.parametrize("is_text", [lambda i: i < 300, lambda i: i % 10 == 0], ids=["first", "periodic"])
def test_numbers_among_distinct_texts_are_not_taken_for_text(role, is_text):
    with pytest.raises(InputError, match="column 'c' holds numbers, but"):
        role([NOTES[i] if is_text(i) else x for i, x in enumerate(NUMBERS)])


def test_written_vectors_that_start_with_a_gap_are_kept(tmp_path):
    pyarrow.csv.write_csv(pa.table({"v": [f"[nan, {x}, {y}]" for x, y in RNG.random((N, 2))]}), tmp_path / "rows.csv")
    assert next(read_tables(str(tmp_path)))["v"].shape == (N, 3)


def test_free_text_is_only_sampled():
    def read():
        raise AssertionError

    inference, numbers = TypeInference("", None, live=False), RNG.normal(size=N)
    notes = LazyText(N, lambda count: [NOTES[place] for place in places(N, count)], read)
    tables = [inference.table({"a": numbers, "b": numbers, "c": notes}) for _ in range(2)]
    assert infer_roles(tables, ModelConfig(), inference).left_out == {"c": "free text"}


def test_a_topic_s_column_does_not_go_midway():
    inference = TypeInference("", None, live=True)
    tables = [inference.table({"early": NOTES[:500], "late": late}) for late in (["same"] * 500, NOTES[:500])]
    assert [list(table) for table in tables] == [["late"], ["late"]]


@pytest.mark.parametrize(
    "form",
    ["{}", " -{}.5 ", "{}E-3", "$1,{}", "({})", "{}.5 kg", "٣{}", "2025-01-02 {}", "Jan 2, 2025 {}", "09:30:00.{}",
     "[{}, 2]", "{{ {},2}}", "array([{},\n 2])", "[np.float32({}), np.float32(2)]"],
)  # fmt: skip
def test_no_kind_of_value_passes_for_words(form):
    cells = [form.format(i) for i in range(100, 116)]
    assert guess(cells).kind != "text"
    assert not are_words(cells)
