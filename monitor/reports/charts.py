"""Small SVG charts. A tone is a colour class of the style sheet.

Positions are percentages and nothing but lines is scaled, so text has the same size on a screen of any width.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from monitor.arrays import Array
from monitor.reports.html import Html, join, tag, utc

_MOST_TICKS = 6
_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_CLOCK_STEPS = (1, 5, 15, 30, *(n * _MINUTE for n in (1, 2, 5, 15, 30)), *(n * _HOUR for n in (1, 2, 3, 6, 12)))


def format_number(value: float, digits: int = 3) -> str:
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e7 else f"{value:z.{digits}g}"


def _round_step(least: float) -> float:
    unit = 10.0 ** math.floor(math.log10(least))
    return next(unit * multiple for multiple in (1, 2, 5, 10, 20) if unit * multiple >= least)


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    label: str = ""
    log: bool = False
    text: Callable[[float], str] = lambda value: format_number(value, 4)
    whole: bool = False  # ticks only at whole numbers
    step: float | None = None  # between ticks; by default a round number

    @classmethod
    def covering(cls, values: Iterable[float], label: str = "") -> Self:
        """From zero, or logarithmic where the values span so much that the small ones would vanish."""
        positive = [value for value in values if value > 0] or [1.0]
        low, high = max(min(positive), max(positive) * 1e-12), max(positive)
        return cls(low / 1.5, high * 1.5, label, log=True) if high > 30 * low else cls(0, high * 1.08, label)

    @classmethod
    def of_times(cls, low: float, high: float) -> Self:
        """Epoch seconds, with ticks at round times."""
        least = (high - low) / (_MOST_TICKS - 1)
        step = next((step for step in _CLOCK_STEPS if step >= least), 0) or _DAY * _round_step(max(least / _DAY, 1))
        pattern = "%Y-%m-%d" if step >= _DAY else "%b %d %H:%M" if step >= _MINUTE else "%H:%M:%S"
        return cls(low, high, f"UTC, from {utc(low, '%Y-%m-%d')}", text=lambda time: utc(time, pattern), step=step)

    @property
    def title(self) -> str:
        return ", ".join(filter(None, [self.label, "log scale" * self.log]))

    def share(self, value: float) -> float:
        scale = math.log if self.log else float
        span = scale(self.high) - scale(self.low)
        return (scale(min(max(value, self.low), self.high)) - scale(self.low)) / span if span else 0.5

    def ticks(self) -> list[float]:
        if self.log:
            powers = range(math.ceil(math.log10(self.low)), math.floor(math.log10(self.high)) + 1)
            return [10.0**power for power in powers[:: len(powers) // _MOST_TICKS + 1]]
        step = self.step or _round_step(max((self.high - self.low) / _MOST_TICKS, self.whole) or 1)
        return [i * step for i in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]


class Chart:
    """Marks are drawn in the order of the calls."""

    def __init__(self, x: Axis, y: Axis) -> None:
        self._x, self._y = x, y
        self._marks: list[Html] = []
        self._legend: dict[str, str] = {}
        self._labelled = -math.inf

    def line(self, xs: Sequence[float], ys: Sequence[float], name: str, tone: str, dashed: bool = False) -> None:
        points = [f"{self._across(x)},{self._down(y)}" for x, y in zip(xs, ys, strict=True)]
        # The first point is doubled so that a line of one point still shows.
        line = tag("polyline", points=" ".join(points[:1] + points), class_=f"line {tone}{' dashed' * dashed}")
        self._add(name, tone, tag("svg", line, viewBox="0 0 100 100", preserveAspectRatio="none"))

    def dots(self, xs: Sequence[float], ys: Sequence[float], tone: str, name: str = "") -> None:
        places = zip(map(self._across, xs), map(self._down, ys), strict=True)
        dots = (tag("circle", cx=f"{x}%", cy=f"{y}%", r=2) for x, y in places)
        self._add(name, tone, tag("g", *dots, class_=f"dot {tone}"))

    def bar(self, start: float, stop: float, height: float, name: str, tone: str) -> None:
        self._add(name, tone, self._box(start, stop, height, f"solid {tone}"))

    def band(self, start: float, stop: float, name: str, tone: str) -> None:
        self._add(name, f"{tone} pale", self._box(start, stop, self._y.high, f"band {tone}"))

    def marker(self, x: float, text: str, tone: str = "muted") -> None:
        """From left to right. One that is close to the last keeps its line and loses its text."""
        at = self._across(x)
        self._marks.append(tag("line", x1=f"{at}%", x2=f"{at}%", y1=0, y2="100%", class_=f"line dashed {tone}"))
        if at - self._labelled > 14:
            self._labelled = at
            self._marks.append(tag("text", text, x=f"{at}%", y=-5, text_anchor="end" if at > 88 else "middle"))

    def render(self, description: str) -> Html:
        plot = tag("svg", *self._axes(), *self._marks, role="img", aria_label=description)
        keys = (tag("span", name, class_=tone) for name, tone in self._legend.items())
        titles = tag("div", self._y.title, class_="y"), tag("div", self._x.title, class_="x")
        return join(tag("figure", titles[0], plot, titles[1]), tag("div", *keys, class_="legend"))

    def _axes(self) -> Iterable[Html]:
        for tick in self._y.ticks():
            y = f"{self._down(tick)}%"
            yield tag("line", x1=0, x2="100%", y1=y, y2=y, class_="grid")
            yield tag("text", self._y.text(tick), x=-6, y=y, dy=4, text_anchor="end")
        texts = {self._across(tick): self._x.text(tick) for tick in self._x.ticks()}
        # A narrow chart has room for about 36 letters, and hides the `minor` ticks.
        every = math.ceil(len(texts) * (max(map(len, texts.values()), default=0) + 2) / 36)
        for i, (x, text) in enumerate(texts.items()):
            if x < 95 or len(text) < 7:  # or it would run off the right edge
                rank = "minor" if i % every else "major"
                yield tag("text", text, x=f"{x}%", y="100%", dy=16, text_anchor="middle", class_=rank)

    def _box(self, start: float, stop: float, height: float, style: str) -> Html:
        left, top = self._across(start), self._down(height)
        width = max(self._across(stop) - left, 0.15)
        return tag("rect", x=f"{left}%", y=f"{top}%", width=f"{width:.2f}%", height=f"{100 - top:.2f}%", class_=style)

    def _add(self, name: str, tone: str, mark: Html) -> None:
        self._marks.append(mark)
        if name:
            self._legend[name] = tone

    def _across(self, x: float) -> float:
        return round(100 * self._x.share(x), 2)

    def _down(self, y: float) -> float:
        return round(100 - 100 * self._y.share(y), 2)


def score_map(layers: Sequence[tuple[str, str, Array]], description: str) -> Html:
    """Rows on the two leading components. A layer is a name, a tone, and (n, at least 1) scores."""
    flat = layers[0][2].shape[1] == 1
    points = [np.column_stack([s[:, 0], np.linspace(0, 1, len(s))]) if flat else s[:, :2] for _, _, s in layers]
    # A few outliers would squeeze the rest into a corner, so they are drawn at the edge.
    edges = np.concatenate(
        [np.quantile(each, [0.005, 0.995], axis=0, method="nearest") for each in points if len(each)]
    )
    ends = zip(edges.min(axis=0).tolist(), edges.max(axis=0).tolist(), ("PC1", "order" if flat else "PC2"), strict=True)
    chart = Chart(*(Axis(low - (high - low) / 20, high + (high - low) / 20, label) for low, high, label in ends))
    for (name, tone, _), each in zip(layers, points, strict=True):
        chart.dots(each[:, 0].tolist(), each[:, 1].tolist(), tone, name)
    return chart.render(description)
