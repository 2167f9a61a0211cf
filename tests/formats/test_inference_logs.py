"""Model servers' requests: many rows to a message, on the fast paths and the general one alike."""

import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.config.model import ModelConfig
from monitor.config.source import SourceConfig
from monitor.errors import InputError
from monitor.formats.decoder import count_rows, message_fields, open_decoder, to_table
from monitor.formats.json import JsonDecoder
from monitor.formats.json_text import parse_json
from monitor.formats.records import RecordDecoder
from monitor.schema.features import Features
from monitor.schema.rows import Problem
from monitor.sources.rate_limit import Budget
from tests.support.decoding import damaged, encode, outcomes, run_python
from tests.support.logs import FORMS, NAMED_FORMS, RESPONSES, UNNAMED_FORMS, cloud_event, tensor

NAMES = ["a", "b", "c"]
ABC, VECTOR = Features(tuple(NAMES)), Features(vectors=(("x", 3),))
ROWS = [[1, 2.5, 3], [4, 5, 6.5], [7, 8, 9]]
SKIPPED = [Problem("not_a_row")]


def read(features, *messages, like=None, root=None):
    """The outcomes of each message, which must be the same from a decoder that has learnt the shape of `like`."""
    values = encode(*messages)
    general = RecordDecoder(parse_json, features, root).decode(values)
    decoder = open_decoder(SourceConfig(root=root), features)
    decoder.decode(encode(like or messages[0]))
    fast = decoder.decode(values)
    assert outcomes(fast) == outcomes(general)
    assert general.counts.tolist() == ([1] * len(values) if fast.counts is None else fast.counts.tolist())
    found = iter(outcomes(general))
    return [[next(found) for _ in range(count)] for count in general.counts]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("wrap", [lambda data: data, cloud_event, lambda data: cloud_event(data, in_base64=True)])
def test_each_form_gives_its_rows_and_responses_give_none(form, wrap):
    requests = [wrap(FORMS[form](NAMES, rows)) for rows in (ROWS, ROWS[:1])]
    answers = [*map(wrap, RESPONSES), cloud_event(FORMS[form](NAMES, ROWS), "response")]
    assert read(ABC, requests[0], *answers, requests[1]) == [ROWS, *[SKIPPED] * len(answers), ROWS[:1]]
    assert count_rows(SourceConfig(), encode(*requests, *answers)) == 4


@pytest.mark.parametrize("form", FORMS)
def test_each_form_has_a_fast_reader(form):
    def parse(value):
        parsed.append(value)
        return parse_json(value)

    parsed, values = [], encode(*[cloud_event(FORMS[form](NAMES, ROWS))] * 20)
    assert len(JsonDecoder(ABC, parse=parse).decode(values)) == 60
    assert len(parsed) == 1


@pytest.mark.parametrize("form", FORMS)
def test_a_first_fit_reads_requests_and_passes_over_responses(form):
    table = to_table(SourceConfig(), encode(*RESPONSES, *[FORMS[form](NAMES, ROWS)] * 2))
    assert np.column_stack(list(table.values())).tolist() == ROWS * 2
    assert list(table) == NAMES if form in NAMED_FORMS else len(table) == 1


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("cell", ["abc", [2, 2], {"k": 1}, True])
def test_a_bad_cell_spoils_only_its_row(form, cell):
    bad = FORMS[form](NAMES, [ROWS[0], [4, cell, 6], ROWS[2]])
    assert read(ABC, bad, like=FORMS[form](NAMES, ROWS)) == [[ROWS[0], Problem("not_a_number", "b"), ROWS[2]]]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("width", "count"), [(3, 3), (12, 3), (12, 150)])
