"""What is stored does not depend on what Python calls it."""

import inspect
import json
import re
import runpy
from pathlib import Path

import msgspec
import pytest

from monitor.store import records
from monitor.store.envelope import STORE_FORMAT

ENTRIES = sorted((Path(__file__).parents[1] / "stored").glob("format-*/state/ledger/*.json"))
FIELD = re.compile(r"^    (\w+):(?= .* = field\()", re.MULTILINE)


def holds(whole, part):
    """Whether `whole` has every key of `part`, at any depth, with the same value."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.fixture
def renamed(tmp_path):
    """The schema, with every Python field under another name."""
    (tmp_path / "renamed.py").write_text(FIELD.sub(r"    \1_renamed:", inspect.getsource(records)))
    return runpy.run_path(str(tmp_path / "renamed.py"))


def test_every_field_states_its_stored_key(renamed):
    for kind in renamed["LedgerRecord"].__subclasses__():
        keys = getattr(records, kind.__name__).__struct_encode_fields__
        assert all(name.endswith("_renamed") for name in kind.__struct_fields__), kind
        assert kind.__struct_encode_fields__ == keys


def test_stored_entries_are_read_and_written_back_whole_whatever_the_fields_are_called(renamed):
    assert ENTRIES
    for path in ENTRIES:
        body = json.loads(path.read_text())["body"]
        written = [
            msgspec.json.encode(msgspec.json.decode(json.dumps(body), type=kind))
            for kind in (records.Entry, renamed["Entry"])
        ]
        assert written[0] == written[1]
        assert holds(json.loads(written[0]), body), path


def test_a_new_key_takes_a_new_format():
    """Entries of the present format are written back with no key added."""
    envelopes = [json.loads(path.read_text()) for path in ENTRIES]
    bodies = [envelope["body"] for envelope in envelopes if envelope["format"] == STORE_FORMAT]
    assert bodies, "the present format has no fixture"
    for body in bodies:
        assert json.loads(msgspec.json.encode(msgspec.json.decode(json.dumps(body), type=records.Entry))) == body
