"""The quick way to read a row gives what the rules for a table give, errors included."""

from decimal import Decimal
from random import Random

import numpy as np
import pandas as pd
import pytest

from monitor.errors import InputError
from monitor.schema.features import Features
from monitor.schema.plain_rows import plain_rows
from monitor.schema.python_data import as_matrix, by_columns

FEATURES = [
    Features(("a", "b"), categories=("c",)),
    Features(("a", "b"), booleans=(("b", "1", "0"),)),
    Features(("a", "site.b")),
    Features(vectors=(("v", 2),)),
    Features(vectors=(("v", 2), ("w", 2))),
    Features(("a",), (("v", 2),)),
    Features(("site.b",), (("v", 2),)),
]
NUMBERS = [0.1, -3, 2**63 + 1, None, np.nan, np.inf, np.float32(0.1), np.float64(0.2), np.int64(7)]
VECTORS = [[0.1, 2], [1, 2], [0.1, np.nan], np.array([0.1, 2]), np.float32([0.1, 2]), np.arange(4.0)[::2]]
ODD = [
    *(True, np.True_, "1.5", "n/a", "red", Decimal("0.1"), pd.NA, pd.Timestamp(0), pd.Timedelta(1), 10**400),
    *([], [1.0], [1.0, 2, 3], [None, 1.0], [1.0, None], [True, 1.0], [1.0, True], [1.0, "2"], [1, 10**400], "[1, 2]"),
    *([1.0, 1j], [1.0, [2.0]], [[1.0, 2.0]], (1.0, 2.0), list(np.float32([0.1, 2])), [1.0, np.float32(0.1)]),
    *(np.arange(2), np.ones((1, 2)), np.ones(3), np.ma.array([1.0, 2.0], mask=[0, 1]), {"b": 5.0}, {"double": 1.5}),
]


def record(features, chance):
    row = {name: chance.choice(VECTORS if width else NUMBERS) for name, width in features.widths.items()}
    if chance.random() < 0.3:
        row[chance.choice(list(row))] = chance.choice(ODD + NUMBERS + VECTORS)
    if chance.random() < 0.4:
        row[chance.choice(["c", "site", "A", "V", 3])] = chance.choice([*ODD, *[{"b": 5.0}] * 9])
    if "site.b" in row and chance.random() < 0.3:
        row["site"] = {"b": row.pop("site.b"), "other": chance.choice(ODD + NUMBERS)}
    if chance.random() < 0.1:
        row = {str(name).upper(): cell for name, cell in row.items()}
    if chance.random() < 0.1:
        del row[chance.choice(list(row))]
    return dict(chance.sample(list(row.items()), len(row)))


def outcome(read, data, features):
    try:
        values = read(data, features)
    except InputError as error:
        return str(error)
    return values.dtype, values.shape, str(values.tolist())


def frame(records):
    try:
        return pd.DataFrame(records)
    except OverflowError:
        return pd.DataFrame(records, dtype=object)


FORMS = {"dict": lambda rows: rows[0], "list": list, "frame": frame, "series": lambda rows: frame(rows).iloc[0]}


@pytest.mark.parametrize("features", FEATURES)
@pytest.mark.parametrize("form", FORMS)
def test_it_gives_what_the_rules_give(features, form):
    chance, quick = Random(0), 0
    for _ in range(200):
        data = FORMS[form]([record(features, chance) for _ in range(chance.choice([1, 1, 2]))])
        assert outcome(as_matrix, data, features) == outcome(by_columns, data, features), data
        quick += plain_rows(data, features) is not None
    assert quick > 30 or features == FEATURES[-1]


def test_a_frame_with_a_name_twice_is_refused():
    with pytest.raises(InputError, match="two columns are named 'c'"):
        as_matrix(pd.DataFrame([[1.0, 2.0, 3.0, 4.0]], columns=list("abcc")), FEATURES[0])
