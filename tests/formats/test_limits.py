import gzip
import json

import numpy as np
import pytest

from monitor.config.source import SourceConfig
from monitor.errors import InputError
from monitor.formats.decoder import open_decoder, to_table
from monitor.schema.category import MAX_CATEGORY_LENGTH
from monitor.schema.features import MAX_FEATURES, Features
from monitor.schema.limits import MAX_CONTAINERS, MAX_DEPTH, MAX_FIELDS, MAX_MESSAGE_BYTES, MAX_NAME_LENGTH
from monitor.schema.rows import Problem
from tests.support.decoding import encode, outcomes, run_python

GOOD = {"x": 1, "e": [2, 3], "c": "red"}


def nested(depth):
    return b'{"a":' * depth + b"1" + b"}" * depth


@pytest.mark.parametrize("features", [Features(("x",)), Features(vectors=(("e", 2),))])
def test_a_message_at_the_size_limit_is_read_and_one_past_a_limit_is_refused(features):
    good = json.dumps(GOOD).encode()
    deep = good[:-1] + b', "deep": ' + nested(100_000) + b"}"
    many = GOOD | {"unread": [[]] * MAX_CONTAINERS}
    wide = {f"k{i}": 0 for i in range(MAX_FIELDS + 1)} | {"X": 1, "E": [2, 3]}  # a limit only to a fit
    decoder = open_decoder(SourceConfig(), features)
    decoder.decode([good])
    rows = decoder.decode(encode(good.ljust(MAX_MESSAGE_BYTES), good.ljust(MAX_MESSAGE_BYTES + 1), deep, many, wide))
    assert rows.problems == dict.fromkeys((1, 2, 3), Problem("too_large"))


def test_fields_are_read_down_to_the_depth_limit():
    name = ".".join("a" * MAX_DEPTH)
    assert to_table(SourceConfig(), [nested(MAX_DEPTH)])[name].tolist() == [1]
    assert outcomes(open_decoder(SourceConfig(), Features((name,))).decode([nested(MAX_DEPTH)])) == [[1]]
    assert to_table(SourceConfig(), [nested(MAX_DEPTH + 1)]) == {}


def test_the_widest_model_is_read():
    names = tuple(f"k{i}" for i in range(MAX_FEATURES))
    rows = open_decoder(SourceConfig(), Features(names)).decode(
        encode(dict(zip(names, range(MAX_FEATURES), strict=True)))
    )
    assert rows.values.tolist() == [list(range(MAX_FEATURES))]


def test_a_long_category_is_cut():
    rows = open_decoder(SourceConfig(), Features(("x",), (), ("c",))).decode(encode(GOOD | {"c": "a" * 100_000}))
    assert outcomes(rows) == [[1, "a" * MAX_CATEGORY_LENGTH]]


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ([{"k" * (MAX_NAME_LENGTH + 1): 1}], "limit of 512 characters"),
        ([{"e": [0] * (MAX_FEATURES + 1)}], "limit of 8,192 features"),
        ([{f"k{i}": 1} for i in range(MAX_FIELDS + 1)], "limit of 16,384 different fields"),
        ([{f"k{i}": 1} for i in range(5000)], "under 1% of those are filled in"),
        ([{f"k{i}": 1 for i in range(5000)}, *[{"k0": 1}] * 5000], "under 1% of those are filled in"),
    ],
)
def test_a_fit_refuses_messages_past_a_limit(records, cause):
    with pytest.raises(InputError, match=cause):
        to_table(SourceConfig(), encode(*records))


def test_input_past_the_limits_is_refused_under_a_memory_cap(tmp_path):
    gigabyte_line = gzip.compress(b"1" * 2**20) * 1024
    (tmp_path / "line.csv.gz").write_bytes(gigabyte_line)
    (tmp_path / "line.jsonl.gz").write_bytes(gigabyte_line)
    (tmp_path / "wide.csv").write_text("a," * 1_000_000 + "\n")
    with (tmp_path / "claims.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": True, "shape": (10**12, 100)})
    output = run_python(f"""
import pathlib, resource
from monitor.config.source import SourceConfig
from monitor.formats.decoder import open_decoder
from monitor.formats.tables.read import Features, InputError, read_tables
used = int(pathlib.Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (used + 300 * 2**20,) * 2)
for path in sorted(pathlib.Path({str(tmp_path)!r}).iterdir()):
    try:
        list(read_tables(str(path)))
    except InputError as error:
        print(error)
long_names = b'{{"%s": {{%s}}}}' % (b"k" * 500, b",".join(b'"%d":0' % i for i in range(300_000)))
values = [b"[" * 4_000_000, b"[" + b"[]," * 1_300_000 + b"[]]", long_names]
print(*(p.reason for p in open_decoder(SourceConfig(), Features(("x", "y"))).decode(values).problems.values()))
""")
    causes = [
        "fewer values than",
        "limit of 4 MiB",
        "limit of 4 MiB",
        "limit of 16,384",
        "too_large too_large no_features",
    ]
    for line, cause in zip(output.splitlines(), causes, strict=True):
        assert cause in line
