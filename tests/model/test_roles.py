import numpy as np
import pandas as pd
import pytest

from monitor.config.model import ModelConfig
from monitor.errors import InputError
from monitor.model.fit import fit, fit_tables
from monitor.model.inputs import as_table
from monitor.model.roles import settle
from tests.support.factors import factor_rows, named, warned

N = 1000
RNG = np.random.default_rng(0)
COUNT = np.arange(N)
BASE = named(factor_rows(N, 4))


def role(name, column, **recipe):
    features, left_out = settle([as_table({**BASE, name: column})], ModelConfig(**recipe))
    return "number" if name in features.numbers else "category" if name in features.categories else left_out[name]


@pytest.mark.parametrize(
    ("name", "column", "expected"),
    [
        ("id", COUNT, "an identifier"),
        ("n", COUNT + 500, "an identifier"),
        ("shuffled", RNG.permutation(N), "an identifier"),
        ("userId", RNG.integers(0, 10**6, N), "an identifier"),
        ("Unnamed: 0", np.cumsum(RNG.integers(1, 4, N)), "an identifier"),
        ("token", [f"{i:x}z" for i in COUNT], "an identifier"),
        ("event_time", 1.7e9 + np.cumsum(RNG.exponential(5, N)), "a timestamp"),
        ("createdAt", 1.7e12 + RNG.integers(0, 10**9, N), "a timestamp"),
        ("tick", 1.7e9 + 60 * COUNT, "a timestamp"),
        ("time", COUNT / 2, "a timestamp"),
        ("day", pd.date_range("2024-01-01", periods=N), "a timestamp"),
        ("day", pd.Series(pd.date_range("2024-01-01", periods=N, tz="UTC")), "a timestamp"),
        ("day", [f"2024-01-{1 + i // 100:02}" for i in COUNT], "a timestamp"),
        ("note", [f"order {i} is late" for i in COUNT], "free text"),
        ("city", [f"c{i % 300}" for i in COUNT], "text with over 200 different values"),
        ("empty", np.full(N, np.nan), "no values"),
        ("amount", list(map(str, RNG.uniform(1, 9, N))), "numbers stored as text"),
        ("empty", [None] * N, "no values"),
        ("colour", ["red", "blue", None, "red"] * (N // 4), "category"),
        ("flag", COUNT % 2 == 0, "category"),
        ("zip", ["02139", "10001"] * (N // 2), "category"),
        ("release", ["1.2", "1.10"] * (N // 2), "category"),
        ("store_id", COUNT % 7, "category"),
        ("wear", COUNT * 0.01, "number"),
        ("price", np.sort(RNG.choice(10**6, N, replace=False)), "number"),
        ("odometer", np.cumsum(RNG.integers(1, 50, N)), "number"),
        ("disk_bytes", 1.5e9 + np.cumsum(RNG.integers(1, 10**5, N)), "number"),
        ("response_time", RNG.lognormal(size=N), "number"),
        ("cpu_time_ns", RNG.uniform(1e9, 3e9, N), "number"),
        ("time", RNG.lognormal(size=N), "number"),
        ("heat_index", np.sort(RNG.choice(10**4, N, replace=False)), "number"),
        ("humid", RNG.integers(0, 100, N), "number"),
        ("Id", RNG.normal(size=N), "number"),
    ],
)
def test_roles(name, column, expected):
    assert role(name, column) == expected


def test_the_fit_says_what_it_left_out():
    model = fit({"id": COUNT, "ts": 1.7e9 + COUNT, "gone": np.full(N, np.nan), **BASE})
    assert model.features.names == tuple(BASE)
    assert list(model.provenance.left_out) == ["id", "ts", "gone"]
    assert warned(model, "id (an identifier)") and warned(model, "ts (a timestamp)") and warned(model, "gone")


def test_the_recipe_overrules():
    assert role("id", COUNT, include=("id",)) == "number"
    assert role("zone", COUNT % 3, categories=("zone",)) == "category"
    assert role("label", COUNT % 3, exclude=("label",)) == "excluded by the recipe"
    assert fit({**BASE, "id": COUNT}, columns=["f2", "id", "f0"]).features.names == ("f2", "id", "f0")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"exclude": ["f11"]}, "Did you mean 'f1'"),
        ({"include": ["f1"], "exclude": ["f1"]}, "also in"),
        ({"columns": ["f1"]}, "at least two numeric features"),
        ({"exclude": "f1"}, "exclude"),
    ],
)
def test_a_recipe_that_does_not_suit_the_rows_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        fit(BASE, **options)


def test_a_few_bad_cells_cost_their_rows_and_not_the_column():
    dirty = np.array([*map(str, BASE["f0"][500:-2]), "abc", None], dtype=object)
    first = {name: column[:500] for name, column in BASE.items()}
    second = {**{name: column[500:] for name, column in BASE.items()}, "f0": dirty, "late": RNG.normal(size=500)}
    model = fit_tables(lambda: [first, second], ModelConfig(), source="test")
    assert model.features.numbers == (*BASE, "late")
    assert model.provenance.rows == N - 1
    assert warned(model, "1 not a number in f0")
