import base64
import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.config.source import SourceConfig
from monitor.errors import InputError
from monitor.formats.decoder import open_decoder, to_table
from monitor.formats.json_text import parse_json
from monitor.formats.message_columns import collect_columns
from monitor.formats.records import RecordDecoder
from monitor.schema.features import Features
from monitor.schema.rows import Problem
from tests.support.decoding import assert_damage_is_contained, encode, outcomes

XY = Features(("x", "y"))
VECTOR = Features(vectors=(("e", 3),))
MIXED = Features(("x", "n.y"), (("e", 3),), ("c",))
NUMBERS = Features(("x", "n.y", "z"), (), ("c",))
GOOD = {"z": 0, "c": "red", "n": {"y": 2}, "e": [1, 2, 3], "x": 1.5}


def read(features, *records, like=None, root=None):
    """The outcomes, which must be the same from a decoder that has learnt the shape of `like`."""
    values = encode(*records)
    general = outcomes(RecordDecoder(parse_json, features, root).decode(values))
    decoder = open_decoder(SourceConfig(root=root), features)
    decoder.decode(encode(like or records[0]))
    assert outcomes(decoder.decode(values)) == general
    return general


def test_fields_are_found_by_name_not_by_place():
    assert read(XY, {"y": 8, "x": 2}, {"x": 2, "y": 8}, {"x": 2, "z": 8}) == [[2, 8], [2, 8], [2, None]]


def test_a_feature_that_is_left_out_is_told_from_one_that_is_spelled_otherwise():
    records = [{"x": 1}, {"x": 1, "Y": 2}, {"y": 3}, {"x": 4, "y": 5, "extra": 6}, {}, {"y": 7}]
    expected = [[1, None], [1, 2], [None, 3], [4, 5], Problem("no_features"), [None, 7]]
    assert read(XY, *records, like={"x": 0, "y": 0}) == expected


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *[(cell, [1, None]) for cell in ("null", "NaN", '""', '"N/A"', '"nan"')],
        *[(cell, [1, 2.5]) for cell in ("2.5", '"2.5"', '" 2.5 "', '"+25e-1"')],
        *[(cell, Problem("not_finite", "y")) for cell in ("Infinity", "-Infinity", '"inf"', "1e999")],
        *[(cell, Problem("out_of_range", "y")) for cell in ("1e308", "-1e31", "9" * 400)],
        *[(cell, Problem("not_a_number", "y")) for cell in ('"abc"', "[]", "{}", '{"a":1}', "true", '"1,5"', '"1_0"')],
    ],
)
def test_a_bad_cell_has_its_reason_and_other_rows_are_scored(cell, expected):
    good = {"x": 3, "y": 4}
    assert read(XY, good, b'{"x": 1, "y": %s}' % cell.encode(), good) == [[3, 4], expected, [3, 4]]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ([1, None, math.nan], [1, None, None]),
        (["1", "2", 3], [1, 2, 3]),
        ("[1, 2, 3]", [1, 2, 3]),
        (None, Problem("no_features")),
        ([], Problem("wrong_length", "e")),
        ([1, 2, 3, 4], Problem("wrong_length", "e")),
        (7, Problem("wrong_length", "e")),
        ([[1, 2, 3]], Problem("not_a_number", "e")),
        ([[1], [2], [3]], Problem("not_a_number", "e")),
        ([1, [2, 3], []], Problem("not_a_number", "e")),
        ([1, [2], 3], Problem("not_a_number", "e")),
        ([1, 2, True], Problem("not_a_number", "e")),
        ([1, 2, 1e308], Problem("out_of_range", "e")),
        ([1, 2, math.inf], Problem("not_finite", "e")),
    ],
)
def test_vector_cells(cell, expected):
    good = {"e": [4, 5, 6]}
    assert read(VECTOR, good, {"e": cell}, good) == [[4, 5, 6], expected, [4, 5, 6]]


