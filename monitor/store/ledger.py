"""The ledger: numbered entries, each written once with create-if-absent. The highest one holds the present state."""

import re
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from monitor.errors import Corrupt, Unavailable
from monitor.storage.base import Objects
from monitor.store.envelope import seal, unseal
from monitor.store.records import Entry, Event, LedgerState

MAX_RACES = 200
_RECHECK_SECONDS = 5
_STRIDE = 512
_KEY = re.compile(r"ledger/(\d{10})\.json")


class Slot(NamedTuple):
    """The entry that a change is about to become."""

    number: int
    now: float


Change = tuple[Event, LedgerState]
# Pure, since it runs again after a lost race. None means that there is nothing to write.
Transition = Callable[[LedgerState, Slot], Change | None]


def _key(number: int) -> str:
    return f"ledger/{number:010}.json"


class Ledger:
    """Safe to share between threads."""

    def __init__(self, objects: Objects, clock: Callable[[], float]) -> None:
        self._objects = objects
        self._clock = clock
        self._head: Entry | None = None
        self._checked = 0.0
        self._writing = threading.Lock()

    def head(self, thorough: bool = False) -> Entry | None:
        """The newest entry. While nothing changes this costs one request, for an entry that is not there."""
        known = self._head
        if known is None:
            return self._search(0)
        if thorough or time.monotonic() - self._checked > _RECHECK_SECONDS:
            # A store that was restored, replaced or damaged must not go on looking as it did.
            if self._read(known.number) != known:
                return self._search(0)
            self._checked = time.monotonic()
        # A writer lists, so that it cannot fill the gap that a deleted entry left.
        return self._search(known.number) if thorough or self._get(known.number + 1) is not None else known

    def append(self, transition: Transition) -> Entry | None:
        """Apply a transition to the newest state, again after each lost race. Returns the entry, if one was written."""
        with self._writing:
            for _ in range(MAX_RACES):
                head = self.head(thorough=True)
                slot = Slot(head.number + 1 if head else 1, self._clock())
                change = transition(head.state if head else LedgerState(), slot)
                if change is None:
                    return None
                event, state = change
                state = state if head else replace(state, store_id=secrets.token_hex(16))
                data = seal(Entry(slot.number, slot.now, secrets.token_hex(8), event, state))
                # An entry that could not be read back would stop every reader, for good.
                entry = unseal(data, Entry, "the new ledger entry")
                # After a retried request, the entry that already exists may be this very one.
                if self._objects.create(_key(slot.number), data) or self._get(slot.number) == data:
                    self._head = entry
                    return entry
        raise Unavailable(f"other writers were first to the ledger {MAX_RACES} times in a row")

    def entry(self, number: int) -> Entry:
        entry = self._read(number)
        if entry is None:
            raise Corrupt(f"{self._objects.url(_key(number))} is missing; ledger entries must never be deleted")
        return entry

    def entries(self, first: int = 1, newest_first: bool = False) -> Iterator[Entry]:
        head = self.head()
        numbers = range(first, head.number + 1 if head else 0)
        return map(self.entry, reversed(numbers) if newest_first else numbers)

    def _search(self, start: int) -> Entry | None:
        start = start or self._near_end()
        listed = self._objects.list("ledger/", after=_key(start) if start else None)
        number = max((int(match[1]) for item in listed if (match := _KEY.fullmatch(item.key))), default=start)
        if not number and self._head:
            raise Unavailable(f"the ledger in {self._objects.url('ledger')} is gone; is its volume still mounted?")
        if number:
            self._head, self._checked = self.entry(number), time.monotonic()
        return self._head

    def _near_end(self) -> int:
        """Gallop over old entries, so that a ledger of years is opened with a short listing."""
        number, stride = 0, _STRIDE
        while stride >= _STRIDE:
            if self._get(number + stride) is None:
                stride //= 2
            else:
                number, stride = number + stride, stride * 2
        return number

    def _get(self, number: int) -> bytes | None:
        try:
            return self._objects.get(_key(number))
        except FileNotFoundError:
            return None

    def _read(self, number: int) -> Entry | None:
        data = self._get(number)
        if data is None:
            return None
        place = self._objects.url(_key(number))
        entry = unseal(data, Entry, place)
        if entry.number != number:
            raise Corrupt(f"{place} is damaged: it holds entry {entry.number}")
        return entry
