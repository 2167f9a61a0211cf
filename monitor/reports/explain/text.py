"""An explanation in words. The page uses the same sentences."""

from collections.abc import Iterator

import msgspec

from monitor.reports.charts import format_number
from monitor.reports.explain.result import Difference, Example, Explanation, FeatureChange, Group, Position, Segment
from monitor.reports.html import utc
from monitor.wording import listed, percent

_KINDS = {
    "new": "are unlike training",
    "surged": "are of a kind that has surged",
    "repeated": "are one row, repeated",
    "zero": "are all zeros",
}
WITHIN_LIMITS = (
    "These columns do differ from training, but stay within the limits, "
    "which allow for how much the training rows varied, as with the seasons."
)
_MOST_LETTERS = 200  # of a field
_TEXT_BINS = 3
_TEXT_EXAMPLES = 5


def explanation_lines(found: Explanation) -> Iterator[str]:
    yield headline(found)
    if found.began:
        yield timing(found)
    yield from found.faults
    for change in found.features:
        yield from ("", change.detail, *(f"  {line}" for line in (*feature_figures(change), *_largest_bins(change))))
    if found.differences:
        yield from ("", WITHIN_LIMITS)
    for each in found.differences:
        yield from ("", describe_difference(each), *(f"  {line}" for line in (*moments(each), *_largest_bins(each))))
    if found.segments:
        yield from ("", "These segments carry the change:")
        yield from (f"  {describe_segment(segment)}" for segment in found.segments)
    for number, group in enumerate(found.groups, 1):
        yield from ("", f"Group {number}: {describe_group(group)}")
        yield from (f"  {where(each)}  {shown_fields(each)}".rstrip() for each in group.examples[:_TEXT_EXAMPLES])


def headline(found: Explanation) -> str:
    if found.began is None and found.passing_windows:
        return (
            f"No lasting change is outside {found.version}'s limits in the {found.rows_read:,} rows that were read. "
            f"Windows outside them, too few in a row for `detect.patience`: {found.passing_windows:,}."
        )
    if found.began is None:
        return f"No change is outside {found.version}'s limits in the {found.rows_read:,} rows that were read."
    state = "within the limits" if found.finding == "healthy" else found.finding
    span = f"a span of {found.rows:,} of the {found.rows_read:,} rows that were read"
    return f"Against {found.version}: {state}, over {span}."


def timing(found: Explanation) -> str:
    assert found.began
    began = f"at {when(found.began)}" + (", the first row read, or before" if found.from_first_row else "")
    return f"The change began {began}, and {f'ended by {when(found.ended)}' if found.ended else 'has not ended'}."


def where(at: Position) -> str:
    if at.row is not None:
        return f"row {at.row:,}"
    return f"partition {at.partition}, offset {at.offset}" + (f", row {at.place} of the message" if at.place else "")


def moment(at: Position) -> str:
    return where(at) if at.time is None else utc(at.time)


def when(at: Position) -> str:
    return where(at) if at.time is None else f"{utc(at.time)} ({where(at)})"


def feature_figures(change: FeatureChange) -> Iterator[str]:
    yield f"{f'{change.feature} over all rows, ' * bool(change.histogram)}since {when(change.began)}"
    yield from moments(change)


def describe_difference(found: Difference) -> str:
    before, after = found.before, found.after
    # A ratio of means says little unless the mean is well away from zero.
    if before and after and before.mean > before.sd / 2 and abs(rise := after.mean / before.mean - 1) >= 0.1:
        return f"{found.feature} is {abs(rise):.0%} {'higher' if rise > 0 else 'lower'} on average"
    return f"{found.feature} has another {'distribution' if before else 'mix of values'}"


def moments(change: FeatureChange | Difference) -> Iterator[str]:
    if change.before and change.after:
        means, deviations = ((getattr(change.before, of), getattr(change.after, of)) for of in ("mean", "sd"))
        yield "mean {} → {}; standard deviation {} → {}".format(*(format_number(v, 4) for v in (*means, *deviations)))


def describe_segment(segment: Segment) -> str:
    features = listed(segment.features) or "the reconstruction error"
    return f"{segment.column} = {segment.value} ({segment.rows:,} rows, {percent(segment.share)}): {features}"


def describe_group(group: Group) -> str:
    was = "" if group.share_before is None else f"; it was {percent(group.share_before)}"
    return f"{percent(group.share)} of rows ({group.rows:,}) {_KINDS[group.kind]}{was}"


def shown_fields(example: Example) -> str:
    texts = {n: v if isinstance(v, str) else msgspec.json.encode(v).decode() for n, v in example.fields.items()}
    return "; ".join(
        f"{name}: {text[:_MOST_LETTERS]}{'…' * (len(text) > _MOST_LETTERS)}" for name, text in texts.items()
    )


def _largest_bins(change: FeatureChange | Difference) -> Iterator[str]:
    known = [(each.label, each.before, each.after) for each in change.histogram if each.before is not None]
    for label, before, after in sorted(known, key=lambda each: -abs(each[2] - each[1]))[:_TEXT_BINS]:
        if abs(after - before) >= 0.01:
            yield f"{label}: {percent(before)} → {percent(after)} of rows"
