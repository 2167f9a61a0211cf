"""The four gates. Each says what it found, with its figures; whether that stops a job is decided by the caller."""

from collections.abc import Mapping

import numpy as np

from monitor.arrays import sample
from monitor.config.root import Config
from monitor.detection.verdict import Verdict
from monitor.model.detector import WindowedDetector, judge
from monitor.model.model import Model
from monitor.model.refit import relative_error
from monitor.pca.recall import NEIGHBOURS, nearest, recall_at_10
from monitor.schema.batch import Batch
from monitor.schema.features import Matrix
from monitor.schema.rows import Rows
from monitor.store.records import Gate, Trigger

MAX_RATIO = 0.9
RECALL_CORPUS, RECALL_QUERIES = 5000, 400
_HUGE = 1e9
_MOST_VALUES = 1 << 21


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


def persistent(parent: Model, newest: Rows, verdict: Verdict, trigger: Trigger, config: Config) -> Gate:
    """The newest rows of all partitions, which `verdict` judged, are still over the limit."""
    signal = _signal(verdict, trigger)
    if signal in verdict.exceeded and len(newest) > config.window.rows:
        # A spike that has just ended still lifts the mean of a long stretch, but not of its last window.
        last = judge(parent, newest[-config.window.rows :], config.detect)
        whole, end = verdict.readings[signal], last.readings.get(signal)
        if end and signal not in last.exceeded and end.value - end.baseline < (whole.value - whole.baseline) / 4:
            verdict = last
    found = f"on the newest {verdict.rows:,} rows, {_against_limit(verdict, signal)}"
    if signal in verdict.exceeded:
        return Gate("persistent", "passed", found, _figures(verdict, signal))
    return Gate("persistent", "failed", f"there is no lasting drift: {found}", _figures(verdict, signal))


def quality(parent: Model, rows: Rows, newest: Verdict, config: Config) -> Gate:
    """Neither the newest rows nor any stretch of the rest is what the watcher would call broken."""
    windows = WindowedDetector(parent, config.window, config.detect).feed(Batch.of(rows)).verdicts
    broken = [verdict for verdict in windows if verdict.finding == "broken"]
    figures: dict[str, float] = {"rows": len(rows), "invalid": len(rows.problems), "broken_windows": len(broken)}
    # A lone window, or a few among hundreds, would not have alerted either.
    lasting = len(broken) >= min(config.detect.patience, len(windows)) and len(broken) > len(windows) / 100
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
    shares = parent.baseline.columns.wild(parent.pca.scaled(values), slice(None)).sum(axis=0) / max(len(values), 1)
    found = [(parent.features.names[i], float(shares[i])) for i in np.flatnonzero((shares > 0.008) & (shares < 0.1))]
    return found if len(found) <= max(parent.features.width // 2, 1) else []


def better(candidate: Model, parent: Model, held_out: Rows, trigger: Trigger, config: Config) -> Gate:
    """On rows that it has not seen, the candidate is inside its limit and leaves clearly less error than its parent."""
    verdict = judge(candidate, held_out, config.detect)
    if not verdict.scored:
        return Gate("better", "failed", "none of the newest rows can be scored", _figures(verdict, "error"))
    signal, ratio = _signal(verdict, trigger), relative_error(candidate, parent, held_out)
    ratio = ratio if ratio < _HUGE else _HUGE  # where the parent leaves no error at all; the ledger holds no infinity
    # A shift leaves the error as it was, so its cure must only not make the error worse.
    most = 1 + config.detect.min_rise if trigger == "shifted" else MAX_RATIO
    figures = {**_figures(verdict, signal), "ratio": ratio, "max_ratio": most}
    found = f"on {len(held_out):,} held-out rows the candidate leaves {ratio:.2f} of {parent.version}'s error"
    if ratio > most:
        return Gate("better", "failed", f"no better axes exist: {found}, above {most:.2g}", figures)
    if signal in verdict.exceeded:
        why = f"the data is still changing: under the candidate, the newest rows' {_against_limit(verdict, signal)}"
        return Gate("better", "failed", why, figures)
    return Gate("better", "passed", f"{found}, and its {_against_limit(verdict, signal)}", figures)


def recall(candidate: Model, parent: Model, stored: Mapping[str, Matrix], live: Rows, config: Config) -> Gate:
    """In each target's sample, the candidate finds the true ten nearest neighbours as often as its parent does."""
    figures: dict[str, float] = {}
    found, passed = [], True
    for name, vectors in stored.items():
        if len(vectors) < 4 * NEIGHBOURS:
            continue
        shuffled = vectors[np.random.default_rng(0).permutation(len(vectors))[: RECALL_CORPUS + RECALL_QUERIES]]
        count = min(RECALL_QUERIES, len(shuffled) // 4)
        corpus, queries = shuffled[count:], {"stored": shuffled[:count], "live": sample(live.valid().values, count)}
        means = []
        for role, model in ("parent", parent), ("candidate", candidate):
            each = {kind: _recall(model, rows, corpus) for kind, rows in queries.items() if len(rows)}
            figures |= {f"{name}.{role}.{kind}": value for kind, value in each.items()}
            means.append(sum(each.values()) / len(each))
        passed &= means[1] >= means[0] - config.refit.recall_tolerance
        found.append(f"{means[0]:.3f} to {means[1]:.3f} in {name}")
    if not found:
        return Gate("recall", "skipped", "no target has vectors to sample")
    detail = f"recall@10 goes from {', '.join(found)}"
    if passed:
        return Gate("recall", "passed", detail, figures)
    why = f"{parent.k} components may be too few for both the old rows and the new"
    return Gate("recall", "failed", f"{detail}, a fall beyond refit.recall_tolerance: {why}", figures)


def _recall(model: Model, queries: Matrix, corpus: Matrix) -> float:
    truth = nearest(model.pca.scaled(queries), model.pca.scaled(corpus))
    return recall_at_10(truth, model.transform(queries), model.transform(corpus))
