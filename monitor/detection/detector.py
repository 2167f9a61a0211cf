"""A closed window to its verdict."""

from collections.abc import Sequence
from functools import lru_cache

from msgspec.structs import replace

from monitor.config.detect import DetectConfig
from monitor.detection.baseline import Baseline
from monitor.detection.categories import MISSING, CategoryLimits
from monitor.detection.contributions import MOST_BLAMED, blame
from monitor.detection.data_quality import DataQualityChecks
from monitor.detection.hysteresis import advance
from monitor.detection.levels import window_values
from monitor.detection.limits import at_size
from monitor.detection.quadratic_forms import SIGNALS
from monitor.detection.statistics import RowStatistics
from monitor.detection.verdict import Blame, Reading, State, Streak, Verdict
from monitor.detection.window import Window


def signal_rate(baseline: Baseline, detect: DetectConfig) -> float:
    """The false-alarm rate is for a window as a whole, so the signals share it."""
    return detect.false_alarm_rate / (len(SIGNALS) + bool(baseline.categories))


class Detector:
    def __init__(self, baseline: Baseline, lens: RowStatistics, names: Sequence[str], detect: DetectConfig) -> None:
        self._baseline, self._lens, self._names, self._patience = baseline, lens, names, detect.patience
        rate, levels, categories = signal_rate(baseline, detect), baseline.levels, baseline.categories
        limits = levels.limits(rate, detect.min_rise)
        self._limits = lru_cache(maxsize=256)(lambda size: at_size(levels.ladder.sizes, limits, size).tolist())
        self._mixes = [CategoryLimits(each, rate / len(categories) / 2, detect.min_rise) for each in categories]
        self._inspector = DataQualityChecks(baseline, lens.pca, [*names, *(each.name for each in categories)], rate)

    def verdict(self, window: Window, streak: Streak) -> Verdict:
        readings = self._signals(window) if window.scored else {}
        changed = any(reading.over for reading in readings.values())
        blamed = blame(window, self._lens, self._baseline.columns, self._names, changed) if readings else []
        if readings and self._mixes:
            mixes = [limits.read(counts) for limits, counts in zip(self._mixes, window.categories, strict=True)]
            readings["category"] = max(mixes, key=lambda mix: mix.value / mix.limit)
            blamed = self._with_categories(blamed, mixes, window, changed)
        exceeded = tuple(name for name, reading in readings.items() if reading.over)
        faults = self._inspector.faults(window, changed)
        finding: State = (
            "broken" if faults else "drifted" if "error" in exceeded else "shifted" if exceeded else "healthy"
        )
        streak = advance(streak, finding, exceeded, self._patience)
        return Verdict(
            window.start, window.rows, window.scored, readings, exceeded, faults, tuple(blamed), finding, streak
        )

    def _signals(self, window: Window) -> dict[str, Reading]:
        levels = self._baseline.levels
        means, usual = window_values(window.terms / window.scored, levels.cap).tolist(), levels.mean.tolist()
        # The last digits of a sum depend on how its rows were batched.
        values = [float(f"{mean:.6g}") for mean in means]
        return dict(zip(SIGNALS, map(Reading, values, usual, self._limits(window.scored)), strict=True))

    def _with_categories(
        self, numbers: list[Blame], mixes: list[Reading], window: Window, changed: bool
    ) -> list[Blame]:
        """Each category that is over its limit takes as much of the blame as all the numbers, if those changed."""
        over = sorted((i for i, mix in enumerate(mixes) if mix.over), key=lambda i: -mixes[i].value / mixes[i].limit)
        if not over:
            return numbers
        part = 1 / (len(over) + changed)
        missing = (window.categories[:, MISSING] / window.scored).tolist()
        first = [Blame(self._baseline.categories[i].name, part, mixes[i].value, 1.0, missing[i]) for i in over]
        rest = [replace(each, contribution=each.contribution * part * changed) for each in numbers]
        return (first + rest)[:MOST_BLAMED]
