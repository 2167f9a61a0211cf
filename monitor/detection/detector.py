"""A closed window to its verdict."""

from itertools import chain, islice

import numpy as np

from monitor.config.detect import DetectConfig
from monitor.detection.baseline import Baseline
from monitor.detection.data_quality import DataQualityChecks
from monitor.detection.explanation import explain
from monitor.detection.hysteresis import advance
from monitor.detection.signals.base import Tolerance
from monitor.detection.signals.share_signal import MOST_TESTS
from monitor.detection.verdict import FeatureSummary, ShareTest, State, Streak, Verdict
from monitor.detection.window import SAMPLE_ROWS, Window
from monitor.schema.features import Features

MOST_SUMMARIES = 256
# What a narrow population can look like.
_OF_A_MIX = ("stuck", "spike", "rescaled", "swapped")


def signal_tolerance(baseline: Baseline, detect: DetectConfig) -> Tolerance:
    """The false-alarm rate is for a window as a whole, so the signals share it."""
    return Tolerance(detect.false_alarm_rate / len(baseline.signals), detect.min_rise)


class Detector:
    def __init__(self, baseline: Baseline, features: Features, detect: DetectConfig) -> None:
        self._signals, self._patience = baseline.signals, detect.patience
        self._tolerance = signal_tolerance(baseline, detect)
        self._checks = DataQualityChecks(baseline, features, self._tolerance.rate)

    def verdict(self, window: Window, streak: Streak, partial: bool = False) -> Verdict:
        """A `partial` window is of some partitions. If those hold only some segments, its mix is no change."""
        with np.errstate():  # which restores the buffer size
            # With room for several columns of the sample, numpy copies them into its buffer and takes twice as long.
            np.setbufsize(SAMPLE_ROWS)
            found = [(signal, signal.read(window, self._tolerance)) for signal in self._signals if window.scored]
        over = [(signal, statistic) for signal, statistic in found if statistic.reading.over]
        exceeded = tuple(signal.name for signal, _ in over)
        faults, blame = explain(window, over, self._checks.faults(window, changed=bool(over)))
        if partial and any(statistic.explained_by_mix for _, statistic in found):
            exceeded, blame, faults = (), (), tuple(fault for fault in faults if fault.kind not in _OF_A_MIX)
        finding: State = (
            "broken" if faults else "drifted" if "error" in exceeded else "shifted" if exceeded else "healthy"
        )
        summaries = chain(*(statistic.features for _, statistic in found), _summaries(window))
        return Verdict(
            start=window.start,
            rows=window.rows,
            scored=window.scored,
            readings={signal.name: statistic.reading for signal, statistic in found},
            exceeded=exceeded,
            faults=faults,
            blame=blame,
            finding=finding,
            streak=advance(streak, finding, exceeded, self._patience),
            tests=_poolable([test for _, statistic in over for test in statistic.tests]),
            features=tuple(islice(summaries, MOST_SUMMARIES)),
            categories=tuple(chain(*(statistic.categories for _, statistic in found))),
            segments=tuple(chain(*(statistic.segments for _, statistic in found))),
            segments_left_out=sum(statistic.segments_left_out for _, statistic in found),
            untracked_rows=sum(statistic.untracked_rows for _, statistic in found),
        )


def _poolable(tests: list[ShareTest]) -> tuple[ShareTest, ...]:
    """Replicas of a keyed topic each see a narrow population. Their linear tests cancel, and the others would not."""
    tests = [test for test in tests if test.linear] or tests
    tests.sort(key=lambda test: -abs(test.share - test.baseline) / max(abs(test.limit - test.baseline), 1e-4))
    return tuple(tests[:MOST_TESTS])


def _summaries(window: Window) -> list[FeatureSummary]:
    names = window.features.numbers[:MOST_SUMMARIES] if window.scored else ()
    return list(map(FeatureSummary, names, *window.movement[:, : len(names)].round(4).tolist())) if names else []
