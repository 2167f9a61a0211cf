"""What the tests of message formats and table files share."""

import json
import random
import subprocess
import sys

import numpy as np

from monitor.schema.features import MAX_MAGNITUDE


def encode(*records):
    return [record if isinstance(record, bytes) else json.dumps(record).encode() for record in records]


def outcomes(rows):
    """For each row, its problem, or else its values (None where missing) and then its categories."""
    return [
        rows.problems.get(i)
        or [None if np.isnan(v) else v for v in rows.values[i].tolist()] + [c[i] for c in rows.categories.values()]
        for i in range(len(rows))
    ]


def damaged(value, rng: random.Random):
    data = bytearray(value)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        data[at : at + rng.choice([0, 1, 1, 4, 1000])] = rng.choice(
            [b"", rng.randbytes(1), b"\xff" * 9, b'"', b",", b"\n"]
        )
    return bytes(data)


def assert_damage_is_contained(decoder, good, seed):
    """Whatever a damaged message decodes to is safe to score, and its neighbours are untouched."""
    rng = random.Random(seed)
    [expected] = outcomes(decoder.decode([good]))
    rows = decoder.decode([value for _ in range(500) for value in (good, damaged(good, rng))])
    assert isinstance(expected, list)
    assert outcomes(rows)[::2] == [expected] * 500
    assert rows.problems
    assert not (np.abs(rows.valid().values) > MAX_MAGNITUDE).any()


def run_python(code):
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=200)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()
