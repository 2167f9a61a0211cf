import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from monitor.errors import Corrupt, InputError, Unavailable
from monitor.storage.open import open_objects
from monitor.store.envelope import seal
from monitor.store.records import Entry, Event, LedgerState
from monitor.store.status import StoreStatus, store_status
from monitor.store.store import Store
from tests.support.stores import location  # noqa: F401

COUNTER = """
import sys
from msgspec.structs import replace
from monitor.store.records import Event
from monitor.store.store import Store

store = Store(sys.argv[1])
store.state()
print(flush=True)
sys.stdin.read()
for _ in range(12):
    store.ledger.append(lambda state, slot: (Event("count", sys.argv[2], ""), replace(state, swept=state.swept + 1)))
assert "numpy" not in sys.modules
"""


def count(state, slot):
    return Event("count", "ann", ""), replace(state, swept=state.swept + 1)


class Wrapped:
    def __init__(self, location):  # noqa: F811
        self.inner = open_objects(location)
        self.calls = []

    def __getattr__(self, name):
        self.calls.append(name)
        return getattr(self.inner, name)


def test_reading_does_not_create_a_store(location):  # noqa: F811
    store = Store(location)
    assert (store.state(), store_status(store), list(store.ledger.entries())) == (LedgerState(), StoreStatus(), [])
    assert open_objects(location).list() == []
    assert not Path(location).exists()


def test_racing_processes_lose_no_update(location):  # noqa: F811
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    racers = [subprocess.Popen([sys.executable, "-c", COUNTER, location, str(i)], **pipes) for i in range(3)]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        racer.stdin.close()
    assert [racer.wait() for racer in racers] == [0, 0, 0]
    entries = list(Store(location).ledger.entries())
    assert [entry.state.swept for entry in entries] == list(range(1, 37))
    assert len({entry.state.store_id for entry in entries}) == 1


def test_a_write_whose_reply_was_lost_is_not_made_twice(tmp_path):
    class Retrying(Wrapped):
        def create(self, key, data):
            self.inner.create(key, data)
            return self.inner.create(key, data)

    store = Store(str(tmp_path), objects=Retrying(str(tmp_path)))
    store.ledger.append(count)
    assert Store(str(tmp_path)).state().swept == 1


def test_an_entry_that_could_not_be_read_back_is_not_written(tmp_path):
    with pytest.raises(Corrupt):
        Store(str(tmp_path)).ledger.append(lambda state, slot: (Event("e", "", ""), replace(state, swept=float("nan"))))
    assert Store(str(tmp_path)).state() == LedgerState()


def test_a_store_without_create_if_absent_is_refused(location):  # noqa: F811
    class Overwriting(Wrapped):
        def create(self, key, data):
            self.inner.put(key, data)
            return True

    Store(location).verify()
    with pytest.raises(InputError, match="create-if-absent"):
        Store(location, objects=Overwriting(location)).verify()
    assert open_objects(location).list() == []


def test_a_long_ledger_is_opened_and_followed_with_few_requests(tmp_path):
    (tmp_path / "ledger").mkdir()
    for number in range(1, 1601):
        entry = Entry(number, 0, "", Event("count", "ann", ""), LedgerState("id", swept=number))
        (tmp_path / "ledger" / f"{number:010}.json").write_bytes(seal(entry))
    objects = Wrapped(str(tmp_path))
    store = Store(str(tmp_path), objects=objects)
    assert store.state().swept == 1600
    assert objects.calls.count("get") < 10
    objects.calls.clear()
    store.state()
    assert "list" not in objects.calls
    Store(str(tmp_path)).ledger.append(count)
    assert store.state().swept == 1601


def test_any_changed_byte_is_reported(tmp_path):
    Store(str(tmp_path)).ledger.append(count)
    path = tmp_path / "ledger" / "0000000001.json"
    sound = path.read_bytes().rstrip()
    for at in range(len(sound)):
        path.write_bytes(sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :])
        with pytest.raises(Corrupt, match=r"0000000001\.json"):
            Store(str(tmp_path)).state()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda first, second: second.write_bytes(b""), "damaged"),
        (lambda first, second: second.write_bytes(first.read_bytes()), "holds entry 1"),
        (lambda first, second: second.write_text(json.dumps({"format": 99})), "format 99"),
    ],
)
def test_nothing_is_built_on_a_damaged_entry(tmp_path, damage, message):
    store = Store(str(tmp_path))
    store.ledger.append(count)
    store.ledger.append(count)
    damage(*sorted((tmp_path / "ledger").iterdir()))
    with pytest.raises(Corrupt, match=message):
        store.ledger.append(count)
    assert len(list((tmp_path / "ledger").iterdir())) == 2


def test_a_gap_neither_hides_the_newest_entry_nor_passes_unnoticed(tmp_path):
    reader, writer = Store(str(tmp_path)), Store(str(tmp_path))
    reader.ledger.append(count)
    writer.ledger.append(count)
    writer.ledger.append(count)
    (tmp_path / "ledger" / "0000000002.json").unlink()
    assert Store(str(tmp_path)).state().swept == 3
    assert reader.ledger.append(count).number == 4
    with pytest.raises(Corrupt, match="missing"):
        list(writer.ledger.entries())


def test_a_store_that_vanishes_is_an_outage_and_one_made_again_is_new(tmp_path):
    store = Store(str(tmp_path / "state"))
    first = store.ledger.append(count).state.store_id
    shutil.rmtree(tmp_path / "state")
    with pytest.raises(Unavailable, match="gone"):
        store.ledger.append(count)
    Store(store.location).ledger.append(count)
    assert store.ledger.append(count).state.store_id != first
