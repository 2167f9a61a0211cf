"""The consumer loop, a step at a time, on a real file source and a clock that the test moves."""

import dataclasses
import json

import msgspec
import numpy as np
import pytest

import monitor
from monitor.config.load import ConfigFile
from monitor.daemon.clocks import Clocks
from monitor.daemon.consumer_loop import ConsumerLoop, Setup
from monitor.errors import Unavailable
from monitor.sources.open import open_source
from tests.support.traffic import Traffic

DELETION = b'{"op": "d", "before": {}, "after": null, "source": {}, "ts_ms": 1}'


@pytest.fixture(scope="module")
def models():
    fits = [monitor.fit(Traffic(1).columns(6000, drifted)) for drifted in (False, True)]
    return [dataclasses.replace(model, version=f"v{i}") for i, model in enumerate(fits, 1)]


class Spy:
    """A source that records commits, can fail, and can stamp its rows."""

    def __init__(self, source, rig):
        self._source, self._rig = source, rig

    def __getattr__(self, name):
        return getattr(self._source, name)

    def poll(self, timeout):
        polled = self._source.poll(0)
        if self._rig.stamp is None:
            return polled
        times = self._rig.stamp(polled.messages.offsets).astype(float)
        return dataclasses.replace(polled, messages=dataclasses.replace(polled.messages, times=times))

    def commit(self, positions):
        self._rig.committed = positions[0][0]
        self._source.commit(positions)

    def reject(self, messages, problems):
        self.backlog()

    def backlog(self):
        if self._rig.down:
            raise Unavailable("the broker is away")
        return dataclasses.replace(self._source.backlog(), **self._rig.backlog)


class Rig:
    def __init__(self, folder, model):
        self.folder, self.model = folder, model
        self.now, self.committed, self.down, self.stamp = 1000.0, 0, False, None
        self.backlog = {}
        self.traffic = Traffic(2)
        (folder / "rows.jsonl").touch()
        self.start()

    def config(self, *settings):
        base = (f"source.file={self.folder / 'rows.jsonl'}", "window={rows: 100, seconds: 0}")
        return ConfigFile(settings=base + settings).load()

    def restart(self, *settings, after=0):
        self.loop.close()
        self.now += after
        return self.start(*settings)

    def start(self, *settings):
        def source(config):
            return Spy(open_source(config, self.folder / "position"), self)

        self.loop = ConsumerLoop(source, Clocks(lambda: self.now, lambda: self.now))
        return self.use(self.model, *settings)

    def use(self, model, *settings, anchor=None):
        self.loop.wanted = Setup(self.config(*settings), model, anchor)
        return self.settle()

    def send(self, count=0, drifted=False, extra=()):
        with (self.folder / "rows.jsonl").open("ab") as file:
            file.writelines(value + b"\n" for value in [*extra, *self.traffic.messages(count, drifted)])
        return self.settle()

    def settle(self, after=0):
        self.now += after
        self.loop.probe_wanted.set()
        self.loop.idle_check_wanted.set()
        for _ in range(10):
            self.loop.step()
        return self.loop.snapshot.status


@pytest.fixture
def rig(tmp_path, models):
    rig = Rig(tmp_path, models[0])
    yield rig
    rig.loop.close()


def test_only_judged_rows_are_committed(rig):
    status = rig.send(99)
    assert (status.state, status.window, rig.committed) == ("warming", None, 0)
    status = rig.send(151)
    assert (status.state, status.counts.scored, status.pending_rows, rig.committed) == ("healthy", 250, 50, 200)


def test_a_restart_neither_skips_rows_nor_resets_patience(rig):
    rig.send(100)
    assert rig.send(250, drifted=True).state == "healthy"
    rig.loop.close()
    assert rig.start().counts.scored == 50
    assert rig.send(50, drifted=True).state == "drifted"
    assert rig.loop.snapshot.onset.offsets == {0: 100}


def test_a_streak_does_not_outlive_its_model(rig, models):
    rig.send(200, drifted=True)
    rig.loop.close()
    rig.model = dataclasses.replace(models[0], version="v7")
    rig.start()
    assert rig.send(100, drifted=True).state == "healthy"


