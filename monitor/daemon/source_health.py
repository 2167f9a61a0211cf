"""The watcher's hold on its source, which turns an outage into a status instead of an exception."""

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
        self._remind = Throttle(60)

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Whatever the source raises, the watcher stays up: a sidecar that exits takes its pod out of service."""
        try:
            yield
        except DriftmonError as error:
            if self._remind() or self.status.up is not False:
                log.error("cannot read the source, and will keep trying: %s", error)
            self.status = replace(self.status, up=False, error=str(error), lag=None)

    def poll(self, timeout: float) -> Polled:
        polled = self.source.poll(timeout)
        if polled.assigned is not None:
            self.status = replace(self.status, partitions=tuple(sorted(polled.assigned)))
            log.info("reading partitions %s", list(self.status.partitions))
        return polled

    def probe(self) -> None:
        self.status = replace(self.status, lag=self.source.lag())

    def answered(self) -> None:
        if self.status.up is False:
            log.info("the source answers again")
        if not self.status.up:
            self.status = replace(self.status, up=True, error=None)
