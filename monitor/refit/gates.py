"""The gates but `recall`. Each says what it found, with its figures; the caller decides whether that stops a job."""

import numpy as np

from monitor.arrays import sample
from monitor.config.detect import DetectConfig
from monitor.detection.verdict import Verdict
from monitor.model.detector import WindowedDetector, judge
from monitor.model.model import Model
from monitor.model.refit import relative_error
from monitor.model.sensitivity import looseness
from monitor.refit.settings import LoopSettings
from monitor.schema.batch import Batch
from monitor.schema.rows import Rows
from monitor.store.records import Gate, Trigger

MAX_RATIO = 0.9
# An honest refit on unordered rows gives about 1. At 2, a doubling that the anchor would just see goes unseen.
MAX_LOOSENESS = 2.0
_HUGE = 1e9
_MOST_VALUES = 1 << 21


def windows(model: Model, rows: Rows, settings: LoopSettings) -> list[Verdict]:
    """What a watcher would say of these rows, in windows that go by count."""
    return WindowedDetector(model, settings.window, settings.detect).feed(Batch.of(rows)).verdicts


def _figures(verdict: Verdict, signal: str) -> dict[str, float]:
    reading = verdict.readings.get(signal)
    found = {signal: reading.value, "baseline": reading.baseline, "limit": reading.limit} if reading else {}
    return {"rows": verdict.rows, **found}


def _against_limit(verdict: Verdict, signal: str) -> str:
    if reading := verdict.readings.get(signal):
        return f"{signal} is {reading.value:.4g} against a limit of {reading.limit:.4g}"
    return "no row can be scored"


def _signal(verdict: Verdict, trigger: Trigger) -> str:
    """The signal that speaks for this kind of request."""
    return verdict.exceeded[0] if trigger == "shifted" and verdict.exceeded else "error"


def persistent(parent: Model, newest: Rows, verdict: Verdict, trigger: Trigger, settings: LoopSettings) -> Gate:
    """The newest rows of all partitions, which `verdict` judged, are still over the limit."""
    signal = _signal(verdict, trigger)
    if signal in verdict.exceeded and len(newest) > settings.window.rows:
        # A spike that has just ended still lifts the mean of a long stretch, but not of its last window.
        last = judge(parent, newest[-settings.window.rows :], settings.detect)
        whole, end = verdict.readings[signal], last.readings.get(signal)
        if end and signal not in last.exceeded and end.value - end.baseline < (whole.value - whole.baseline) / 4:
            verdict = last
    found = f"on the newest {verdict.rows:,} rows, {_against_limit(verdict, signal)}"
    if signal in verdict.exceeded:
        return Gate("persistent", "passed", found, _figures(verdict, signal))
    return Gate("persistent", "failed", f"there is no lasting drift: {found}", _figures(verdict, signal))


def quality(parent: Model, rows: Rows, newest: Verdict, settings: LoopSettings) -> Gate:
    """Neither the newest rows nor any stretch of the rest is what the watcher would call broken."""
    verdicts = windows(parent, rows, settings)
    broken = [verdict for verdict in verdicts if verdict.finding == "broken"]
    figures: dict[str, float] = {"rows": len(rows), "invalid": len(rows.problems), "broken_windows": len(broken)}
    # A lone window, or a few among hundreds, would not have alerted either.
    lasting = len(broken) >= min(settings.detect.patience, len(verdicts)) and len(broken) > len(verdicts) / 100
    if newest.finding != "broken" and not lasting:
        if wild := _wild_features(parent, rows):
            found = ", ".join(f"{name} in {share:.1%} of rows" for name, share in wild[:3])
            return Gate(
                "quality", "failed", f"the rows are broken: values are far outside their range: {found}", figures
            )
        return Gate("quality", "passed", f"the {len(rows):,} rows are not broken", figures)
    faults = (newest if newest.finding == "broken" else broken[-1]).faults
    return Gate("quality", "failed", f"the rows are broken: {'; '.join(f.detail for f in faults[:3])}", figures)


def _wild_features(parent: Model, rows: Rows) -> list[tuple[str, float]]:
    """Those with too few wild values for a window's sample to show, yet more than a fit would leave out."""
    values = sample(rows.valid().values, _MOST_VALUES // parent.features.width)
    shares = parent.baseline.profile.wild(parent.pca.scaled(values), slice(None)).sum(axis=0) / max(len(values), 1)
    found = [(parent.features.names[i], float(shares[i])) for i in np.flatnonzero((shares > 0.008) & (shares < 0.1))]
    return found if len(found) <= max(parent.features.width // 2, 1) else []


def better(candidate: Model, parent: Model, held_out: Rows, trigger: Trigger, detect: DetectConfig) -> Gate:
    """On rows that it has not seen, the candidate is inside its limit and leaves clearly less error than its parent."""
    verdict = judge(candidate, held_out, detect)
    if not verdict.scored:
        return Gate("better", "failed", "none of the newest rows can be scored", _figures(verdict, "error"))
    signal, ratio = _signal(verdict, trigger), relative_error(candidate, parent, held_out)
    ratio = ratio if ratio < _HUGE else _HUGE  # where the parent leaves no error at all; the ledger holds no infinity
    # A shift leaves the error as it was, so its cure must only not make the error worse.
    most = 1 + detect.min_rise if trigger == "shifted" else MAX_RATIO
    figures = {**_figures(verdict, signal), "ratio": ratio, "max_ratio": most}
    found = f"on {len(held_out):,} held-out rows the candidate leaves {ratio:.2f} of {parent.version}'s error"
    if ratio > most:
        return Gate("better", "failed", f"no better axes exist: {found}, above {most:.2g}", figures)
    if signal in verdict.exceeded:
        why = f"the data is still changing: under the candidate, the newest rows' {_against_limit(verdict, signal)}"
        return Gate("better", "failed", why, figures)
    return Gate("better", "passed", f"{found}, and its {_against_limit(verdict, signal)}", figures)


def sensitive_enough(candidate: Model, anchor: Model, settings: LoopSettings) -> Gate:
    """Each for its own baseline, the candidate's limits are not much looser than the anchor's."""
    factor = min(looseness(candidate, anchor, settings.window, settings.detect), _HUGE)
    figures = {"looseness": factor, "max_looseness": MAX_LOOSENESS}
    found = f"its limits, for their baselines, are up to {factor:.2f} times as loose as {anchor.version}'s"
    if factor > MAX_LOOSENESS:
        return Gate("sensitivity", "failed", f"{found}, above {MAX_LOOSENESS:.2g}", figures)
    return Gate("sensitivity", "passed", found, figures)
