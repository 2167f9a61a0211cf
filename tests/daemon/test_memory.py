import platform
import uuid

import psutil
import pytest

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
