"""Compares rows with a model: what changed, since when, and in which rows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import asdict, replace

from monitor.arrays import Array
from monitor.config.detect import DetectConfig
from monitor.detection.verdict import Verdict
from monitor.model.model import Model
from monitor.reports.explain.columns import Columns
from monitor.reports.explain.groups import Members, find_groups
from monitor.reports.explain.histograms import Binned
from monitor.reports.explain.incident import last_incident
from monitor.reports.explain.result import Example, Explanation, FeatureChange, Group, Position
from monitor.reports.explain.sample import RowSample
from monitor.reports.explain.segments import find_segments, with_detected
from monitor.schema.batch import Indices
from monitor.wording import percent

# Gives the fields that the user asked for, of each of these rows.
FieldReader = Callable[[Sequence[Position]], list[dict[str, Any]]]

_MOST_BLAMED = 10
_CLEAR_DISTANCE = 0.1


class Analysis(NamedTuple):
    explanation: Explanation
    values: Array  # the incident's valid rows
    members: list[Indices]  # of each group, among them


def analyse(model: Model, sample: RowSample, window_rows: int, detect: DetectConfig, fields: FieldReader) -> Analysis:
    start, stop, verdict, window_rows, passing = last_incident(model, sample.rows, window_rows, detect)
    valid, rows = np.flatnonzero(sample.rows.valid_mask()), sample.rows.valid()
    # A change can begin late in the last window that passed.
    earliest, first, last = valid.searchsorted([start - window_rows, start, stop]).tolist()
    details = _details(verdict) if first < last else {}
    found = Explanation(
        version=str(model.version),
        finding=verdict.finding,
        rows_read=len(sample.rows),
        passing_windows=passing,
        rows=stop - start,
        began=None if verdict.finding == "healthy" else sample.position(start),
        from_first_row=start == 0,
        ended=sample.position(stop - 1) if stop < len(sample.rows) else None,
        faults=tuple(fault.detail for fault in verdict.faults if fault.feature not in details),
    )
    if first == last:
        return Analysis(found, rows.values[:0], [])

    columns = Columns(model, rows, slice(first, last), slice(earliest))
    errors = columns.binned_errors()
    changed: dict[str | None, Binned] = {name: binned for name in details if (binned := columns.binned(name))}
    changed |= {None: errors} if details else {}
    onsets = _onsets(changed, slice(first, last), earliest)
    # Invalid rows have no histogram to date them by.
    if onsets and not any(fault.kind == "invalid" for fault in verdict.faults):
        first = min(onsets.values())
        start = int(valid[first])
    whole = slice(first, last)
    spans = {name: slice(onsets.get(name, first), last) for name in (*details, None)}
    # Where a table's segments differ, so do their errors, and only their own earlier rows can allow for that.
    if model.features.numbers and not earliest:
        changed.pop(None, None)

    def feature(name: str) -> FeatureChange:
        span, began = spans[name], sample.position(valid[spans[name].start])
        histogram = changed[name].histogram(span) if name in changed else ()
        return FeatureChange(name, details[name], began, histogram, *columns.moments(name, span))

    # Beside named numbers, the error says something about a vector only if the vector, or the whole row, is to blame.
    faulty = any(fault.kind != "invalid" and not fault.feature for fault in verdict.faults)
    grouped = not model.features.numbers or faulty or any(name in details for name, _ in model.features.vectors)
    rescaled = any(fault.kind == "norm" for fault in verdict.faults)
    members = find_groups(model, rows.values[whole], columns.errors[whole], rescaled) if grouped else []
    # The detector knows its own segment columns better. And without earlier rows, a column whose mix has changed would
    # have its remaining values blamed.
    others = {
        name: cells
        for name, cells in rows.categories.items()
        if name not in model.recipe.segments and (earliest or name not in details)
    }
    carriers = find_segments({name: (changed[name], spans[name]) for name in changed}, others, slice(earliest))
    found = replace(
        found,
        rows=stop - start,
        began=sample.position(start) if found.began or members else None,
        from_first_row=start <= window_rows // 10,
        features=tuple(map(feature, details)),
        differences=columns.differences() if verdict.finding == "healthy" else (),
        segments=with_detected(carriers, verdict.segments, rows[whole].categories),
        groups=_groups(members, valid[whole], sample, fields),
        errors=errors.histogram(whole),
    )
    return Analysis(found, rows.values[whole], [group.rows for group in members])


def _onsets(changed: dict[str | None, Binned], incident: slice, earliest: int) -> dict[str | None, int]:
    """A histogram that barely moved gives a poor estimate, so it cannot put the start before that of the others."""
    onsets = {name: at for name, each in changed.items() if (at := each.change_point(incident, earliest)) is not None}
    moved = {name: changed[name].moved(incident) for name in onsets}
    clear = min(max(moved.values(), default=0) / 2, _CLEAR_DISTANCE)
    first = min((at for name, at in onsets.items() if moved[name] >= clear), default=0)
    return {name: max(at, first) for name, at in onsets.items()}


def _details(verdict: Verdict) -> dict[str, str]:
    """A sentence for each feature that changed, the guiltiest first."""
    details: dict[str, str] = {}
    if verdict.finding != "healthy":
        for fault in verdict.faults:
            if fault.feature:
                details.setdefault(fault.feature, fault.detail)
        for blame in verdict.blame:
            details.setdefault(blame.feature, blame.detail)
        for segment in verdict.segments:
            for feature in segment.features:
                details.setdefault(feature, segment.detail)
        # Blame stops at ten features, and more may have moved.
        for test in verdict.tests if len(verdict.blame) == _MOST_BLAMED else ():
            if test.feature:
                shares = f"{percent(test.share)} of rows; it was {percent(test.baseline)}"
                details.setdefault(test.feature, f"{test.feature} is {test.test} in {shares}")
    return details


def _groups(groups: list[Members], indices: Indices, sample: RowSample, fields: FieldReader) -> tuple[Group, ...]:
    """`indices` says where in the sample each row that was grouped is."""
    positions = [sample.position(indices[row]) for group in groups for row in group.typical]
    examples = (Example(**asdict(at), fields=shown) for at, shown in zip(positions, fields(positions), strict=True))
    return tuple(
        Group(
            kind=group.kind,
            share=len(group.rows) / len(indices),
            share_before=group.share_before,
            rows=len(group.rows),
            repeated=group.kind in ("repeated", "zero"),
            examples=tuple(next(examples) for _ in group.typical),
        )
        for group in groups
    )
