"""A whole installation under steady traffic: two watchers, their runners, a store, and three kinds of target."""

import contextlib
import random
import time
from collections import Counter

import numpy as np

from tests.faults.feeder import Feeder, World
from tests.faults.fleet import Fleet
from tests.faults.gate import Gate
from tests.faults.promises import RECOVERY_SECONDS, Health, History, Incidents, Pin, RawData, Rows
from tests.services.clock import clock_environment
from tests.support.daemon import Project
from tests.support.targets import FaissPlace, ParquetPlace, PgvectorPlace
from tests.support.traffic import kafka_source

GRACE_SECONDS = 15
REFIT = {"min_rows": 600, "cooldown": 0, "max_per_day": 10**6, "recall_tolerance": 1}
QUICK_REFIT = {"lease": 2, "sync_every": 2, "grace": GRACE_SECONDS}
QUICK_GROUP = {"session_timeout_ms": 3000, "heartbeat_interval_ms": 500}


class Site:
    """With `s3`, the store and files are in a bucket and two workers run the jobs. Without, they are in a folder and
    the watchers run the jobs. `quick` shortens the lease and the group's timeouts.
    """

    def __init__(self, folder, seed, broker, postgres, s3=None, quick=True, own_clock=False, promote_after=1):
        self.random = random.Random(seed)
        self.world = World(self.random.getrandbits(64))
        self.broker, self.postgres, self.s3 = broker, postgres, s3
        self.topic = broker.topic(4)
        self.root = s3.bucket() if s3 else folder / "data"
        self.store = f"{self.root}/state"
        self.places = {
            "files": ParquetPlace(folder, self.root),
            "table": PgvectorPlace(folder, postgres),
            "index": FaissPlace(folder, f"{self.root}/faiss"),
        }
        self.project = Project(
            folder,
            store=self.store,
            source=kafka_source(broker, self.topic, start="earliest", options=QUICK_GROUP if quick else {}),
            model={"components": 4},
            window={"rows": 50, "seconds": 0},
            detect={"min_rise": 1},
            refit=REFIT
            | (QUICK_REFIT if quick else {})
            | {"runner": "worker" if s3 else "inline", "promote_after": promote_after},
            reproject=[place.settings | {"name": name} for name, place in self.places.items()],
        )
        self.clock = folder / "clock" if own_clock else None
        self.incidents = Incidents(self.world, promote_after, true_clock=not own_clock)
        self.faults, self.recoveries, self.steps = Counter(), [], []
        self._began, self.drifted_at = time.monotonic(), time.time()

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self._fit()
            self.gate = stack.enter_context(Gate(self.s3.address)) if self.s3 else None
            environment = {"AWS_ENDPOINT_URL": self.gate.url} if self.gate else {}
            self.fleet = Fleet(self.project, environment | (clock_environment(self.clock) if self.clock else {}))
            stack.callback(self.fleet.close)
            self.feeder = Feeder(self.broker, self.topic, self.world)
            self.feeder.start()
            stack.callback(self.feeder.stop)
            self.rows, self.health = Rows(self.fleet, self.feeder), Health(self.fleet, self.feeder)
            self.pin, self.history = (
                Pin(self.store, self.places, GRACE_SECONDS),
                History(self.store, self.incidents.note),
            )
            self.raw = RawData(self.places)
            for kind in ["watcher"] * 2 + ["worker"] * 2 * bool(self.s3):
                self.fleet.add(kind)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def say(self, text):
        print(f"{time.monotonic() - self._began:7.1f} s  {text}", flush=True)

    def drift(self):
        self.history.owed += 1
        self.incidents.drift()
        self.world.drift()
        self.drifted_at = time.time()

    def mend(self):
        self.history.read()
        self.incidents.mend()

    def request(self, *command):
        """Returns the job that the command line acknowledged."""
        job = self.project.json(*command, "--reason", "the campaign", "--no-wait")["job"]
        self.history.acknowledged.add(job)
        return job

    def add_vectors(self, count):
        self.raw.check()
        vectors = self.world.stored(count)
        for place in self.places.values():
            place.add(vectors)
        self.raw.remember()

    def check(self):
        """What must hold at every moment, for whenever the store and the targets can be read."""
        self.health.scrape()
        self.history.read()
        self.pin.look_back()
        self.raw.check()

    def until(self, pending, seconds=RECOVERY_SECONDS, readable=True):
        """Go on checking until `pending(scraped)` names nothing that is still to happen."""
        deadline = time.monotonic() + seconds
        while True:
            late, scraped = time.monotonic() > deadline, self.health.scrape()
            if readable:
                self.history.read()
                self.pin.look()
            if not (reasons := list(pending(scraped))):
                return
            assert not late, f"after {seconds} s: " + "; ".join(reasons) + self._logs()
            time.sleep(0.2)

    def shown(self, fault, test, readable=True):
        """Wait until every watcher's samples pass the test."""
        trouble = [f"promise 6: the metrics do not show {fault}"]
        self.until(lambda scraped: [] if all(s and test(s) for s in scraped.values()) else trouble, 45, readable)

    def settle(self, fault=None, seconds=RECOVERY_SECONDS):
        """A fault has just ended. Check all seven promises."""
        ended, before = time.monotonic(), self.health.scrape()
        sent, taken = len(self.feeder.delivered), self.rows.taken()

        def pending(scraped):
            state = self.history.read()
            yield from self.rows.pending(sent, taken, scraped)
            yield from self.pin.pending()
            yield from self.history.pending()
            yield from self.incidents.pending(scraped)
            yield from self.health.pending(state, before, scraped)

        self.until(pending, seconds)
        if fault:
            self.faults[fault] += 1
            self.recoveries.append(time.monotonic() - ended)
            self.say(f"{fault}: recovered in {self.recoveries[-1]:.1f} s, on {self.history.read().pin}")
        self.check()
        self.pin.least_rows = len(self.places["files"].raw)

    def summary(self):
        history, times = self.history, self.recoveries or [0]
        return (
            f"{self.faults.total()} faults {dict(self.faults)}, {self.fleet.kills} SIGKILLs, "
            f"{self.rows.checked:,} rows, {history.promotions} promotions for {history.owed} drifts, "
            f"{self.incidents.returns} returns, "
            f"{len(history.acknowledged)} requests, {history.events['taken_over']} takeovers, "
            f"{history.events['failed']} failed jobs, {self.pin.reads} generations read again; "
            f"recovery median {np.median(times):.1f} s, longest {max(times):.1f} s"
        )

    def _fit(self):
        vectors = self.world.stored(150)
        for place in self.places.values():
            place.add(vectors)
        np.save(self.project.folder / "train.npy", self.world.live(3000))
        self.project.run("fit", "train.npy", "--set", "refit.runner=inline")

    def _logs(self):
        return "".join(f"\n\nprocess {one.process.pid}:\n{one.log[-2000:]}" for one in self.fleet.services)