def test_only_a_model_of_vectors_alone_gets_float32():
    assert open_decoder(SourceConfig(), VECTOR).decode(encode(GOOD)).values.dtype == np.float32
    assert open_decoder(SourceConfig(), MIXED).decode(encode(GOOD)).values.dtype == np.float64
    assert open_decoder(SourceConfig(), MIXED).decode([]).values.shape == (0, 5)


def test_halves_of_a_message_do_not_join_and_two_in_one_do_not_split():
    values = [b'{"x":1,', b'"y":2}', b'{"x":1,"y":2}\n{"x":3,"y":4}', b"", b"7", b"\xff", b'{"x":5,"y":6}']
    assert read(XY, *values, like={"x": 0, "y": 0}) == [Problem("malformed")] * 6 + [[5, 6]]


def test_names_match_whatever_their_case_and_spaces():
    features = Features(("Temp ", "Site.Load"))
    records = [{"temp": 1, "site": {" LOAD": 2}}, {"TEMP": 1, "site.load": 2}, {"Temp ": 1, "Site": {"Load": 2}}]
    assert read(features, *records) == [[1, 2]] * 3


def test_names_that_differ_only_in_case_stay_apart():
    assert read(Features(("x", "X")), {"X": 2, "x": 1}, {"x": 1}) == [[1, 2], [1, None]]


@pytest.mark.parametrize("name", ['a"b', "a\\b", "a/b~0", "température", "", "a\nb", "<b>"])
def test_any_text_can_be_a_name(name):
    assert read(Features((name, "y")), {name: 1, "y": 2}) == [[1, 2]]
    assert read(Features(vectors=((name, 2),)), {name: [1, 2]}) == [[1, 2]]


@pytest.mark.parametrize("features", [NUMBERS, MIXED])
def test_category_values_have_one_spelling(features):
    cells = [True, "TRUE", 1, 3, "3", 3.0, " red ", "NaNcy", None, math.nan, "NA", 2**70, "\ud800", "u\u0308"]
    texts = [row[-1] for row in read(features, *(GOOD | {"c": cell} for cell in cells))]
    assert texts == ["true", "true", "1", "3", "3", "3", "red", "NaNcy", None, None, "NA", str(2**70), "?", "ü"]
    assert read(features, GOOD, GOOD | {"c": ["red"]})[1] == Problem("malformed", "c")


def test_a_bare_array_is_matched_by_width():
    assert read(XY, [1, 2], [1, 2, 3], {"x": 3, "y": 4}) == [[1, 2], Problem("wrong_length"), [3, 4]]
    assert read(VECTOR, {"embedding": [1, 2, 3]}, root="embedding") == [[1, 2, 3]]


def test_a_byte_order_mark_and_a_registry_prefix_are_passed_over():
    plain = b'{"x":1,"y":2}'
    assert read(XY, b"\0\0\0\0\7" + plain, b"\1" + bytes(16) + plain, b"\xef\xbb\xbf" + plain) == [[1, 2]] * 3


def change(op, after):
    return {"before": None, "after": after, "source": {"table": "t"}, "op": op, "ts_ms": 1}


@pytest.mark.parametrize("connect", [False, True])
@pytest.mark.parametrize(("features", "row"), [(XY, {"x": 1, "y": 2}), (Features(vectors=(("e", 2),)), {"e": [1, 2]})])
def test_debezium_gives_only_inserts_and_updates(connect, features, row):
    events = [change("c", row), change("u", row), change("r", row), change("d", None), {"op": "t", "source": {}}]
    messages = [{"schema": {"type": "struct"}, "payload": event} for event in events] if connect else events
    assert read(features, *messages) == [[1, 2]] * 2 + [Problem("not_a_row")] * 3


def test_debezium_s_flattened_deletes_and_untouched_vectors_are_not_rows():
    flat = [{"x": 1, "y": 2, "__deleted": deleted} for deleted in ("false", "true")]
    assert read(XY, *flat) == [[1, 2], Problem("not_a_row")]
    assert list(to_table(SourceConfig(), encode(*flat))) == ["x", "y"]
    assert read(VECTOR, change("u", {"e": "__debezium_unavailable_value"})) == [Problem("not_a_row", "e")]


