import numpy as np
import pandas as pd
import pytest

from monitor.config.model import ModelConfig
from monitor.errors import InputError
from monitor.model.fit import fit
from monitor.schema.infer_roles import infer_roles
from monitor.schema.python_data import as_table
from monitor.schema.role_rules import CALENDAR, DATES, RISING
from tests.support.factors import factor_rows, named, warned

N = 1000
RNG = np.random.default_rng(0)
COUNT = np.arange(N)
BASE = named(factor_rows(N, 4))


def role(name, column, **recipe):
    recipe = ModelConfig(**recipe)
    table = as_table({**BASE, name: column}, recipe)
    features, left_out, _ = infer_roles([table], recipe, table.inference)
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
        ("day", pd.date_range("2024-01-01", periods=N), DATES),
        ("day", pd.Series(pd.date_range("2024-01-01", periods=N, tz="UTC")), DATES),
        ("day", [f"2024-01-{1 + i // 100:02}" for i in COUNT], DATES),
        ("note", [f"order {i} is late" for i in COUNT], "free text"),
        ("city", [f"c{i % 300}" for i in COUNT], "text with over 200 different values"),
        ("empty", np.full(N, np.nan), "no values"),
        ("amount", list(map(str, RNG.uniform(1, 9, N))), "number"),
        ("empty", [None] * N, "no values"),
        ("colour", ["red", "blue", None, "red"] * (N // 4), "category"),
        ("flag", COUNT % 2 == 0, "category"),
        ("zip", ["02139", "10001"] * (N // 2), "category"),
        ("status", ["200", "404"] * (N // 2), "category"),
        ("items", list(map(str, COUNT * 7 % 90)), "number"),
        ("ingest_ms", 1.7e12 + COUNT * 1000 + RNG.integers(0, 900, N), "a timestamp"),
        ("landed", 1.7e12 + COUNT * 1000 + RNG.integers(0, 4000, N), "a timestamp"),
        ("ingest_ms", 1.7e12 + RNG.integers(0, 10**9, N), "a timestamp"),
        ("eventtime", 1.7e9 + RNG.integers(0, 10**6, N), "a timestamp"),
        ("dt", 20260101 + COUNT // 300, "a timestamp"),
        ("order_date", np.full(N, 20454), "a timestamp"),
        ("orderid", np.cumsum(RNG.integers(1, 6, N)), RISING),
        ("pk", COUNT * 10 + RNG.permutation(N) % 3 * 13, RISING),
        ("newest_first", 10**6 - COUNT * 3, RISING),
        ("kafka_offset", COUNT + COUNT % 3 * 10**5, "an identifier"),
        ("served", np.cumsum(RNG.poisson(0.3, N)), RISING),
        ("cpu_seconds_total", np.cumsum(RNG.uniform(size=N)), RISING),
        ("requests_total", np.cumsum(RNG.poisson(9, N)) % 5000, RISING),
        ("memory_total", 64 + 64 * (COUNT > 700), "number"),
        ("replicas", 3 + COUNT // 400, "number"),
        ("phase", COUNT // 5 % 24, "number"),
        ("hour", COUNT // 5 % 24, CALENDAR),
        ("Year", np.full(N, 2013), CALENDAR),
        ("yr", COUNT // 600, CALENDAR),
        ("mnth", RNG.integers(1, 4, N), CALENDAR),
        ("dayOfWeek", RNG.integers(0, 7, N), CALENDAR),
        ("pickup_hour", RNG.integers(0, 24, N), CALENDAR),
        ("order.month", 3 + COUNT // 400, CALENDAR),
        ("is_weekend", COUNT % 7 > 4, CALENDAR),
        ("weekday", ["Mon", "Tue"] * (N // 2), CALENDAR),
        ("month", ["01", "02"] * (N // 2), CALENDAR),
        ("hour_sin", np.sin(COUNT / 24), CALENDAR),
        ("year", RNG.integers(1960, 2020, N), "number"),
        ("day", RNG.uniform(1, 30, N), "number"),
        ("hours", RNG.integers(0, 24, N), "number"),
        ("orders_per_hour", RNG.integers(0, 24, N), "number"),
        ("clicks_hour", RNG.poisson(3, N), "number"),
        ("birth_month", RNG.integers(1, 13, N), "number"),
        ("default.payment.next.month", COUNT % 2, "number"),
        ("instant", RNG.permutation(2 * N)[:N], "an identifier"),
        ("packets", np.cumsum(RNG.poisson(900, N)) % 300_000, RISING),
        ("discount", ["20%", "40%", "0", None] * (N // 4), "category"),
        ("plan", ["$9.99", "$19.99"] * (N // 2), "category"),
        ("day", ["1/2/11", "31 Jan 2024 10:00", "10:00:00", "2024.01.02"] * (N // 4), DATES),
        ("level", np.round(COUNT / 10 + RNG.normal(0, 3, N)), "number"),
        ("heap_bytes", 1.7e9 + np.round(COUNT * 1e4 + RNG.normal(0, 1e6, N)), "number"),
        ("store_id", COUNT % 7, "category"),
        ("wear", COUNT * 0.01, "number"),
        ("price", np.sort(RNG.lognormal(size=N)), "number"),
        ("odometer", np.cumsum(RNG.integers(1, 50, N)), RISING),
        ("disk_bytes", 1.5e9 + np.cumsum(RNG.integers(-(10**6), 10**6, N)), "number"),
        ("response_time", RNG.lognormal(size=N), "number"),
        ("cpu_time_ns", RNG.uniform(1e9, 3e9, N), "number"),
        ("time", RNG.lognormal(size=N), "number"),
        ("heat_index", RNG.choice(10**4, N, replace=False), "number"),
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


def test_include_is_advised_only_where_it_works():
    rows = {**BASE, "day": pd.date_range("2024-01-01", periods=N), "served": COUNT * 3}
    dates, counter = fit(rows).warnings[:2]
    assert ("day" in dates, "include" in dates, "served" in counter, "include" in counter) == (True, False, True, True)
    assert "served" in fit(rows, include=["served"]).features.numbers


def test_a_short_sorted_table_keeps_its_columns():
    assert fit({"x": np.arange(30) * 2, "y": np.arange(30) ** 2}).features.numbers == ("x", "y")


def test_the_recipe_finds_names_in_any_letter_case():
    model = fit({**BASE, "id": COUNT, "zone": COUNT % 3}, include=["ID"], exclude=["F0"], categories=["Zone"])
    assert (model.features.numbers, model.features.categories) == (("f1", "f2", "f3", "id"), ("zone",))
    assert fit(BASE, columns=["F2", "f0"]).features.names == ("f2", "f0")


def test_the_recipe_overrules():
    assert role("padded", ["07", "12"] * (N // 2), include=("padded",)) == "number"
    assert role("id", COUNT, include=("id",)) == "number"
    assert role("zone", COUNT % 3, categories=("zone",)) == "category"
    assert role("label", COUNT % 3, exclude=("label",)) == "excluded by the recipe"
    assert fit({**BASE, "id": COUNT}, columns=["f2", "id", "f0"]).features.names == ("f2", "id", "f0")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"exclude": ["f11"]}, "Did you mean 'f1'"),
        ({"include": ["f1"], "exclude": ["f1"]}, "also in"),
        ({"include": ["F1"], "exclude": ["f1"]}, "also in"),
        ({"columns": ["f1"]}, "at least two numeric features"),
        ({"exclude": "f1"}, "exclude"),
    ],
)
def test_a_recipe_that_does_not_suit_the_rows_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        fit(BASE, **options)


def test_a_few_bad_cells_are_missing_and_do_not_cost_the_column():
    model = fit({**BASE, "f0": [*map(str, BASE["f0"][:-2]), "abc", None]})
    assert model.features.numbers == tuple(BASE)
    assert warned(model, "'f0' has 1 unreadable cell")
