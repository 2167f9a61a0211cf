"""Turns an outage of the source into a status instead of an exception."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from monitor.daemon.logs import Throttle
from monitor.daemon.status import SourceStatus
from monitor.errors import DriftmonError
from monitor.sources.base import Polled, Source

log = logging.getLogger(__name__)


class SourceHealth:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.status = SourceStatus()
        self.stalled_seconds = 0.0
        self.recovering = False  # from an outage, with rows waiting and no window judged since
        self._shared = False
        self._remind = Throttle(60)

    @property
    def caught_up(self) -> bool:
        return self.status.lag == 0 and not self.status.offline

    @property
    def partial(self) -> bool:
        """Whether rows come from only some of the topic's partitions."""
        return self._shared or bool(self.status.offline)

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Whatever the source raises, the watcher stays up: a sidecar that exits takes its pod out of service."""
        try:
            yield
        except DriftmonError as error:
            self._down(str(error))

    def poll(self, timeout: float) -> Polled:
        polled = self.source.poll(timeout)
        if polled.assigned is not None:
            self.status = replace(self.status, partitions=tuple(sorted(polled.assigned)), lag=None)
            self._shared = polled.partial
            log.info("reading partitions %s", list(self.status.partitions))
        return polled

    def probe(self) -> None:
        """Only this ends an outage, since rows from one broker do not show that the rest are back."""
        backlog = self.source.backlog()
        self.status = replace(self.status, lag=backlog.offsets, offline=backlog.offline)
        self.stalled_seconds = backlog.stalled_seconds
        if backlog.outage:
            self._down(backlog.outage)
        elif not self.status.up:
            if self.status.up is False:
                log.info("the source answers again")
            self.status = replace(self.status, up=True, error=None)
        self.recovering &= not (self.status.up and self.status.lag == 0)

    def _down(self, cause: str) -> None:
        if self._remind() or self.status.up is not False:
            log.error("cannot read the source, and will keep trying: %s", cause)
        self.status = replace(self.status, up=False, error=cause, lag=None)
        self.recovering = True