def test_a_new_model_judges_the_open_window_afresh_and_counts_it_once(rig, models):
    assert rig.send(360, drifted=True).state == "drifted"
    status = rig.use(models[1])
    assert (status.state, status.version, status.window, status.pending_rows) == ("warming", "v2", None, 60)
    status = rig.send(40, drifted=True)
    assert (status.state, status.counts.scored, rig.committed) == ("healthy", 400, 400)


def test_new_window_settings_keep_the_streak(rig):
    rig.send(250, drifted=True)
    assert rig.use(rig.model, "window.rows=50").state == "drifted"


def test_the_onset_comes_after_broken_input(rig):
    rig.send(60, drifted=True, extra=[b"{"] * 40)
    rig.send(300, drifted=True)
    assert rig.loop.snapshot.onset.offsets == {0: 100}


def test_bad_messages_are_counted_by_reason_and_logged_without_their_payload(rig, caplog):
    row = json.loads(rig.traffic.messages(1)[0])
    cells = [None, float("nan"), float("inf"), 1e308, "hunter2", []]
    status = rig.send(193, extra=[b"hunter2", *(json.dumps(row | {"weight_kg": cell}).encode() for cell in cells)])
    invalid = {reason: count for reason, count in status.counts.invalid.items() if count}
    assert invalid == {"malformed": 1, "not_finite": 1, "out_of_range": 1, "not_a_number": 2}
    assert (status.counts.scored, status.counts.missing, rig.committed) == (195, {"weight_kg": 2}, 200)
    assert np.isfinite([status.counts.error_sum, *msgspec.structs.astuple(status.window.readings["error"])]).all()
    assert "partition 0, offset 0" in caplog.text
    assert "hunter2" not in caplog.text


def test_a_deletion_is_no_row(rig):
    status = rig.send(100, extra=[DELETION] * 80)
    assert (status.counts.skipped, status.window.rows, status.window.faults, rig.committed) == (80, 100, (), 180)


@pytest.mark.parametrize("rows", [100, 130])
def test_hours_of_deletions_are_stale_and_their_offsets_are_committed(rig, rows):
    rig.send(rows)
    for _ in range(7):
        rig.now += 100
        status = rig.send(extra=[DELETION] * 20)
    assert (status.state, status.last_row_at, status.pending_rows, rig.committed) == ("stale", 1000, 0, rows + 140)


@pytest.mark.parametrize("rows", [0, 30, 130])
def test_restarts_do_not_put_off_stale(rig, rows):
    rig.send(rows)
    states = [rig.restart(after=240).state == "stale" for _ in range(4)]
    status = rig.loop.snapshot.status
    assert (states, status.since, status.last_row_at) == ([False, False, True, True], 1600, 1000 if rows else None)
    assert rig.send(1).state != "stale"


def test_a_restart_keeps_the_state_its_onset_and_its_window(rig):
    rig.send(100)
    rig.now += 50
    rig.send(300, drifted=True)
    rig.now += 50
    before, after = rig.send(130, drifted=True), rig.restart(after=50)
    assert (after.state, after.since, after.judged_at, after.last_row_at) == ("drifted", 1050, 1100, 1100)
    assert (after.window.readings, after.top_features) == (before.window.readings, before.top_features[:3])
    assert rig.settle(after=600).state == "stale"
    assert (rig.send(1).state, rig.send(1).since) == ("drifted", 1050)


def test_a_commit_in_the_released_form_still_carries_its_streak(rig):
    rig.send(100)
    rig.loop.close()
    position = json.loads((rig.folder / "position").read_text())
    position["note"] = (
        '{"version":"v1","streak":{"state":"healthy","runs":{"shifted":2,"drifted":2},"easing":0},'
        '"written":900.0,"onset_time":800.0,"onset_offset":7}'
    )
    (rig.folder / "position").write_text(json.dumps(position))
    rig.start()
    assert (rig.send(100, drifted=True).state, rig.loop.snapshot.onset) == ("drifted", (800, {0: 7}))


