"""Each segment's recent rows, as exponentially weighted sums. A small segment gathers them over several windows."""

from itertools import repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.arrays import Array
from monitor.detection.limits import at_size
from monitor.detection.segments.reference import FEWEST_EVIDENCE, SegmentReference, group_sums
from monitor.schema.batch import Indices

MOST_NEW = 2000  # segments that training did not have, tracked at one time
# Older evidence fades by e for this many new rows of its segment, and by this factor in each window.
_HORIZON_ROWS, _FADING = 30, 0.97
_NEW, _NONE = -1, -2


class Tested(NamedTuple):
    """A row for each segment that has enough evidence."""

    slots: Indices
    rows: Indices  # in this window
    z: Array  # (segments, scores), signed


class Closed(NamedTuple):
    tested: Tested
    overall: Array  # (scores,): z of all the window's rows, each against its own segment
    some_absent: bool  # far more of training's segments are absent than chance explains
    untracked: int  # rows


class Evidence:
    """A slot is a known segment's index, or one of MOST_NEW more."""

    def __init__(self, reference: SegmentReference) -> None:
        self.reference, self.values = reference, list(reference.values)
        self.watched = np.empty(0, np.intp)  # slots to test again even if they have no new rows
        self._slots: dict[str | None, int] = {None: _NONE, **{value: i for i, value in enumerate(self.values)}}
        self._free: list[int] = []
        size, width = len(self.values) + MOST_NEW, reference.low.shape[1]
        self._sums, self._open_sums = np.zeros((2, size, width), dtype=np.float32)
        self._weight, self._squared_weight, self._seen = np.zeros((3, size))
        self._open_rows = np.zeros(size, dtype=np.intp)
        self._clock = self._untracked = 0

    def add(self, texts: NDArray[np.object_], scores: Array) -> None:
        """A row's first score is not 0 if it has a gap. A gap counts as its segment's mean."""
        slots = np.fromiter(map(self._slots.get, texts.tolist(), repeat(_NEW)), np.intp, len(texts))
        if slots.min() < 0:
            new = slots == _NEW
            slots[new] = list(map(self._admit, texts[new].tolist()))
            self._untracked += int(np.count_nonzero(slots == _NEW))
            slots, scores = slots[slots >= 0], scores[slots >= 0]
        if len(slots):
            if (holed := np.flatnonzero(scores[:, 0])).size:
                scores = scores.copy()
                usual = self.reference.low[self._known(slots[holed])]
                scores[holed] = np.where(np.isnan(scores[holed]), usual, scores[holed])
            present, rows, sums = group_sums(slots, scores)
            self._open_rows[present] += rows
            self._open_sums[present] += sums

    def close(self, size: int, min_wander: float) -> Closed:
        """Ends a window of this size."""
        reference, slots = self.reference, np.union1d(np.flatnonzero(self._open_rows), self.watched)
        rows, sums, known = self._open_rows[slots], self._open_sums[slots], self._known(slots)
        wander = np.maximum(at_size(reference.sizes, reference.wander, size), min_wander**2)
        wander = wander[np.minimum(known, len(wander) - 1)]
        low, high, variance, uncertainty = (
            table[known] for table in (reference.low, reference.high, reference.variance, reference.uncertainty)
        )
        count, total = rows[:, None], max(rows.sum(), 1)
        overall = (sums - sums.clip(count * low, count * high)).sum(axis=0) / total
        overall /= np.sqrt(
            (count * variance + count**2 * uncertainty + total * count * wander).sum(axis=0) / total**2 + 1e-9
        )
        some_absent = self._some_absent(total)
        self._gather(slots, rows, sums)
        weight = self._weight[slots, None] + 1e-9
        means = self._sums[slots] / weight
        z = (means - means.clip(low, high)) / np.sqrt(
            variance * self._squared_weight[slots, None] / weight**2 + uncertainty + wander
        )
        enough, untracked, self._untracked = weight[:, 0] >= FEWEST_EVIDENCE, self._untracked, 0
        if untracked:
            self._make_room()
        return Closed(Tested(slots[enough], rows[enough], z[enough]), overall, some_absent, untracked)

    def _gather(self, slots: Indices, rows: Indices, sums: Array) -> None:
        self._clock += 1
        kept = np.exp(-rows / _HORIZON_ROWS) * _FADING ** (self._clock - self._seen[slots])
        self._sums[slots] = kept[:, None] * self._sums[slots] + sums
        self._weight[slots] = kept * self._weight[slots] + rows
        self._squared_weight[slots] = kept**2 * self._squared_weight[slots] + rows
        self._seen[slots], self._open_rows[slots], self._open_sums[slots] = self._clock, 0, 0

    def _some_absent(self, rows: int) -> bool:
        expected = self.reference.shares * rows
        by_chance, absent = np.exp(-expected), self._open_rows[: len(expected)] == 0
        return bool(expected @ (absent - by_chance) > 10 + 4 * np.sqrt(expected**2 @ by_chance))

    def _known(self, slots: Indices) -> Indices:
        return np.minimum(slots, len(self.reference.values))

    def _admit(self, value: str) -> int:
        if value not in self._slots:
            if len(self.values) < len(self._weight):
                self._free.append(len(self.values))
                self.values.append(value)
            if not self._free:
                return _NEW
            self._slots[value] = slot = self._free.pop()
            self.values[slot] = value
        return self._slots[value]

    def _make_room(self) -> None:
        """Forgets up to a tenth of the new segments: those with the least evidence, and too little to be judged."""
        new = np.arange(len(self.reference.values), len(self._weight))
        weight = self._weight[new] * _FADING ** (self._clock - self._seen[new])
        weakest = np.argsort(weight, kind="stable")[: MOST_NEW // 10]
        self._free = new[weakest[weight[weakest] < FEWEST_EVIDENCE]].tolist()
        for slot in self._free:
            del self._slots[self.values[slot]]
        self._sums[self._free] = self._weight[self._free] = self._squared_weight[self._free] = 0
