"""The values of category columns whose rows carry a change."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from monitor.arrays import Array
from monitor.detection.verdict import SegmentFinding
from monitor.reports.explain.histograms import Binned, distance
from monitor.reports.explain.result import Segment
from monitor.schema.batch import Indices

# Segments carry a change if leaving them out halves it, and each moved this many times as far as the other rows did,
_CONTRAST = 3
# where a distance this small counts as no movement,
_SLIGHT = 0.02
# and the other rows are at least this share: with fewer, nearly everything moved.
_LEAST_REST = 0.2
# Without earlier rows, a few segments that always differed can be picked to cancel a change. So they must be few.
_LEAST_REST_UNPAIRED = 0.6
# A column that goes with the guilty one has some contrast too. It is named only with this share of the best.
_NEARLY = 0.8
_LEAST_ROWS = 20
_MOST_SEGMENTS = 5  # of one column, for one feature


def find_segments(
    changes: Mapping[str | None, tuple[Binned, slice]], categories: Mapping[str, NDArray[np.object_]], earlier: slice
) -> tuple[Segment, ...]:
    """`changes` has each feature's rows and the span of its change; `earlier` rows are normal.

    None, which comes last, is the error. It is asked only if no feature has a segment, as when a relation broke.
    """
    columns = {column: _coded(cells) for column, cells in categories.items()}
    found: dict[tuple[str, str], Segment] = {}
    for feature, (binned, span) in changes.items():
        if feature is None and found:
            break
        candidates = []
        for column, (values, codes) in columns.items():
            after, before = (binned.by_segment(codes, len(values), rows) for rows in (span, earlier))
            contrast, carriers = _carriers(after, before, binned.before) if column != feature else (0, [])
            sizes = after.sum(axis=1)
            for code in carriers if contrast >= _CONTRAST else ():
                segment = Segment(column, values[code], int(sizes[code]), float(sizes[code] / sizes.sum()), ())
                candidates.append((contrast, segment))
        for contrast, segment in candidates:
            if contrast >= _NEARLY * max(each for each, _ in candidates):
                known = found.get(key := (segment.column, segment.value), segment)
                found[key] = replace(known, features=known.features + ((feature,) if feature else ()))
    return tuple(sorted(found.values(), key=lambda segment: (-len(segment.features), segment.share)))


def with_detected(
    found: Sequence[Segment], detected: Sequence[SegmentFinding], categories: Mapping[str, NDArray[np.object_]]
) -> tuple[Segment, ...]:
    """The detector's own segments first. It knows each one's training rows, so it sees those too small to stand out."""
    segments = {}
    for each in detected:
        inside = categories[each.column] == each.value
        key = each.column, each.value
        segments[key] = Segment(*key, int(inside.sum()), float(inside.mean()), each.features)
    return (*segments.values(), *(each for each in found if (each.column, each.value) not in segments))


def _coded(cells: NDArray[np.object_]) -> tuple[list[str], Indices]:
    numbers: dict[str | None, int] = {}
    codes = np.array([numbers.setdefault(cell, len(numbers)) for cell in cells.tolist()], dtype=np.intp)
    return ["(missing)" if value is None else value for value in numbers], codes


def _carriers(after: Array, before: Array, training: Array | None) -> tuple[float, list[int]]:
    """The segments that stand out most from the rest, and their contrast. From (segments, bins) counts."""
    common = np.flatnonzero(after.sum(axis=1) >= _LEAST_ROWS)
    if before.any():
        # Each is compared with its own earlier rows, or with all of them if its value is new.
        usual = np.where(before.sum(axis=1, keepdims=True) >= _LEAST_ROWS, before, before.sum(axis=0))
        moved = distance(after[common], usual[common])
        order = np.argsort(-moved)[:_MOST_SEGMENTS]
        rest_before = before.sum(axis=0) - before[common[order]].cumsum(axis=0)
        whole_before = before.sum(axis=0)
    elif training is not None:
        # A segment may always have differed from the whole, so they are ranked by what leaving each out undoes.
        whole_before = rest_before = training * after.sum()
        moved = distance(after[common], rest_before)
        order = np.argsort(distance(after.sum(axis=0) - after[common], rest_before))[:_MOST_SEGMENTS]
    else:
        return 0, []
    rest = after.sum(axis=0) - after[common[order]].cumsum(axis=0)
    rest_moved = distance(rest, rest_before)
    contrast = np.minimum.accumulate(moved[order]) / np.maximum(rest_moved, _SLIGHT)
    contrast *= rest.sum(axis=1) >= (_LEAST_REST if before.any() else _LEAST_REST_UNPAIRED) * after.sum()
    contrast *= rest_moved < distance(after.sum(axis=0), whole_before) / 2
    return (float(contrast.max()), common[order[: contrast.argmax() + 1]].tolist()) if len(contrast) else (0, [])
