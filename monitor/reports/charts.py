"""Small SVG charts. A tone is a colour class of the style sheet."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from monitor.reports.html import Html, join, tag

_WIDTH, _HEIGHT = 560, 230
_LEFT, _RIGHT, _TOP, _BOTTOM = 58, 14, 16, 38


def format_number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e7 else f"{value:.3g}"


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    label: str = ""
    log: bool = False
    text: Callable[[float], str] = format_number
    whole: bool = False  # ticks only at whole numbers

    @classmethod
    def covering(cls, values: Iterable[float], label: str = "") -> Self:
        """From zero, or logarithmic where the values span so much that the small ones would vanish."""
        positive = [value for value in values if value > 0] or [1.0]
        low, high = max(min(positive), max(positive) * 1e-12), max(positive)
        return cls(low / 1.5, high * 1.5, label, log=True) if high > 30 * low else cls(0, high * 1.08, label)

    def share(self, value: float) -> float:
        scale = math.log if self.log else float
        span = scale(self.high) - scale(self.low)
        return (scale(min(max(value, self.low), self.high)) - scale(self.low)) / span if span else 0.5

    def ticks(self) -> list[float]:
        if self.log:
            powers = range(math.ceil(math.log10(self.low)), math.floor(math.log10(self.high)) + 1)
            return [10.0**power for power in powers[:: len(powers) // 6 + 1]]
        rough = max((self.high - self.low) / 6, 1 if self.whole else 0) or 1
        unit = 10 ** math.floor(math.log10(rough))
        step = next(unit * multiple for multiple in (1, 2, 5, 10, 20) if unit * multiple >= rough)
        return [i * step for i in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]


class Chart:
    """Marks are drawn in the order of the calls."""

    def __init__(self, x: Axis, y: Axis) -> None:
        self._x, self._y = x, y
        self._marks: list[Html] = []
        self._legend: dict[str, str] = {}

    def line(self, xs: Sequence[float], ys: Sequence[float], name: str, tone: str, dashed: bool = False) -> None:
        points = [f"{self._across(x)},{self._up(y)}" for x, y in zip(xs, ys, strict=True)]
        # The first point is doubled so that a line of one point still shows.
        style = f"line {tone}{' dashed' * dashed}"
        self._add(name, tone, tag("polyline", points=" ".join(points[:1] + points), class_=style))

    def dots(self, xs: Sequence[float], ys: Sequence[float], tone: str) -> None:
        for x, y in zip(xs, ys, strict=True):
            self._marks.append(tag("circle", cx=self._across(x), cy=self._up(y), r=2, class_=f"dot {tone}"))

    def bar(self, start: float, stop: float, height: float, name: str, tone: str) -> None:
        self._add(name, tone, self._box(start, stop, height, f"solid {tone}"))

    def band(self, start: float, stop: float, name: str, tone: str) -> None:
        self._add(name, f"{tone} pale", self._box(start, stop, self._y.high, f"band {tone}"))

    def marker(self, x: float, text: str, tone: str = "muted") -> None:
        at = self._across(x)
        self._marks.append(tag("line", x1=at, x2=at, y1=_TOP, y2=_HEIGHT - _BOTTOM, class_=f"line dashed {tone}"))
        self._marks.append(tag("text", text, x=at, y=_TOP - 4, text_anchor="end" if at > _WIDTH - 80 else "middle"))

    def render(self, description: str) -> Html:
        attributes = {"viewBox": f"0 0 {_WIDTH} {_HEIGHT}", "role": "img", "aria_label": description}
        keys = (tag("span", name, class_=tone) for name, tone in self._legend.items())
        return join(tag("svg", *self._axes(), *self._marks, **attributes), tag("div", *keys, class_="legend"))

    def _axes(self) -> Iterable[Html]:
        for tick in self._y.ticks():
            y = self._up(tick)
            yield tag("line", x1=_LEFT, x2=_WIDTH - _RIGHT, y1=y, y2=y, class_="grid")
            yield tag("text", self._y.text(tick), x=_LEFT - 6, y=y + 4, text_anchor="end")
        for tick in self._x.ticks():
            x = min(self._across(tick), _WIDTH - 26)
            yield tag("text", self._x.text(tick), x=x, y=_HEIGHT - _BOTTOM + 16, text_anchor="middle")
        yield tag("text", self._x.label, x=(_LEFT + _WIDTH) // 2, y=_HEIGHT - 4, text_anchor="middle")
        middle = (_TOP + _HEIGHT - _BOTTOM) // 2
        yield tag("text", self._y.label, transform=f"translate(10 {middle}) rotate(-90)", text_anchor="middle")

    def _box(self, start: float, stop: float, height: float, style: str) -> Html:
        left, top = self._across(start), self._up(height)
        width = round(max(self._across(stop) - left, 0.5), 1)
        return tag("rect", x=left, y=top, width=width, height=round(_HEIGHT - _BOTTOM - top, 1), class_=style)

    def _add(self, name: str, tone: str, mark: Html) -> None:
        self._marks.append(mark)
        if name:
            self._legend[name] = tone

    def _across(self, x: float) -> float:
        return round(_LEFT + self._x.share(x) * (_WIDTH - _LEFT - _RIGHT), 1)

    def _up(self, y: float) -> float:
        return round(_HEIGHT - _BOTTOM - self._y.share(y) * (_HEIGHT - _TOP - _BOTTOM), 1)
