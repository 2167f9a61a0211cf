import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from monitor.errors import InputError, Unavailable
from monitor.storage.open import open_objects


@pytest.fixture(params=["folder", "s3"])
def location(request, tmp_path):
    return str(tmp_path / "a b") if request.param == "folder" else request.getfixturevalue("s3").bucket() + "/a b"


@pytest.fixture
def objects(location):
    return open_objects(location)


def test_what_is_put_is_read_back_until_deleted(objects):
    objects.put("x/one", b"first")
    before = objects.info("x/one")
    objects.put("x/one", b"other!")
    assert objects.get("x/one") == b"other!"
    assert objects.info("x/one").tag != before.tag
    assert objects.list("x") == [objects.info("x/one")]
    objects.delete(["x/one", "x/never"])
    assert objects.info("x/one") is None
    for read in (objects.get, objects.open):
        with pytest.raises(FileNotFoundError):
            read("x/one")


def test_one_of_many_creators_wins(objects):
    for key in "abcde":
        with ThreadPoolExecutor(8) as pool:
            won = list(pool.map(objects.create, [f"race/{key}"] * 8, [bytes([i]) for i in range(8)]))
        assert sum(won) == 1
        assert objects.get(f"race/{key}") == bytes([won.index(True)])


def test_writers_that_create_and_delete_side_by_side_never_fail(objects):
    def probe(number):
        key = f"probes/deep/{number}"
        outcome = objects.create(key, b"x"), objects.create(key, b"y")
        objects.delete([key])
        return outcome

    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(probe, range(150))) == {(True, False)}
    assert objects.list() == []


def test_a_listing_is_one_folder_in_order(objects):
    assert objects.list() == []
    for key in ("log/2", "log/1", "log/3/deep", "logs/other"):
        objects.put(key, b".")
    assert [info.key for info in objects.list("log/")] == ["log/1", "log/2", "log/3/deep"]
    assert [info.key for info in objects.list("log", after="log/1")] == ["log/2", "log/3/deep"]
    assert len(objects.list()) == 4


def test_keys_keep_their_characters(objects, location):
    key = "city=São Paulo/at=12%3A00/a#1+[b]"
    assert objects.create(key, b"x")
    assert [info.key for info in objects.list()] == [key]
    assert objects.url(key) == f"{location}/{key}"
    assert open_objects(objects.url(key)).get("") == b"x"


def test_a_reader_seeks(objects):
    data = os.urandom(300_000)
    objects.put("big", data)
    with objects.open("big") as file:
        assert file.seek(-8, os.SEEK_END) == len(data) - 8
        assert file.read(100) == data[-8:]
        file.seek(5)
        assert file.read(200_000) == data[5:200_005]
        assert file.read() == data[200_005:]


def test_a_key_cannot_leave_the_location(objects):
    with pytest.raises(InputError):
        objects.put("../outside", b"x")


def test_reading_creates_no_folder_and_a_link_loop_ends(tmp_path):
    assert open_objects(str(tmp_path / "absent")).list() == []
    assert not (tmp_path / "absent").exists()
    (tmp_path / "file").touch()
    (tmp_path / "again").symlink_to(tmp_path)
    assert [info.key for info in open_objects(str(tmp_path)).list()] == ["file"]


def test_a_folder_needs_no_heavy_import(tmp_path):
    code = "import sys, monitor.storage.open as o; o.open_objects(sys.argv[1]).put('a', b''); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).split()
    assert not {"numpy", "obstore"} & set(loaded)


def test_s3_failures_name_their_cause(s3, monkeypatch):
    with pytest.raises(InputError, match="no-such-bucket does not exist"):
        open_objects("s3://no-such-bucket").get("key")
    with pytest.raises(InputError, match="gs://"):
        open_objects("gs://bucket")
    bucket = s3.bucket()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
    with pytest.raises(Unavailable, match="SignatureDoesNotMatch"):
        open_objects(bucket).put("key", b"x")


@pytest.mark.parametrize("conflicts, taken, created", [(2, False, True), (1, True, False), (99, False, None)])
def test_a_conflict_with_another_write_is_not_taken_for_a_lost_race(monkeypatch, conflicts, taken, created):
    """S3 answers 409 while two conditional writes meet. The key may still be free."""
    statuses = [409] * conflicts + [200]

    class Conflicting(BaseHTTPRequestHandler):
        def do_PUT(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            status = statuses.pop(0)
            self.answer(status, b"<Error><Code>ConditionalRequestConflict</Code></Error>" * (status == 409))

        def do_HEAD(self):
            self.answer(200 if taken else 404, b"")

        def answer(self, status, body):
            self.send_response_only(status)
            headers = {"ETag": '"1"', "Last-Modified": self.date_time_string(), "Content-Length": len(body)}
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Conflicting) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        settings = {"ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}", "REGION": "us-east-1"}
        for name, value in (settings | {"ACCESS_KEY_ID": "key", "SECRET_ACCESS_KEY": "secret"}).items():
            monkeypatch.setenv(f"AWS_{name}", value)
        try:
            if created is None:
                with pytest.raises(Unavailable, match="ConditionalRequestConflict"):
                    open_objects("s3://bucket").create("entry", b"mine")
            else:
                assert open_objects("s3://bucket").create("entry", b"mine") is created
        finally:
            server.shutdown()


def test_an_s3_outage_passes(s3):
    objects = open_objects(s3.bucket())
    objects.put("key", b"x")
    s3.stop()
    try:
        with pytest.raises(Unavailable, match="refused"):
            objects.get("key")
    finally:
        s3.start()
    assert objects.get("key") == b"x"
