import contextlib
import os
import signal
import sys
import threading
from functools import partial

import pytest

from monitor.errors import Unavailable
from monitor.jobs import state_machine
from monitor.jobs.runner import Runner
from monitor.jobs.triggers import work_due
from monitor.storage.open import open_objects
from monitor.store.status import store_status
from monitor.store.store import Store
from tests.services.tools import eventually
from tests.support.stores import CORPUS, Site, drifted, healthy

YEAR = 365 * 86400
# A command target that reports its start and then waits, for as long as the file `hold` exists.
HELD = "import os, time\nopen('started', 'a').write('x')\nwhile os.path.exists('hold'): time.sleep(0.02)"


class Died(BaseException):
    """No handler in the runner sees this, just as none sees SIGKILL."""


class Faulty:
    """A store's objects, with a fault around the nth write that matters."""

    def __init__(self, place, nth, after, fault):
        self.inner, self.left, self.after, self.fault = open_objects(place), nth, after, fault
        self.struck = False

    def __getattr__(self, name):
        return partial(self._write, name) if name in ("create", "put") else getattr(self.inner, name)

    def _write(self, name, key, data):
        self.left -= not key.startswith("notes/heartbeats")
        if self.left or self.struck:
            return getattr(self.inner, name)(key, data)
        self.struck = True
        done = self.after and getattr(self.inner, name)(key, data)
        self.fault()
        return done if self.after else getattr(self.inner, name)(key, data)


class Impatient(threading.Event):
    """A stop flag whose waits take no time."""

    def wait(self, timeout=None):
        return self.is_set()


def work(site, objects=None):
    runner = Runner(Store(site.settings.store, site.clock, objects), site.settings, Impatient())
    while runner.step():
        pass


def throw(error):
    raise error


def each_write(tmp_path, after, fault, cause=lambda site: site.ask(site.send(drifted(1000))), fewest=8):
    """Sites on which the job that `cause` starts met the fault at its first write, at its second, and so on."""
    for nth in range(1, 30):
        site = Site(tmp_path / str(nth), corpus=True, refit={"grace": 0})
        site.fit()
        cause(site)
        objects = Faulty(str(site.store), nth, after, partial(fault, site))
        with contextlib.suppress(Died, Unavailable):
            work(site, objects)
        if not objects.struck:
            assert nth > fewest
            return
        yield site
    raise AssertionError("the job never ends")


def assert_settled(site, parent="v1"):
    site.clock.offset += 60
    work(site)
    assert (site.state.job, site.state.waiting, site.state.published) == (None, None, True)
    assert site.events.count("promoted") == 2, site.events
    assert site.assert_whole().provenance.parent == parent
    requested = {entry.event.job for entry in site.ledgered.ledger.entries() if entry.event.job}
    ended = [result.job for entry in site.ledgered.ledger.entries() for result in entry.event.ended]
    assert sorted(ended) == sorted(requested)


def test_a_runner_that_dies_after_any_write_is_succeeded(tmp_path):
    for site in each_write(tmp_path, True, lambda site: throw(Died)):
        site.assert_whole()
        assert_settled(site)
        assert site.events.count("fitted") == 1


def test_a_runner_that_dies_after_any_write_of_a_return_is_succeeded(tmp_path):
    def mend(site):
        site.drift(drifted(1000))
        site.add_vectors("b", healthy(30))
        site.send(healthy(600))
        site.clock.offset += 60

    for site in each_write(tmp_path, True, lambda site: throw(Died), mend, fewest=6):
        site.assert_whole(current=False)
        assert_settled(site, parent=None)
        assert (site.state.pin, site.events.count("returned"), site.versions) == ("v1", 1, ["v1", "v2"])


def test_a_lost_reply_to_any_write_promotes_once(tmp_path):
    for site in each_write(tmp_path, True, lambda site: throw(Unavailable("no reply"))):
        assert_settled(site)


def test_a_runner_that_freezes_before_any_write_harms_nothing_when_it_wakes(tmp_path):
    def take_over(site):
        # The frozen runner's heartbeat thread lives on here, so the successor claims without listening for it.
        if job := site.state.job:
            site.ledgered.ledger.append(partial(state_machine.claim, seen=job, runner="successor", lease=30))
        assert_settled(site)
        site.then = site.state

    for site in each_write(tmp_path, False, take_over):
        assert site.state == site.then
        site.assert_whole()


def test_a_rollback_at_any_step_wins(tmp_path):
    for nth in range(1, 8):
        site = Site(tmp_path / str(nth), corpus=True, refit={"grace": 0})
        site.fit()
        site.fit(healthy(1000, seed=9), promote=True)
        site.ask(site.send(drifted(1000)))
        objects = Faulty(str(site.store), nth, False, partial(site.ok, "rollback", "v1"))
        work(site, objects)
        assert objects.struck
        assert (site.assert_whole().version, site.state.job, store_status(site.ledgered).paused) == ("v1", None, True)


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path, corpus=True)
    site.fit()
    site.send(drifted(1000))
    return site


def claim(site):
    site.ledgered.ledger.append(partial(state_machine.claim, seen=site.state.job, runner="gone", lease=30))