def test_a_plain_row_with_debezium_s_field_names_is_a_row():
    assert read(XY, {"x": 1, "y": 2, "op": "r", "source": "web", "after": 3}) == [[1, 2]]


@pytest.mark.parametrize("prefix", ["payload.after.", "after."])
def test_a_model_may_spell_out_the_envelope(prefix):
    messages = [{"schema": {}, "payload": change(op, {"x": 1, "y": 2})} for op in "cr"]
    assert read(Features((prefix + "x", prefix + "y")), *messages) == [[1, 2], Problem("not_a_row")]


@pytest.mark.parametrize("root", ["data.row", "payload.Data.row"])
def test_root_leads_to_the_row(root):
    message = {"schema": {}, "payload": {"data": {"row": {"x": 1, "y": 2}}, "x": 9}}
    assert read(XY, message, {"x": 1, "y": 2}, root=root) == [[1, 2], Problem("no_features")]


def test_connect_decimals_are_decoded_even_where_base64_looks_like_a_number():
    fields = [
        {"field": "x", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}},
        {"field": "y", "name": "io.debezium.data.VariableScaleDecimal"},
    ]
    row = {"x": "1234", "y": {"scale": 1, "value": base64.b64encode(bytes([25])).decode()}}
    message = {"schema": {"fields": [{"field": "after", "fields": fields}]}, "payload": change("c", row)}
    assert read(XY, message) == [[-26588.24, 2.5]]  # 0xD76DF8, signed


@pytest.mark.parametrize("features", [NUMBERS, MIXED])
def test_only_the_odd_message_takes_the_general_path(features):
    class Counted(bytes):
        """The general parser slices each message, to remove any prefix."""

        slices = 0

        def __getitem__(self, part):
            Counted.slices += part.stop is None
            return super().__getitem__(part)

    decoder = open_decoder(SourceConfig(), features)
    decoder.decode(encode(GOOD))
    usual = [GOOD, dict(reversed(GOOD.items())), GOOD | {"extra": {"a": [1]}}, GOOD | {"x": None}, GOOD | {"x": "1"}]
    rows = decoder.decode([Counted(value) for value in encode(*usual * 20, b"{oops")])
    assert (list(rows.problems), Counted.slices) == ([100], 1)


CELLS = st.one_of(
    st.none(),
    st.booleans(),
    st.floats(),
    st.integers(-(2**70), 2**70),
    st.floats().map(repr),
    st.text("01.e-_ +", max_size=5),
    st.sampled_from(["NaN", "null", "NULL", "N/A", "Infinity", "-nan", "true", "a NaN b", [], {}, {"y": 1}]),
)
RECORDS = st.fixed_dictionaries(
    {
        "x": st.floats(-9, 9) | CELLS,
        "z": st.floats(-9, 9),
        "c": CELLS,
        "n": st.fixed_dictionaries({"y": st.floats(-9, 9) | CELLS}),
        "e": st.lists(st.floats(-9, 9), min_size=3, max_size=3) | st.lists(CELLS, max_size=4) | CELLS,
    },
    optional={"extra": st.recursive(CELLS, st.lists, max_leaves=4)},
).flatmap(lambda record: st.permutations(list(record.items())).map(dict))
RECORDS |= st.fixed_dictionaries(
    {"n": st.fixed_dictionaries({}, optional={"y": CELLS})}, optional=dict.fromkeys(["x", "X", "z", "c"], CELLS)
)


@pytest.mark.parametrize("features", [NUMBERS, MIXED, VECTOR])
@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(st.lists(RECORDS | st.binary(max_size=20), min_size=1, max_size=5))
def test_a_message_reads_the_same_alone_or_among_others_and_on_either_path(features, records):
    assert read(features, *records, like=GOOD) == [read(features, record)[0] for record in records]