@pytest.mark.parametrize("restart", [False, True])
def test_a_nightly_batch_alerts_on_its_first_night_and_clears_on_the_next(rig, restart):
    settings = "window.seconds=60", "detect.stale_after=26h"
    rig.stamp = lambda offsets: rig.now + offsets / 10_000
    rig.use(rig.model, *settings)
    for drifted, state in [(False, "healthy"), (True, "drifted"), (False, "healthy")]:
        rig.now += 86_000
        rig.send(2000, drifted)
        if restart:
            rig.backlog = {"offsets": 1}
            rig.settle(after=60)
            rig.restart(*settings)
            rig.backlog = {}
        assert rig.settle(after=60).state == rig.restart(*settings, after=3600).state == state


def test_silence_counts_a_window_no_more_often_than_it_had_the_rows(rig):
    rig.stamp = lambda offsets: rig.now + offsets / 10_000
    rig.use(rig.model, "window.seconds=60")
    rig.send(299, drifted=True)
    for _ in range(3):
        rig.settle(after=60)
        status = rig.restart("window.seconds=60")
    assert (status.window.finding, status.state) == ("drifted", "healthy")


def test_a_partition_that_stays_unread_ends_health_but_hides_no_drift(rig):
    rig.backlog = {"offline": (1,), "stalled_seconds": 599}
    status = rig.send(100)
    assert (status.state, status.source.offline) == ("healthy", (1,))
    rig.backlog["stalled_seconds"] = 600
    assert rig.send(100).state == "stale"
    assert rig.send(300, drifted=True).state == "drifted"


def test_rows_from_one_broker_do_not_end_an_outage(rig):
    rig.backlog = {"outage": "the coordinator is away"}
    rig.settle()
    status = rig.send(100)
    assert (status.state, status.source.up, status.counts.scored) == ("stale", False, 100)


def test_silence_and_an_outage_are_stale_and_never_healthy(rig):
    rig.send(100)
    assert rig.settle(after=599).state == "healthy"
    assert rig.settle(after=1).state == "stale"
    assert rig.send(1).state == "healthy"
    rig.down = True
    status = rig.settle()
    assert (status.state, status.source.up, status.source.error) == ("stale", False, "the broker is away")
    rig.down = False
    assert rig.settle().state == "healthy"


@pytest.mark.parametrize("end", ["a window", "no backlog"])
def test_health_from_before_an_outage_says_nothing_of_the_rows_that_waited(rig, end):
    rig.send(100)
    rig.down = True
    rig.settle()
    rig.down, rig.backlog = False, {"offsets": 500}
    assert (rig.settle().source.up, rig.send(50).state) == (True, "stale")
    if end == "no backlog":
        rig.backlog = {}
    assert rig.send(50 if end == "a window" else 1).state == "healthy"


def test_a_batch_that_an_outage_interrupts_is_kept(rig):
    rig.down = True
    assert rig.send(99, extra=[b"{"]).counts.scored == 0
    rig.down = False
    assert (rig.settle().counts.scored, rig.committed) == (99, 100)


def test_idleness_waives_the_span_but_never_the_count(rig):
    rig.stamp = lambda offsets: 1e9 + offsets / 1000
    rig.use(rig.model, "window.seconds=60")
    rig.send(99)
    assert rig.settle(after=300).window is None
    assert rig.send(30).window.rows == 129
    assert rig.send(500).counts.windows == 1
    assert rig.settle(after=59).counts.windows == 1
    assert rig.settle(after=1).window.rows == 500


def test_stamps_that_stand_still_do_not_hold_a_window_open(rig):
    rig.stamp = lambda offsets: np.full(len(offsets), 1e9)
    rig.use(rig.model, "window.seconds=1")
    for _ in range(5):
        rig.now += 0.6
        status = rig.send(100)
    assert status.counts.windows == 1


def test_the_anchor_goes_on_seeing_what_the_refit_accepted(rig, models):
    rig.use(models[1], anchor=models[0])
    status = rig.send(100, drifted=True)
    assert status.state == "healthy"
    assert status.anchor_reading.over
    assert rig.use(models[1]).anchor_reading is None
