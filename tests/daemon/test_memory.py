import platform
import re
import uuid
from pathlib import Path

import psutil
import pytest

from tests.support.streams import CLIENTS
from tests.support.traffic import Traffic, fitted_project, kafka_source

ROWS = 30_000


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's allocator is tuned")
def test_reconnecting_does_not_add_to_the_watchers_memory(tmp_path, kafka):
    traffic, topic = Traffic(), kafka.topic(6)
    padded = [value[:-1] + b" " * 2000 + b"}" for value in traffic.messages(ROWS)]
    kafka.send(topic, padded, linger_ms=100)
    project, sizes = fitted_project(tmp_path), []

    def join_afresh():
        project.configure(source=kafka_source(kafka, topic, group_id=uuid.uuid4().hex, start="earliest"))

    join_afresh()
    with project.watcher() as watcher:
        for turn in range(1, 6):
            watcher.until(lambda status, turn=turn: status["counts"]["scored"] >= turn * ROWS)
            sizes.append(psutil.Process(watcher.process.pid).memory_info().rss)
            join_afresh()
    assert sizes[-1] - sizes[0] < 15 << 20


@pytest.mark.skipif(platform.system() != "Linux", reason="the peak is read from /proc")
@pytest.mark.parametrize("client", CLIENTS)
def test_large_messages_that_compress_well_stay_within_the_bound(tmp_path, kafka, client):
    """540 MB that take 100 kB in the log, after some ordinary rows."""
    topic = kafka.topic()
    with fitted_project(tmp_path, source=kafka_source(kafka, topic, client=client)).watcher() as watcher:
        watcher.ready()
        kafka.send(topic, Traffic().messages(200))
        watcher.until(lambda status: status["counts"]["windows"] == 2)
        process = psutil.Process(watcher.process.pid)
        before = process.memory_info().rss
        process.suspend()  # so that they are a backlog
        kafka.send(topic, (row[:-1].ljust(900_000) + b"}" for row in Traffic().messages(600)), compression_type="zstd")
        process.resume()
        watcher.until(lambda status: status["counts"]["scored"] >= 800)
        peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) << 10
    print(f"{client}: {before >> 20} MiB before, {peak >> 20} MiB at the peak")
    assert peak - before < 100 << 20