@pytest.mark.parametrize("indent", [None, 1])
def test_an_array_in_place_of_a_number_is_not_flattened_at_any_size(form, width, count, indent):
    names, rows = [f"f{i}" for i in range(width)], [[0.5] * width] * count
    last = [[*rows[1:], [*cells, *rows[0][2:]]] for cells in ([0.5, [1]], [[], [1, 2]])]
    messages = [json.dumps(FORMS[form](names, each), indent=indent).encode() for each in (rows, *last, rows[:2])]
    good, _, shifted, fewer = read(Features(tuple(names)), *messages)
    assert (good, fewer) == (rows, rows[:2])
    assert isinstance(shifted[-1], Problem)


@pytest.mark.parametrize("form", ["array of arrays", "instances of arrays", "one nested tensor", "dataframe_split"])
def test_rows_of_other_lengths_do_not_shift_their_neighbours(form):
    bad, short = FORMS[form](NAMES, [[1, 2], [3, 4, 5, 6], ROWS[2], None]), Problem("wrong_length")
    assert read(ABC, bad, like=FORMS[form](NAMES, ROWS)) == [[short, short, ROWS[2], Problem("malformed")]]


@pytest.mark.parametrize("form", NAMED_FORMS)
def test_columns_go_by_name_and_those_that_are_not_read_may_hold_anything(form):
    features, names = Features(("a", "b"), (), ("site",), ("p",), ("p",)), ["note", "B", "site", "a"]
    message = FORMS[form](names, [[{"k": [1]}, 2, "eu", 1], ["x", 4, "us", None]])
    other = FORMS[form](["a", "B", "site", "note"], [[5, 6, "eu", 0]])
    assert read(features, message, other) == [[[1, 2, "eu"], [None, 4, "us"]], [[5, 6, "eu"]]]
    backwards = FORMS[form](NAMES[::-1], ROWS)
    assert read(ABC, backwards, like=FORMS[form](NAMES, ROWS)) == read(ABC, backwards) == [[r[::-1] for r in ROWS]]


def test_names_are_not_ignored_after_messages_without_them():
    named = {"data": {"names": NAMES[::-1], "ndarray": ROWS[:1]}}
    assert read(ABC, named, like={"data": {"ndarray": ROWS}}) == [[ROWS[0][::-1]]]


@pytest.mark.parametrize("form", [*UNNAMED_FORMS, "dataframe_split", "ndarray with names"])
def test_a_model_without_names_takes_ordered_columns(form):
    assert read(VECTOR, FORMS[form](NAMES, ROWS)) == [ROWS]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ({"inputs": [tensor("x", [3], ROWS[0])]}, ROWS[:1]),
        ({"inputs": [tensor("x", [2, 1, 3], [[ROWS[0]], [ROWS[1]]])]}, ROWS[:2]),
        ({"inputs": [tensor("k", [1], [5]), tensor("x", [3, 3], ROWS), tensor("id", [3], list("pqr"))]}, ROWS),
        ({"inputs": [tensor(name, [3], [row[i] for row in ROWS]) for i, name in enumerate(NAMES)]}, ROWS),
        ({"inputs": [{"name": "x", "shape": [1, 3], "datatype": "FP32", "contents": {"fp32": ROWS[0]}}]}, ROWS[:1]),
        ({"inputs": [tensor("x", [2, 3], [1, 2, 3, 4, 5])]}, [Problem("wrong_length")]),
        ({"inputs": [tensor("x", [10**9, 0], [])]}, [Problem("wrong_length")]),
        ({"inputs": [{"name": "x", "shape": [1, 3], "datatype": "FP32"}]}, [Problem("malformed")]),
        ({"inputs": {name: [row[i] for row in ROWS] for i, name in enumerate(NAMES)}}, ROWS),
        ({"data": {"names": NAMES, "tensor": {"shape": [1, 3], "values": ROWS[0]}}}, ROWS[:1]),
        ({"data": {"names": NAMES, "ndarray": ROWS[0]}}, ROWS[:1]),
        ({"data": {"names": ["proba"], "ndarray": [[0.5]]}, "meta": {}}, SKIPPED),
        ({"dataframe_split": {"columns": [0, 1, 2], "data": ROWS}}, ROWS),
        ({"columns": NAMES, "data": ROWS}, ROWS),
        ({"instances": [7, ROWS[0]]}, [Problem("malformed"), ROWS[0]]),
        ({"instances": []}, []),
        ({"data": {"ndarray": ROWS}, "meta": {"requestPath": {"m": "x"}}}, SKIPPED),
        ({"data": {"ndarray": ROWS}, "meta": None}, ROWS),
        ({"instances": [{"input_1": row} for row in ROWS]}, ROWS),
        ({"inputs": [tensor("x", [-1, 3], ROWS)]}, ROWS),
        ({"inputs": [tensor("x", [-1, 3], ROWS[0] + ROWS[1])]}, ROWS[:2]),
        (cloud_event(json.dumps({"instances": ROWS})), ROWS),
        (cloud_event(dict(zip(NAMES, ROWS[0], strict=True))), ROWS[:1]),
        ([1, [2, 3], []], [Problem("not_a_number", "b")]),
    ],
)
def test_other_layouts(message, expected):
    for like in (
        None,
        FORMS["one flat tensor"](NAMES, ROWS),
        {"instances": ROWS},
        {"data": {"ndarray": ROWS}},
        ROWS[0],
    ):
        assert read(ABC, message, like=like) == [expected]


