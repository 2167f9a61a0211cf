"""Judged windows as charts and tables, for the status page and the backtest report alike."""

from collections.abc import Mapping, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from monitor.detection.verdict import Reading, State, Verdict
from monitor.reports.charts import Axis, Chart
from monitor.reports.html import Html, card, join, table, tag

_TITLES = {
    "error": "Reconstruction error",
    "t2": "T²: movement inside the model's subspace",
    "residual": "Residual: broken correlations",
    "category": "Category mix",
}
_MOST_POINTS = 600


class Plotted(NamedTuple):
    start: float
    stop: float
    state: State
    readings: Mapping[str, Reading]


def signal_cards(windows: Sequence[Plotted], x: Axis, markers: Sequence[tuple[float, str]]) -> list[Html]:
    """A chart for each signal, against its baseline and limit, shaded by state."""
    signals = dict.fromkeys(signal for window in windows for signal in window.readings)
    return [card(_TITLES.get(signal, signal), _signal_chart(signal, windows, x, markers)) for signal in signals]


def _signal_chart(signal: str, windows: Sequence[Plotted], x: Axis, markers: Sequence[tuple[float, str]]) -> Html:
    points = [((w.start + w.stop) / 2, w.readings[signal]) for w in windows if signal in w.readings]
    # A long history is thinned to the highest window of each stretch, so that no spike is lost.
    edges = [*range(0, len(points), len(points) // _MOST_POINTS + 1), len(points)]
    xs, readings = zip(*(max(points[a:b], key=lambda point: point[1].value) for a, b in pairwise(edges)), strict=True)
    chart = Chart(x, Axis.covering(level for r in readings for level in (r.value, r.baseline, r.limit)))
    for state, group in groupby(windows, key=lambda window: window.state):
        if state != "healthy":
            stretch = list(group)
            chart.band(stretch[0].start, stretch[-1].stop, state, state)
    chart.line(xs, [r.baseline for r in readings], "baseline", "muted", dashed=True)
    chart.line(xs, [r.limit for r in readings], "limit", "drifted", dashed=True)
    chart.line(xs, [r.value for r in readings], "window mean", "value")
    for at, text in markers:
        chart.marker(at, text)
    return chart.render(f"{signal} of each window, against its baseline and limit")


def blame_table(verdict: Verdict) -> Html:
    faults = (
        tag("p", tag("span", f"{fault.kind}: ", class_="toned broken"), fault.detail) for fault in verdict.faults[:10]
    )
    cells = [
        (b.feature, f"{b.contribution:.0%}", f"{b.shift:+z.2f}\u00a0SD", f"{b.spread:.2f}×", f"{b.missing:.0%}")
        for b in verdict.blame[:7]
    ]
    return join(
        *faults, table(("Feature", "Share of the change", "Shift", "Spread", "Missing"), cells) if cells else None
    )
