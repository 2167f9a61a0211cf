"""The health of vectors: zero vectors, as from a failed encoder, and lengths that training never had."""

from collections.abc import Iterable
from typing import Self

import numpy as np
from msgspec import field
from numpy.typing import NDArray

from monitor.arrays import Array, blocks, squared_lengths
from monitor.detection.columns import NARROW_VECTOR, vector_columns
from monitor.detection.share_limits import Design, Shares
from monitor.detection.signals.base import Normal, Statistic
from monitor.detection.signals.share_signal import UNMEASURED, ShareSignal, ShareStatistic, bucket_shares
from monitor.detection.verdict import Fault
from monitor.detection.window import Window
from monitor.schema.rows import Rows

ZERO, SHORT, USUAL, LONG, _BUCKETS = range(5)
_FEWEST_ROWS = 100
# The usual lengths reach this factor past all but one training row in 500 each way. No topic moves a length so far.
_ROOM = 1.25
# Lengths that span at most this factor are a property of the encoder, and not of the population.
_STEADY = 2.0


class Norm(ShareSignal, frozen=True, tag="norm"):
    name, title = "norm", "Lengths of vectors"
    design = Design(falls=False, alike=False)

    spans: tuple[tuple[int, int], ...] = field(name="spans")
    lengths: Array = field(name="lengths")  # (vectors, 2): the shortest and the longest that are usual

    @classmethod
    def calibrate(cls, normal: Normal, anchor: Self | None) -> Self | None:
        if anchor and anchor.unmoved(normal).all():
            return anchor
        columns = vector_columns(normal.features)
        if not columns or len(normal.rows) < _FEWEST_ROWS:
            return None
        spans = tuple((span.start, span.stop) for span in columns.values())
        usual = []
        for (start, stop), lengths in zip(spans, _lengths(normal.rows.values, spans).T, strict=True):
            low, high = np.quantile(lengths[lengths > 0], [0.002, 0.998]) if (lengths > 0).any() else (0, 1e300)
            steady = high <= (_STEADY if stop - start > NARROW_VECTOR else 1.01) * low
            # Where lengths vary anyway, only a change of units is a change of their own.
            room = _ROOM if steady else 2 * _ROOM if stop - start > NARROW_VECTOR else np.inf
            usual.append([low / room, min(high * room, 1e300)])
        signal = cls(tuple(columns), UNMEASURED, spans, np.array(usual))
        return signal.measured(signal.encode(normal.rows, normal.statistics), None)

    def encode(self, rows: Rows, statistics: Array) -> NDArray[np.intp]:
        lengths = _lengths(rows.values, self.spans)
        buckets = (lengths > 0).astype(np.intp) + (lengths > self.lengths[:, 0]) + (lengths > self.lengths[:, 1])
        return np.where(np.isnan(lengths), _BUCKETS, buckets)

    def shares(self, windows: NDArray[np.intp]) -> Shares:
        shares, rows = bucket_shares(windows, _BUCKETS)
        shares[..., USUAL] = 0
        return Shares(shares, rows)

    def label(self, column: int, test: int) -> str:
        shortest, longest = self.lengths[column]
        return {ZERO: "all zeros", SHORT: f"shorter than {shortest:.3g}", LONG: f"longer than {longest:.3g}"}[test]

    def faults(self, window: Window, statistic: Statistic) -> Iterable[Fault]:
        assert isinstance(statistic, ShareStatistic)
        for column in statistic.moved:
            test = int(statistic.scores[column].argmax())
            share = round(float(statistic.shares[column, test]), 4)
            yield Fault(
                "zero_vectors" if test == ZERO else "norm", self.names[column], self.describe(statistic, column), share
            )


def _lengths(values: Array, spans: tuple[tuple[int, int], ...]) -> Array:
    """(n, vectors)"""
    lengths = np.empty((len(values), len(spans)))
    with np.errstate(over="ignore"):
        for block in blocks(*values.shape):
            for i, span in enumerate(spans):
                part = values[block, slice(*span)]
                lengths[block, i] = squared_lengths(part)
                # Squares of float32 may overflow, or vanish.
                if len(odd := np.flatnonzero((lengths[block, i] < 1e-30) | (lengths[block, i] > 1e30))):
                    lengths[block][odd, i] = squared_lengths(part[odd].astype(np.float64))
    return np.sqrt(lengths)
