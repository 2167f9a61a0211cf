"""The seven promises, as checks from outside. A failure begins with the number of the promise that was broken."""

import time
from collections import Counter, defaultdict
from typing import NamedTuple

import monitor
from monitor.storage.open import open_objects
from monitor.store.status import store_status
from monitor.store.store import Store
from tests.support.targets import assert_projects

RECOVERY_SECONDS = 60
UNHURRIED_SECONDS = 240  # for a wait that follows no fault
# The longest that `healthy` may stand on a window, while rows are being sent and none is judged.
FRESH_SECONDS = 35
COUNTED = [f'rows_total{{outcome="{outcome}"}}' for outcome in ("scored", "invalid", "skipped")]
HEALTHY = 'state{state="healthy"}'
UNREADABLE = Exception  # each place has its own errors for a file or table that is gone


class Rows:
    """1. Each row that the broker acknowledged is taken by some watcher, and shows in that watcher's counters."""

    def __init__(self, fleet, feeder):
        self._fleet, self._feeder = fleet, feeder
        self._taken, self._by_watcher = set(), defaultdict(set)
        self.checked = 0

    def unread(self, count):
        """Those of the first `count` rows that no watcher has taken."""
        for watcher, serials in self._fleet.newly_taken():
            self._taken |= serials
            self._by_watcher[watcher] |= serials
        missing = [serial for serial in self._feeder.delivered[self.checked : count] if serial not in self._taken]
        self.checked = self.checked if missing else count
        return missing

    def excuse(self, serials):
        self._taken.update(serials)

    def taken(self):
        """How many rows each living watcher has taken so far, for `pending` to hold its counters to."""
        self.unread(self.checked)
        return {watcher: len(self._by_watcher[watcher]) for watcher in self._fleet.watchers}

    def pending(self, count, taken, scraped):
        if missing := self.unread(count):
            yield f"promise 1: {len(missing)} rows were never read, from number {missing[0]}"
        for watcher, samples in scraped.items():
            if samples and (short := taken.get(watcher, 0) - sum(samples[name] for name in COUNTED)) > 0:
                yield f"promise 1: {short:.0f} rows were read and not counted"


class Handout(NamedTuple):
    place: object
    location: object
    rows: dict


class Pin:
    """2. An application's view: what the pin names is whole, and stays as it was for the grace period."""

    def __init__(self, location, places, grace):
        self._location, self._places, self._grace = location, places, grace
        self._store = Store(location)
        self._seen, self._current = None, []
        self._seen_at = 0.0
        self._former = []  # with the time until which each must stay
        self.least_rows = len(next(iter(places.values())).raw)
        self.reads = 0

    def look(self):
        asked, state = time.monotonic(), self._store.state()
        if (named := (state.pin, state.generations(state.pin))) != self._seen:
            self._former += [(self._seen_at + self._grace, handout) for handout in self._current]
            self._seen, self._current = named, self._load()
        self._seen_at = asked

    def look_back(self):
        self.look()
        self._former = [(until, handout) for until, handout in self._former if time.monotonic() < until]
        for until, handout in self._former + [(self._seen_at + self._grace, handout) for handout in self._current]:
            try:
                found = dict(handout.place.read(handout.location))
                change = any(found.get(name) != row for name, row in handout.rows.items()) and "its rows differ"
            except UNREADABLE as error:
                change = repr(error)
            self.reads += 1
            assert not change or time.monotonic() > until, f"promise 2: {handout.location} changed in grace: {change}"

    def pending(self):
        targets = store_status(self._store).targets
        for name, place in self._places.items():
            if targets[name].rows != len(place.raw):
                yield f"promise 2: {name} has not caught up with its raw vectors"

    def _load(self):
        try:
            model = monitor.load(self._location)
            handouts = []
            for name, place in self._places.items():
                found = place.read(model.projections[name])
                assert_projects(found, model, {i: place.raw[i] for i in range(max(len(found), self.least_rows))})
                handouts.append(Handout(place, model.projections[name], dict(found)))
        except UNREADABLE as error:
            raise AssertionError(f"promise 2: the pin names something that is not whole: {error!r}") from error
        return handouts


class History:
    """3 and 4, from the ledger: a promotion for each drift and no more, and one outcome for each request."""

    def __init__(self, location, on_entry):
        self._on_entry = on_entry
        self._store, self._next = Store(location), 1
        self._state = None
        self.owed = 0  # automatic promotions
        self.promotions = 0
        self.acknowledged = set()
        self.outcomes = {}
        self.events = Counter()

    def read(self):
        """The newest state."""
        for entry in self._store.ledger.entries(self._next):
            before, self._state, self._next = self._state, entry.state, entry.number + 1
            self.events[entry.event.event] += 1
            for result in entry.event.ended:
                assert result.job not in self.outcomes, f"promise 4: job {result.job} has a second outcome: {result}"
                self.outcomes[result.job] = result
            moved = before and before.pin not in (None, entry.state.pin) and entry.event.job not in self.acknowledged
            self._on_entry(entry, by_itself=bool(moved))
            if moved and entry.state.pin != before.anchor:
                self.promotions += 1
                assert self.promotions <= self.owed, f"promise 3: no drift called for {entry.state.pin}: {entry.event}"
        return self._state

    def pending(self):
        if self.promotions < self.owed:
            yield "promise 3: the drift has had no promotion"
        if waiting := self.acknowledged - self.outcomes.keys():
            yield f"promise 4: jobs {sorted(waiting)} were acknowledged and have no outcome"


