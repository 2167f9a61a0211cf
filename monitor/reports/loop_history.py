"""A history of rows that jobs read back as they would a topic, and that grows as a backtest goes through it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from monitor.refit.readback import Readback
from monitor.schema.batch import Batch
from monitor.schema.features import Matrix
from monitor.schema.messages import Messages
from monitor.schema.rows import Rows
from monitor.sources.merge import BATCH_ROWS


class History:
    """A `Replay` of one partition, whose offsets are row numbers. The rows' values are kept in the file `spool`."""

    def __init__(self, batches: Iterable[Batch], spool: Path) -> None:
        self.arrived = 0
        rows, self._times = _spooled(batches, spool)
        # By row, or each read would go through the problems of the whole history.
        self._rows, self._problems = replace(rows, problems={}), np.full(len(rows), None)
        for index, problem in rows.problems.items():
            self._problems[index] = problem
        known = self._times[np.isfinite(self._times)]
        self.timed = len(known) > 0
        # A row without a time, or with an early one, arrives with the row before it.
        self.arrivals = np.fmax.accumulate(np.fmax(self._times, known[0] if self.timed else 0))

    def batches(self, first: int) -> Iterator[Batch]:
        for at in range(first, len(self._rows), BATCH_ROWS):
            offsets = np.arange(at, min(at + BATCH_ROWS, len(self._rows)))
            yield Batch.of(self._take(offsets), self._times[offsets], at)

    def readback(self) -> Readback:
        return Readback(self, lambda features: self._decode, self.timed, lambda *_: 1.0)

    def extent(self, since: float | None = None, until: float | None = None) -> dict[int, range]:
        arrivals = self.arrivals[: self.arrived]
        start = 0 if since is None else int(arrivals.searchsorted(since))
        return {0: range(start, len(arrivals) if until is None else int(arrivals.searchsorted(until)))}

    def read(self, partition: int, spans: Sequence[range]) -> Iterator[Messages]:
        for span in spans:
            for at in span[::BATCH_ROWS]:
                offsets = np.arange(at, min(at + BATCH_ROWS, span.stop))
                yield Messages([b""] * len(offsets), np.zeros(len(offsets), np.int32), offsets, self._times[offsets])

    def close(self) -> None:
        """Each job closes what it read, and the next reads the same history."""

    def _decode(self, messages: Messages) -> Batch:
        return Batch.decoded(messages, self._take(messages.offsets))

    def _take(self, offsets: NDArray[np.int64]) -> Rows:
        problems = self._problems[offsets]
        return replace(self._rows.take(offsets), problems={i: problems[i] for i in np.flatnonzero(problems).tolist()})


def _spooled(batches: Iterable[Batch], spool: Path) -> tuple[Rows, NDArray[np.float64]]:
    parts, times = [], []
    layout: Matrix = np.empty((0, 0))
    with spool.open("wb") as file:
        for batch in batches:
            layout = batch.rows.values
            layout.tofile(file)
            parts.append(replace(batch.rows, values=np.empty((len(batch), 0))))
            times.append(batch.times)
    rows = Rows.concat(parts)
    shape = len(rows), layout.shape[1]
    values = np.asarray(np.memmap(spool, layout.dtype, "r", shape=shape)) if len(rows) else layout
    return replace(rows, values=values), np.concatenate(times)
