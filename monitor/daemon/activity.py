"""When rows last came. This outlasts models, rebalances and restarts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from monitor.daemon.clocks import Clocks


@dataclass(frozen=True)
class _Moment:
    wall: float
    monotonic: float


class Activity:
    """Rows of an open window are read again after a rebalance or a restart. They are no sign that producers live."""

    def __init__(self, clocks: Clocks) -> None:
        self.last_row_at: float | None = None
        self.read_to: dict[int, int] = {}  # in each partition, the offset after the last row that was ever read
        self._clocks = clocks
        self._quiet = _Moment(clocks.wall(), clocks.monotonic())

    @property
    def quiet_since(self) -> float:
        """The time of the last row, or before there is any, when the group began to wait for one."""
        return self._quiet.wall

    @property
    def quiet_seconds(self) -> float:
        return self._clocks.monotonic() - self._quiet.monotonic

    def read(self, ends: Mapping[int, int]) -> None:
        """Rows were read, up to these offsets."""
        if further := {partition: end for partition, end in ends.items() if end > self.read_to.get(partition, 0)}:
            self.read_to |= further
            self.last_row_at = self._clocks.wall()
            self._quiet = _Moment(self.last_row_at, self._clocks.monotonic())

    def restore(self, read_to: Mapping[int, int], last_rows: Iterable[float], waits: Iterable[float]) -> None:
        """From what earlier owners of the partitions noted. Their clocks may have been ahead of this one."""
        self.read_to, now = dict(read_to), self._clocks.wall()
        if (last := max(last_rows, default=0)) > (self.last_row_at or 0):
            since = self.last_row_at = min(last, now)
        elif self.last_row_at is None:
            since = min([self.quiet_since, *waits])
        else:
            return
        self._quiet = _Moment(since, self._clocks.monotonic() - (now - since))