def test_rows_with_vectors_and_numbers():
    features, expected = Features(("n",), (("e", 3),), ("c",)), [[i, *row, "z"] for i, row in enumerate(ROWS)]
    tensors = [tensor("e", [3, 3], ROWS), tensor("c", [3], ["z"] * 3, "BYTES"), tensor("n", [3], [0, 1, 2])]
    records = [{"n": i, "e": row, "c": "z"} for i, row in enumerate(ROWS)]
    assert read(features, {"inputs": tensors}) == read(features, {"instances": records}) == [expected]


@pytest.mark.parametrize("root", ["request", "request.instances"])
def test_a_request_under_a_root(root):
    assert read(ABC, {"request": {"instances": ROWS}}, RESPONSES[0], root=root) == [ROWS, SKIPPED]


def test_a_plain_row_may_have_fields_named_as_a_request_s():
    row = {"a": 1, "b": 2, "c": 3, "inputs": [{"k": 1}], "instances": [[1, 2]], "predictions": [0.5, 0.5]}
    assert read(ABC, row) == [[[1, 2, 3]]]
    assert list(to_table(SourceConfig(), encode(row))) == [*NAMES, "predictions"]
    assert read(Features(vectors=(("outputs", 2),)), {"outputs": [1, 2]}) == [[[1, 2]]]


@pytest.mark.parametrize(
    ("key", "others"),
    [("inputs", {"outputs": {"label": "ok"}}), ("data", {"predictions": ["cat"]}), ("outputs", {"id": "r1"})],
)
def test_a_row_that_is_logged_with_its_prediction_is_no_response(key, others):
    row = {key: {"a": 1, "b": 2}, **others}
    assert read(Features((f"{key}.a", f"{key}.b")), row) == [[[1, 2]]]
    assert to_table(SourceConfig(), encode(row))[f"{key}.b"].tolist() == [2]


def test_requests_without_names_are_not_mixed_with_named_responses():
    values = encode({"data": {"ndarray": ROWS}}, {"data": {"names": ["p", "q"], "ndarray": [[0, 1]]}, "meta": {}})
    with pytest.raises(InputError, match=r"columns x, and others p, q.*model\.columns"):
        to_table(SourceConfig(), values)
    assert to_table(SourceConfig(), values, ModelConfig(columns=("x",)))["x"].tolist() == ROWS


def test_a_model_may_spell_out_the_cloud_event():
    assert read(Features(("data.a", "data.b"), (), ("source",)), cloud_event({"a": 1, "b": 2})) == [[[1, 2, "/"]]]