def gathered(values, parse):
    columns, _, faults, *_ = collect_columns(values, parse, None)

    def plain(cell):
        numbers = isinstance(cell, np.ndarray | list) and len(cell) and {*map(type, cell)} <= {int, float, np.float64}
        return repr([float(value) for value in cell] if numbers else cell)

    return [(name, list(map(plain, cells))) for name, cells in columns.items()], faults


ODD = [{}, {" X ": 1}, {" new": 1}, {" new": 2, "new": 3}, {"n.y": 1}, {"n": None}, {"e.a": 1}]
ODD += [{"__deleted": "true"}, {"op": "d", "after": None}]
ODD += [{"e": vector} for vector in ([], [[1], [2]], [1, True], [2**64, 1], [1, None], "[1, 2]", {"a": 1})]


@settings(max_examples=400, derandomize=True, database=None, deadline=None)
@given(st.lists(RECORDS | st.sampled_from(ODD).map(GOOD.__or__) | st.binary(max_size=9), max_size=6), st.booleans())
def test_messages_gather_into_the_same_columns_on_either_path(records, good_first):
    values = encode(*[GOOD] * good_first, *records)
    assert gathered(values, parse_json) == gathered(values, lambda value: parse_json(value))


def test_messages_like_the_first_are_gathered_without_the_general_parser():
    others = [GOOD | {"x": None, "c": 7}, dict(reversed(GOOD.items())), {"n": {}, "e": [5]}, GOOD | {"new": 1}, GOOD]
    columns, *_ = collect_columns(encode(GOOD, *others), parse_json, None)
    assert [type(cell) is list for cell in columns["e"]] == [True, False, False, False, True, False]
    assert (columns["x"], columns["new"]) == ([1.5, None, 1.5, None, 1.5, 1.5], [None] * 4 + [1, None])


@pytest.mark.parametrize("features", [NUMBERS, MIXED])
@pytest.mark.parametrize("seed", range(3))
def test_damaged_messages(features, seed):
    assert_damage_is_contained(open_decoder(SourceConfig(), features), json.dumps(GOOD).encode(), seed)


def test_messages_become_a_table_to_fit_on(caplog):
    records = [{"Temp": str(i), "n": {"y": i}, "ok": True, "e": [i, 1], "at": "2024-01-02T03:04:05Z"} for i in range(9)]
    odd = {"temp": "secret-7", "e": [1], "tags": ["a"]}
    table = to_table(SourceConfig(), encode(*records, change("r", odd), change("d", None), b"{"))
    assert list(table) == ["Temp", "n.y", "ok", "e", "at"]
    np.testing.assert_equal(table["Temp"], [*range(9), np.nan])
    np.testing.assert_equal(table["e"][-2:], [[8, 1], [np.nan, np.nan]])
    assert table["ok"].tolist() == ["true"] * 9 + [None]
    assert table["at"][0] == np.datetime64("2024-01-02T03:04:05")
    said = caplog.text + str(table.inference.warnings)
    assert all(part in said for part in ("'Temp' has 1 unreadable", "1 malformed"))
    assert list(table.inference.left_out) == ["tags"]
    assert "secret" not in said


def test_float32_messages():
    source, good = SourceConfig(format="float32"), np.array([0, 1.5, np.nan], "<f4").tobytes()
    values = [good, good[:-1], good * 2, np.array([0, 1, np.inf], "<f4").tobytes(), good]
    short, fine = Problem("wrong_length"), [0, 1.5, None]
    assert outcomes(open_decoder(source, VECTOR).decode(values)) == [
        fine,
        short,
        short,
        Problem("not_finite", "e"),
        fine,
    ]
    assert to_table(source, values)["x"].shape == (3, 3)
    assert_damage_is_contained(open_decoder(source, VECTOR), good, seed=0)
    with pytest.raises(InputError, match="cannot carry the model's categories: c"):
        open_decoder(source, MIXED)
