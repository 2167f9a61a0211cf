"""Categories as models of artefact format 1 watch them: by the total variation distance from the training mix."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from msgspec import field
from msgspec.structs import replace

from monitor.arrays import Array
from monitor.detection.limits import ControlChart, at_size, normal_quantile
from monitor.detection.shares import few_rows
from monitor.detection.signals.base import Normal, Signal, Statistic, Suspect, Tolerance
from monitor.detection.signals.category import MISSING, UNSEEN, Buckets, Category, buckets, encode_texts
from monitor.detection.stored import Stored
from monitor.detection.verdict import Reading
from monitor.detection.window import Window
from monitor.schema.rows import Rows
from monitor.wording import percent


class Mix(Stored, frozen=True):
    """One column. The chart's two series are the distance from the training mix, and the share of unseen values."""

    column: str = field(name="name")
    known: tuple[str, ...] = field(name="known")  # the commonest first
    shares: Array = field(name="mix")
    chart: ControlChart = field(name="ladder")

    @cached_property
    def lookup(self) -> Buckets:
        return buckets(self.known)

    def read(self, counts: Array, tolerance: Tolerance) -> Reading:
        """The distance of the mix or the share of unseen values, whichever is higher beside its limit."""
        size, sizes = max(int(counts[:MISSING].sum()), 1), self.chart.sizes
        mix = counts[:MISSING] / size
        values = np.array([np.maximum(mix - self.shares, 0).sum(), mix[UNSEEN]])
        usual = at_size(sizes, self.chart.centre, size) ** 2
        # However regular the training rows were, rows drawn at random stray this far, over the root of their number.
        chance = 0.4 * np.sqrt(self.shares * (1 - self.shares)).sum() + 0.45 * normal_quantile(tolerance.rate)
        least = np.maximum(usual + tolerance.min_rise * np.array([0.5, 0.1]), [chance / size**0.5, few_rows(size)])
        limits = np.maximum(at_size(sizes, self.chart.upper(tolerance.rate) ** 2, size).clip(max=0.99), least)
        worst = int(np.argmax(values / limits))
        return Reading(float(values[worst]), float(usual[worst]), float(limits[worst]))


@dataclass(frozen=True, kw_only=True)
class _Mixes(Statistic):
    readings: list[Reading]


class CategoryMix(Signal, frozen=True, tag="category_mix"):
    name, title = "category", "Each category's values"

    mixes: tuple[Mix, ...] = field(name="mixes")

    @classmethod
    def calibrate(cls, normal: Normal, anchor: Self | None) -> None:
        """No new model has it."""

    def accept(self, normal: Normal) -> Signal:
        """As a `Category` of these rows, whose limits reach to the old mix."""
        new = Category.calibrate(normal, None)
        assert new
        known = tuple(tuple(dict.fromkeys([*own, *mix.known])) for own, mix in zip(new.known, self.mixes, strict=True))
        old = np.zeros_like(new.limits.centre[0])
        for row, values, mix in zip(old, known, self.mixes, strict=True):
            places = buckets(values)
            np.add.at(row, [places[value] for value in mix.known[:UNSEEN]], mix.shares[: min(len(mix.known), UNSEEN)])
        limits = replace(new.limits, low=np.minimum(new.limits.low, old), high=np.maximum(new.limits.high, old))
        return replace(new, known=known, limits=limits)

    def keep(self, window: Window, rows: Rows, statistics: Array) -> None:
        codes = (encode_texts(mix.lookup, rows.categories[mix.column]) for mix in self.mixes)
        window.keep(self.name, np.array([np.bincount(each, minlength=MISSING + 1) for each in codes], dtype=float))

    def read(self, window: Window, tolerance: Tolerance) -> Statistic:
        return self._read(window.kept[self.name], tolerance)

    def expected(self, size: int, tolerance: Tolerance) -> Reading:
        return self._read(np.array([np.append(size * mix.shares, 0) for mix in self.mixes]), tolerance).reading

    def suspects(self, window: Window, statistic: Statistic, named: Collection[str]) -> Iterator[Suspect]:
        assert isinstance(statistic, _Mixes)
        for mix, reading in zip(self.mixes, statistic.readings, strict=True):
            if reading.over:
                detail = f"{mix.column} has another value than in training's mix in {percent(reading.value)} of rows"
                yield Suspect(mix.column, 4 * reading.value**2, detail, reading.value)

    def _read(self, counts: Array, tolerance: Tolerance) -> Statistic:
        each = tolerance._replace(rate=tolerance.rate / len(self.mixes) / 2)
        readings = [mix.read(row, each) for mix, row in zip(self.mixes, counts, strict=True)]
        return _Mixes(max(readings, key=lambda reading: reading.value / reading.limit), readings=readings)