@pytest.mark.parametrize("jump", [60, -YEAR])
def test_a_lease_holds_until_it_lapses_whichever_way_the_clock_goes(site, jump):
    site.submit()
    claim(site)
    assert not work_due(site.ledgered, site.settings)
    work(site)
    assert site.state.pin == "v1"
    site.clock.offset += jump
    assert store_status(site.ledgered).job.phase == "stalled"
    work(site)
    assert (site.state.pin, site.events.count("taken_over")) == ("v2", 1)


def test_a_job_that_keeps_killing_its_runner_fails(site):
    site.submit()
    for _ in range(state_machine.MAX_ATTEMPTS):
        claim(site)
    site.clock.offset += 60
    work(site)
    assert (site.state.job, site.state.last.outcome, site.state.pin) == (None, "failed", "v1")
    assert "memory" in site.state.last.detail


def test_an_unforeseen_error_is_recorded_without_its_text_and_raised(site):
    site.submit()
    with pytest.raises(MemoryError):
        work(site, Faulty(str(site.store), 2, False, partial(throw, MemoryError("hunter2"))))
    assert site.state.last.outcome == "failed"
    assert "MemoryError" in site.state.last.detail
    assert "hunter2" not in site.state.last.detail


def test_an_outage_is_waited_out_only_within_its_bound(site):
    class Full(Faulty):
        def put(self, key, data):
            if key.startswith("generations"):
                self.left += 1
                raise Unavailable("no space left")
            self.inner.put(key, data)

    site.set_refit(retry_for="20s")
    site.submit()
    objects = Full(str(site.store), 0, False, lambda: None)
    objects.create = objects.inner.create
    work(site, objects)
    assert (site.state.last.outcome, site.state.last.detail, site.state.pin) == ("failed", "no space left", "v1")
    assert 3 < objects.left < 10


def test_one_failing_target_keeps_the_pin_for_all(site):
    failing = {"name": "index", "kind": "command", "command": [sys.executable, "-c", "raise SystemExit(3)"]}
    site.configure(**site.config | {"reproject": [CORPUS, failing]})
    code, _, error = site.cli("refit", "--reason", "try", "--wait")
    assert (code, site.assert_whole().version) == (1, "v1")
    assert "index" in error
    site.configure(**site.config | {"reproject": [CORPUS]})
    site.ok("promote", "v2")
    assert site.assert_whole().version == "v2"


def hold_jobs(site):
    """Jobs now stop at their last target until the returned file is removed."""
    held = {"name": "held", "kind": "command", "command": [sys.executable, "-c", HELD], "directory": "."}
    site.configure(**site.config | {"reproject": [CORPUS, held]})
    (site.folder / "hold").touch()
    return site.folder / "hold"


def await_starts(site, count):
    eventually(lambda: len((site.folder / "started").read_text()) >= count, ignoring=(OSError,))


def test_a_live_runner_is_not_unseated_by_another_whose_clock_is_wrong(site):
    site.set_refit(lease="6s")
    hold, job = hold_jobs(site), site.submit()
    holder = threading.Thread(target=site.runner(Store(site.settings.store)).take, args=(job,))
    holder.start()
    await_starts(site, 1)
    site.clock.offset = YEAR
    did = site.runner().step()
    hold.unlink()
    holder.join()
    assert (did, site.state.pin) == ("listened to its holder", "v2")


def test_real_workers_that_are_stopped_killed_and_frozen_give_one_promotion(tmp_path):
    site = Site(tmp_path, corpus=True, refit={"runner": "worker", "lease": "1s"})
    site.fit()
    site.send(drifted(1000))
    hold = hold_jobs(site)
    site.submit()
    with site.worker() as stopped:
        await_starts(site, 1)
        assert stopped.stop() == 0
    assert (site.state.job.claim, site.state.job.attempts) == (None, 0)
    with site.worker():
        await_starts(site, 2)
    with site.worker() as frozen:
        await_starts(site, 3)
        os.kill(frozen.process.pid, signal.SIGSTOP)
        hold.unlink()
        site.clock.offset += 60
        site.work()
        settled = site.state
        os.kill(frozen.process.pid, signal.SIGCONT)
        eventually(lambda: "leaving job" in frozen.log)
        assert frozen.stop() == 0
    assert (site.state.pin, site.state.last) == ("v2", settled.last)
    assert (site.events.count("fitted"), site.events.count("taken_over")) == (1, 2)
    site.assert_whole()


def test_a_worker_follows_its_config_and_outlasts_a_store_outage(tmp_path, s3):
    site = Site(tmp_path, store=s3.bucket(), refit={"runner": "worker"})
    site.fit()
    site.add_vectors("a", healthy(100))
    with site.worker() as worker:
        eventually(lambda: "taking jobs" in worker.log)
        s3.stop()
        try:
            (tmp_path / "config.yaml").write_text("refit: {lease: soon}")
            eventually(lambda: "keeping the last good config" in worker.log and "cannot use the store" in worker.log)
        finally:
            s3.start()
        site.configure(**site.config | {"reproject": [CORPUS]})
        eventually(lambda: site.state.generations("v1"), what=lambda: worker.log)
    site.assert_whole()
