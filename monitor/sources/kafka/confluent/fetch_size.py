"""Chooses how many bytes confluent-kafka may fetch at once.

The library decompresses a whole answer before it gives any of it, and limits only its compressed size. So fetches
start small, grow only when traffic needs it, and are held to what the compression seen so far would make of them.
"""

import msgspec

from monitor.sources.kafka.client import FETCH_BYTES

STATISTICS_MS = 1000
_LEAST_BYTES = 4 << 10
_EXPANDED_BYTES = 4 * FETCH_BYTES
_BUSY_FETCHES = 10  # full fetches in an interval, above which larger ones would save CPU time
_BACKLOG_FETCHES = 1000  # and above which one interval is enough to tell


class _Statistics(msgspec.Struct):
    """Totals since the client was made."""

    rx_bytes: int = 0
    rxmsg_bytes: int = 0


class FetchSize:
    def __init__(self, size: int = _LEAST_BYTES) -> None:
        self.size = self.wanted = size
        self._last, self._busy = _Statistics(), False

    def observe(self, statistics: str) -> None:
        last, self._last = self._last, msgspec.json.decode(statistics, type=_Statistics)
        received, expanded = self._last.rx_bytes - last.rx_bytes, self._last.rxmsg_bytes - last.rxmsg_bytes
        was_busy, self._busy = self._busy, received > _BUSY_FETCHES * self.size
        if received <= 0 or expanded <= 0:
            return
        safe = min(max(_EXPANDED_BYTES * received // expanded, _LEAST_BYTES), FETCH_BYTES)
        # A change takes new connections, so it must be worth a factor of two.
        if 2 * safe <= self.size:
            self.wanted = safe
        elif self._busy and (was_busy or received > _BACKLOG_FETCHES * self.size) and safe >= 2 * self.size:
            self.wanted = min(safe, received)