def test_requests_and_responses_that_look_alike_need_the_columns():
    values = encode(
        {"data": {"names": NAMES, "ndarray": ROWS}}, {"data": {"names": ["p"], "ndarray": [[1]]}, "meta": {}}
    )
    with pytest.raises(InputError, match=r"a, b, c, and others p.*model\.columns"):
        to_table(SourceConfig(), values)
    assert to_table(SourceConfig(), values, ModelConfig(columns=tuple(NAMES)))["a"].tolist() == [1, 4, 7]


def test_fields_of_a_row_and_of_its_envelope():
    [value] = encode(cloud_event({"instances": [{"a": 1, "id": "first"}, {"a": 2, "q": {"text": "hi"}}]}))
    found = [message_fields(SourceConfig(), ABC, value, place, ["ID", "q.text", "absent"]) for place in (0, 1)]
    assert found == [{"ID": "first"}, {"ID": "7", "q.text": "hi"}]


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(st.randoms(use_true_random=False))
def test_a_damaged_request_reads_the_same_on_either_path_and_leaves_its_neighbours(form, rng):
    [good] = encode(FORMS[form](NAMES, ROWS))
    before, found, after = read(ABC, good, damaged(good, rng), good)
    assert before == after == ROWS
    assert len(found) <= 9


KEYS = "instances inputs outputs data ndarray names tensor values columns dataframe_split dataframe_records name shape"
KEYS += " meta a b c schema payload fields op after specversion type data_base64 contents double $date scale value"
ANYTHING = st.recursive(
    st.sampled_from([None, True, 0, 1, 3, -1, 2.5, "a", "c", "{", ROWS, ROWS[0], NAMES, [3, 3], [3, 1], 10**30]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=3),
    max_leaves=6,
)


def with_one_part_replaced(node, part, rng):
    if not isinstance(node, list | dict) or not node or rng.random() < 0.15:
        return part
    key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
    node = node.copy()
    node[key] = with_one_part_replaced(node[key], part, rng)
    return node


@settings(max_examples=400, derandomize=True, database=None, deadline=None)
@given(st.sampled_from(list(FORMS.values())), ANYTHING, st.booleans(), st.randoms(use_true_random=False))
def test_any_json_in_any_place_reads_the_same_on_either_path(form, part, wrapped, rng):
    good = cloud_event(form(NAMES, ROWS)) if wrapped else form(NAMES, ROWS)
    odd = with_one_part_replaced(good, part, rng)
    for features in (ABC, VECTOR, Features(("a", "b"), (), ("c",)), Features(ABC.numbers, (), ("site",))):
        assert read(features, good, odd)[::-1] == read(features, odd, good)
    with suppress(InputError):
        to_table(SourceConfig(), encode(odd, good))


def test_messages_of_empty_rows_are_refused_before_they_take_memory():
    output = run_python("""
import resource
from monitor.config.source import SourceConfig
from monitor.formats.decoder import open_decoder
from monitor.schema.features import Features
values = [b"[" + b"[]," * count + b"[]]" for count in [1_390_000] * 6 + [100_000] * 6]
decoder, peak = open_decoder(SourceConfig(), Features(vectors=(("e", 384),))), resource.getrusage(0).ru_maxrss
decoder.decode([str([0] * 384).encode()])
print(*(p.reason for p in decoder.decode(values).problems.values()), resource.getrusage(0).ru_maxrss - peak >> 10)
""")
    *reasons, mebibytes = output.split()
    assert reasons == ["too_large"] * 6 + ["wrong_length"] * 6
    assert int(mebibytes) < 30


@pytest.mark.parametrize(("rate", "each"), [(1000, 32), (10, 32), (1000, 1), (1000, 0.5)])
def test_the_budget_goes_by_rows(rate, each):
    now, rows = [0.0], 0
    budget = Budget(rate, lambda: now[0])
    budget.grant({0: range(10**6)})
    budget.observe(20, int(20 * each))
    assert (budget.wait == 0) == (each > 2)
    for _ in range(100):
        now[0] += 1
        offsets = len(budget.grant({0: range(10**6)})[0])
        budget.observe(offsets, int(offsets * each))
        rows += offsets * each
    assert rows == pytest.approx(100 * rate, abs=32)
