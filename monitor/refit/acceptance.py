"""`driftmon accept` up to its verdict: read the rows, check them, and widen the pin's limits to take them in."""

from msgspec.structs import replace

from monitor.detection.verdict import Verdict
from monitor.model.accept import accept
from monitor.model.detector import judge
from monitor.model.model import Model
from monitor.refit import gates
from monitor.refit.changepoint import last_change_point
from monitor.refit.pipeline import Declined, Observer, Passed
from monitor.refit.readback import Readback
from monitor.refit.sampling import only_found, read_eligible
from monitor.refit.settings import LoopSettings
from monitor.schema.rows import Rows
from monitor.store.records import JobSpec, LedgerState


def try_accept(
    settings: LoopSettings, pin: Model, state: LedgerState, spec: JobSpec, readback: Readback, observer: Observer
) -> Passed | Declined:
    """The candidate is the pin itself if that finds the rows normal already."""
    observer.step("reading rows back")
    rows, _, _ = read_eligible(readback, settings, pin, spec, state, observer.progress)
    if spec.since is None:
        rows = rows[max(last_change_point(pin, pin, rows, settings, chosen=False), _onset(pin, rows, settings)) :]
    newest = judge(pin, rows[-settings.window.rows :], settings.detect)
    quality = gates.quality(pin, rows, newest, settings)
    if "quality" in spec.overrides:
        quality = replace(quality, result="overridden") if quality.result == "failed" else quality
    elif quality.result == "failed":
        advice = "`driftmon accept --override quality` accepts them all the same"
        return Declined((quality,), "rejected", f"the quality gate failed: {quality.detail}; {advice}")
    else:
        rows = only_found(pin, rows, settings, ("healthy", "shifted", "drifted"))
    if not _objection(pin, rows, settings):
        return Passed((quality,), pin)
    observer.step(f"setting limits for {len(rows):,} rows")
    candidate = accept(pin, rows)
    if objection := _objection(candidate, rows, settings):
        detail = f"no limits on these axes take those rows in: {objection.describe()}; `driftmon refit` fits new axes"
        return Declined((quality,), "rejected", detail)
    return Passed((quality, replace(gates.sensitive_enough(candidate, pin, settings), result="skipped")), candidate)


def _onset(pin: Model, rows: Rows, settings: LoopSettings) -> int:
    """The row at which the alert that stands at the end began, or 0 if none does."""
    verdicts = gates.windows(pin, rows, settings)
    if not verdicts or verdicts[-1].state == "healthy":
        return 0
    return max((each.start + each.rows for each in verdicts if each.state == each.finding == "healthy"), default=0)


def _objection(model: Model, rows: Rows, settings: LoopSettings) -> Verdict | None:
    """A window that would alert. With too few windows for that, one that is not healthy, if most are not."""
    verdicts = gates.windows(model, rows, settings) or [judge(model, rows, settings.detect)]
    unhealthy = [each for each in verdicts if each.finding != "healthy"]
    alerting = [each for each in unhealthy if each.state != "healthy"]
    return next(iter(alerting or (unhealthy if len(unhealthy) > len(verdicts) / 2 else ())), None)
