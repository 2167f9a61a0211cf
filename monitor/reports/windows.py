"""Windows as charts and lists, for the status page and the backtest report alike."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from statistics import median
from typing import NamedTuple

from monitor.detection.signals import TITLES
from monitor.detection.verdict import Reading, State, Verdict
from monitor.reports.charts import Axis, Chart
from monitor.reports.html import Html, card, facts, faint, join, tag, toned

# Windows that end this many times further apart than usual have an outage between them.
GAP_FACTOR = 5
_MOST_POINTS = 600
_MOST_CAUSES = 10


class Plotted(NamedTuple):
    end: float  # on the chart's axis
    state: State
    readings: Mapping[str, Reading]  # empty if no row was scored


def signal_cards(windows: Sequence[Plotted], x: Axis, markers: Sequence[tuple[float, str]]) -> list[Html]:
    """A chart for each signal, against its baseline and limit, shaded by state."""
    signals = dict.fromkeys(signal for window in windows for signal in window.readings)
    return [card(TITLES.get(signal, signal), _signal_chart(signal, windows, x, markers)) for signal in signals]


def _signal_chart(signal: str, windows: Sequence[Plotted], x: Axis, markers: Sequence[tuple[float, str]]) -> Html:
    readings = [window.readings[signal] for window in windows if signal in window.readings]
    unit = signal if readings[0].additive else f"{signal}: z-score of the worst test"
    chart = Chart(x, Axis.covering((level for r in readings for level in _levels(r)), unit))
    usual = median(b.end - a.end for a, b in pairwise(windows)) if len(windows) > 1 else x.high - x.low
    for stretch in _stretches(windows, GAP_FACTOR * usual):
        start = stretch[0].end - usual
        for state, group in groupby(stretch, key=lambda window: window.state):
            *_, last = group
            if state != "healthy":
                chart.band(start, last.end, state, state)
            start = last.end
        for scored, group in groupby(stretch, key=lambda window: signal in window.readings):
            if scored:
                _draw(chart, [(each.end, each.readings[signal]) for each in group], len(windows) // _MOST_POINTS + 1)
    for at, text in markers:
        chart.marker(at, text)
    return chart.render(f"{signal} of each window, against its baseline and limit")


def _levels(reading: Reading) -> tuple[float, ...]:
    """A z-score near zero says nothing, and must not stretch a log axis."""
    return reading.value if reading.additive else max(reading.value, 1), reading.baseline, reading.limit


def _stretches(windows: Sequence[Plotted], gap: float) -> Iterator[Sequence[Plotted]]:
    breaks = [i for i in range(1, len(windows)) if windows[i].end - windows[i - 1].end > gap > 0]
    return (windows[start:stop] for start, stop in pairwise([0, *breaks, len(windows)]))


def _draw(chart: Chart, points: Sequence[tuple[float, Reading]], thinning: int) -> None:
    """A long history is thinned to the highest of each few windows, so that no spike is lost."""
    groups = (points[at : at + thinning] for at in range(0, len(points), thinning))
    xs, readings = zip(*(max(group, key=lambda point: point[1].value) for group in groups), strict=True)
    chart.line(xs, [r.baseline for r in readings], "baseline", "muted", dashed=True)
    chart.line(xs, [r.limit for r in readings], "limit", "drifted", dashed=True)
    chart.line(xs, [r.value for r in readings], "window", "value")


def segments_card(verdict: Verdict) -> Html | None:
    lines = [(f"{each.column} = {each.value}", f"{each.detail} ({each.rows:,} rows)") for each in verdict.segments]
    more = faint(f"And {verdict.segments_left_out:,} more.") if verdict.segments_left_out else None
    return card("Segments over their limit", facts(lines), more) if lines else None


def causes(verdict: Verdict) -> Html:
    """What happened to each feature of an unhealthy window."""
    sentences: dict[str, Html | None] = {fault.detail: toned(f"{fault.kind}: ", "broken") for fault in verdict.faults}
    sentences |= {blame.detail: None for blame in verdict.blame if blame.detail not in sentences}
    lines = [tag("p", kind, sentence) for sentence, kind in list(sentences.items())[:_MOST_CAUSES]]
    return join(*lines) if lines else tag("p", verdict.describe())
