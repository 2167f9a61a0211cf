"""What the watcher makes of a store that reads but does not write, or that never answers."""

import threading
import time

import pytest

import monitor
from monitor.config.load import ConfigFile
from monitor.daemon.clocks import Clocks
from monitor.daemon.consumer_loop import ConsumerLoop
from monitor.daemon.model_reloader import HUNG_SECONDS, ModelReloader
from monitor.errors import Unavailable
from monitor.jobs.adopt import add_model
from monitor.storage.local import Folder
from monitor.store.store import Store
from tests.support.traffic import Traffic


class Disk(Folder):
    full = False

    def __init__(self, location):
        super().__init__(location)
        self.asked, self.mounted = threading.Event(), threading.Event()
        self.mounted.set()
        self.writes = 0

    def get(self, key):
        self.asked.set()
        assert self.mounted.wait(60)
        return super().get(key)

    def _staged(self, key, data):
        self.writes += 1
        if self.full:
            raise Unavailable("No space left on device")
        return super()._staged(key, data)


class Rig:
    def __init__(self, folder):
        self.now, self.disk = 0.0, Disk(folder)
        self.config = ConfigFile(settings=(f"store={folder}",)).load()
        add_model(Store(folder), self.config, monitor.fit(Traffic().columns(600)), promote=True, reason="a test")
        self.reloader = ModelReloader(Store(folder, objects=self.disk), lambda: self.now)

    def tick(self, seconds=1):
        self.now += seconds
        self.reloader.follow(self.config)
        self.reloader.try_writing(self.config)
        return self.reloader.store_error


@pytest.fixture
def rig(tmp_path):
    return Rig(str(tmp_path))


def test_a_full_store_shows_though_no_refit_is_wanted(rig):
    assert rig.tick() is None
    rig.disk.full, writes = True, rig.disk.writes
    assert (rig.tick(), rig.disk.writes) == (None, writes)
    assert "No space" in rig.tick(rig.config.refit.lease)
    rig.disk.full = False
    assert rig.tick() is None


def test_a_watcher_that_starts_on_a_full_store_still_gets_its_model_and_logs_once(rig, caplog):
    rig.disk.full = True
    assert all("No space" in rig.tick() for _ in range(5))
    assert rig.reloader.setup.model.version == "v1"
    assert caplog.text.count("cannot use the store") == 1


def test_a_store_that_never_answers_shows(rig):
    rig.tick()
    rig.disk.mounted.clear()
    rig.disk.asked.clear()
    following = threading.Thread(target=rig.reloader.follow, args=[rig.config])
    following.start()
    assert rig.disk.asked.wait(60)
    assert rig.reloader.store_error is None
    rig.now += HUNG_SECONDS + 1
    assert "has not answered" in rig.reloader.store_error
    rig.disk.mounted.set()
    following.join()
    assert rig.reloader.store_error is None


def test_a_scheduled_refit_is_requested_once_the_store_is_back(rig):
    snapshot = ConsumerLoop(None, Clocks(time.monotonic, time.time)).snapshot
    rig.tick()
    rig.disk.full = True
    rig.reloader.request_scheduled(rig.config)
    rig.reloader.request(rig.config, snapshot)
    assert "No space" in rig.reloader.store_error
    rig.disk.full = False
    rig.reloader.request(rig.config, snapshot)
    assert Store(rig.config.store).state().waiting.spec.trigger == "schedule"