class RawData:
    """5. The raw vectors, and a user's own file among the projections, stay as the user left them."""

    def __init__(self, places):
        self._places = places
        self._output = open_objects(places["files"].settings["output"])
        self._output.put("v1/notes.parquet", b"the user's own")
        self.remember()

    def remember(self):
        self._known = self._read()

    def check(self):
        assert self._read() == self._known, "promise 5: the user's data was changed"

    def _read(self):
        return [self._output.info("v1/notes.parquet"), *(place.raw_state() for place in self._places.values())]


class Health:
    """6. No process ends by itself, `healthy` is never stale, and after a fault all is well again."""

    def __init__(self, fleet, feeder):
        self._fleet, self._feeder = fleet, feeder
        self._judged = {}

    def scrape(self):
        for service in self._fleet.exited():
            raise AssertionError(f"promise 6: a process ended by itself:\n{service.log[-3000:]}")
        asked, scraped = time.monotonic(), self._fleet.scrape()
        for watcher, samples in scraped.items():
            windows = samples.get("windows_total")
            if watcher not in self._judged or self._judged[watcher][0] != windows:
                self._judged[watcher] = windows, time.monotonic()
            age = asked - self._judged[watcher][1]
            assert age < FRESH_SECONDS or not samples.get(HEALTHY), f"promise 6: healthy is {age:.0f} s old"
            failures = {name: count for name, count in samples.items() if name.startswith("task_failures") and count}
            assert not failures, f"promise 6: {failures}:\n{watcher.log[-3000:]}"
        return scraped

    def pending(self, state, before, scraped):
        if job := state.job or state.waiting:
            yield f"promise 6: job {job.id} ({job.spec.kind}) is still in hand"
        if not state.published:
            yield "promise 6: the view does not follow the pin"
        needed = "source_up", "store_up", "model_reload_success", HEALTHY, f'model_info{{version="{state.pin}"}}'
        for watcher, samples in scraped.items():
            if lacking := [name for name in needed if not samples.get(name)]:
                yield f"promise 6: a watcher lacks {', '.join(lacking)}"
            elif samples["windows_total"] <= before.get(watcher, {}).get("windows_total", 0):
                yield "promise 6: a watcher has judged no window since"
        if sum(samples.get("source_partitions", 0) for samples in scraped.values()) != self._feeder.partitions:
            yield "promise 6: the watchers do not share the partitions between them"


class Incidents:
    """7. An automatic refit waits for people to hear, shows until it is accepted, and is undone when its cause ends."""

    def __init__(self, world, promote_after, true_clock):
        self._world, self._wait, self._true_clock = world, promote_after, true_clock
        self._regimes = {"v1": world.regime}  # of each version that a person chose
        self._chosen = self._pin = "v1"
        self._drifted_at, self._mended = 0, False
        self.returns = 0

    def drift(self):
        self._drifted_at, self._mended = time.time(), False

    def mend(self):
        """Traffic goes back to what it was when a person last chose a version."""
        self._world.regime, self._mended = self._regimes[self._chosen], True

    def note(self, entry, by_itself):
        event, pin = entry.event, entry.state.pin
        assert not (self._mended and event.event == "fitted"), f"promise 7: the mend made {event.version}"
        if by_itself and pin == self._chosen:
            assert self._mended, f"promise 7: the pin went back to {pin} while the drift went on"
            self.returns, self._mended = self.returns + 1, False
        elif by_itself and self._true_clock:
            waited = entry.time - self._drifted_at
            assert waited >= self._wait, f"promise 7: {pin} was pinned {waited:.1f} s into a wait of {self._wait} s"
        elif not by_itself and event.event in ("promoted", "rolled_back", "accepted"):
            self._chosen, self._mended = pin, False
            self._regimes.setdefault(pin, self._world.regime)
        self._pin = pin

    def pending(self, scraped):
        unaccepted = self._pin != self._chosen
        if self._mended and unaccepted:
            yield f"promise 7: the cause has ended, and {self._pin} is still pinned in place of {self._chosen}"
        if any(samples and samples.get("pin_unaccepted") != unaccepted for samples in scraped.values()):
            yield f"promise 7: the metrics do not show that {self._pin} is {'un' * unaccepted}accepted"
