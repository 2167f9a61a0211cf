"""The page at `/`, for someone with only a port-forward: what changed, is it an incident, and what to type."""

from collections.abc import Iterator
from itertools import pairwise
from statistics import median

from monitor.config.values import ago
from monitor.daemon.status import WatcherStatus
from monitor.detection.verdict import Verdict
from monitor.reports.charts import Axis, format_number
from monitor.reports.decision import EXPLAIN, PAUSE, Decision, Step, decision_card, decisions, origin_card, step_list
from monitor.reports.html import Html, answer, card, facts, page, row, tag, toned, utc
from monitor.reports.runbook import runbook_link
from monitor.reports.windows import GAP_FACTOR, Plotted, causes, segments_card, signal_cards
from monitor.store.status import StoreStatus
from monitor.wording import listed, with_options

_MEANING = {
    "warming": "No window is complete yet.",
    "healthy": "Traffic matches the model's baseline.",
    "shifted": "Traffic has moved, but the model still reconstructs it.",
    "drifted": "The model no longer reconstructs the traffic.",
    "broken": "The input looks broken. Mend it at its producer: no refit will learn it.",
    "stale": "Rows are not being read, so nothing is known about drift.",
}
_ACCEPT = Step("If the change will last, count it as normal:", 'driftmon accept --reason "a lasting change" --wait')
_REFIT = Step("If the change will last, refit now:", 'driftmon refit --reason "a lasting change" --wait')
_CHECK = Step("Try the source and the store:", "driftmon check")
# For each state, the section of the runbook and what to type.
_ADVICE = {
    "shifted": ("DriftmonShifted", (EXPLAIN, _ACCEPT)),
    "drifted": ("DriftmonDrifted", (EXPLAIN, PAUSE, _REFIT)),
    "broken": ("DriftmonBrokenInput", (Step("See which rows, and since when:", EXPLAIN.command),)),
    "stale": ("DriftmonStale", (_CHECK,)),
}
_ALERTING = ("shifted", "drifted", "broken")
_SHORTEST_GAP = 30  # seconds


def status_page(status: WatcherStatus, now: float, name: str = "") -> str:
    model = f"Model {status.version}, k = {status.k}" if status.version else "No model yet"
    waiting = decisions(status.store, now) if status.store else []
    verdict = _evidence(status)
    return page(
        f"driftmon: {name}" if name else "driftmon",
        f"{model}. This replica's partitions only, at {utc(now)}.",
        _troubles(status),
        row(
            _state(status),
            answer("Since when?", ago(status.since, now), utc(status.since)),
            _features(status, verdict),
            _action(status, waiting, now),
            least=220,
        ),
        *(_decision(status, decision) for decision in waiting),
        row(card("What changed", causes(verdict)) if verdict else None, _next_step(status, waiting)),
        row(segments_card(verdict)) if verdict else None,
        row(*_charts(status)),
        row(card("Stream and store", facts([*_stream_facts(status, now), *_store_facts(status.store, now)]))),
        refresh=True,
    )


def _troubles(status: WatcherStatus) -> Html | None:
    offline = status.source.offline
    errors = {
        "Source": status.source.error,
        "Partitions": offline and f"{listed(list(map(str, offline)))} cannot be read",
        "Store": status.store_error,
        "Model": status.model_error,
        "Config": status.config_error,
    }
    lines = [tag("p", toned(f"{part}:", "drifted"), " ", text) for part, text in errors.items() if text]
    return row(card("Needs attention", *lines)) if lines else None


def _evidence(status: WatcherStatus) -> Verdict | None:
    """The window that explains the state, or the change of state that is under way."""
    if status.state == "stale" or status.window is None:
        return None
    if status.window.finding != "healthy":
        return status.window
    return status.last_unhealthy if status.state in _ALERTING else None


def _state(status: WatcherStatus) -> Html:
    question, state, window = "Is it drifting?", status.state, status.window
    if state != "stale" and window and window.finding != state:
        count = window.streak.easing or window.streak.runs.get(window.finding, 1)
        pending = f"The last window was {window.finding}: {count} of {status.patience} windows to change the state."
        return answer(question, state, pending, tone="muted" if state == "healthy" else state)
    if state == "healthy" and status.store and status.store.unaccepted:
        meaning = f"Traffic matches {status.version}, which learnt a change that nobody has accepted."
        return answer(question, "healthy, after a refit", meaning, tone="shifted")
    return answer(question, state, _MEANING[state], tone=state)


def _features(status: WatcherStatus, verdict: Verdict | None) -> Html:
    question = "Which features?"
    if verdict:
        when = "In the last window." if verdict is status.window else f"In the last {verdict.finding} window."
        more = f"And {len(verdict.top_features) - 3} more." if len(verdict.top_features) > 3 else None
        return answer(question, ", ".join(verdict.top_features[:3]) or "no single one", more, when)
    if status.state != "healthy":
        return answer(question, "unknown")
    if status.store and status.store.unaccepted:
        return answer(question, f"none since {status.version}", f"What moved since {status.store.anchor} is below.")
    return answer(question, "none")


def _action(status: WatcherStatus, waiting: list[Decision], now: float) -> Html:
    question, store = "What is being done?", status.store
    if store is None:
        return answer(question, "unknown", "The store has not been read.")
    if (job := store.job) and job.phase != "holding":
        if job.phase == "waiting":
            return answer(question, "collecting rows", "A refit starts once refit.min_rows have come since the change.")
        progress = f", {job.progress:.0%}" if job.progress is not None else ""
        step = job.step and f"{job.step}{progress}"
        return answer(question, f"{job.kind} {job.phase}", step, f"{job.actor}: {job.reason}")
    if waiting:
        return answer(question, waiting[0].headline, "Your decision is below.", tone="shifted")
    if pause := store.pause:
        return answer(question, "refits paused", f"{pause.actor}: {pause.reason}", f"Until {utc(pause.until)}")
    last = store.last_job
    ended = last and f"Last job, {ago(last.time, now)}: {last.kind} {last.outcome}. {last.detail}"
    return answer(question, "no job", with_options(status.refit or "", status.command_options), ended)


def _decision(status: WatcherStatus, decision: Decision) -> Html | None:
    assert status.store
    origin, reading = status.store.origins.get(decision.version), status.anchor_reading
    anchor = None
    if reading and decision.version == status.version:
        times = format_number(reading.value / reading.limit, 2)
        anchor = tag("p", f"Against {status.store.anchor}, the error is now {times} times its limit.")
    choice = decision_card(decision, status.command_options, runbook_link(decision.alert))
    return row(origin_card(decision.version, origin, anchor), choice)


def _next_step(status: WatcherStatus, waiting: list[Decision]) -> Html | None:
    steps: tuple[Step, ...]
    if status.version is None:
        first = Step("Fit the first model on the source's newest rows:", "driftmon fit")
        section, steps = "DriftmonNoModel", (_CHECK if status.store_error or status.model_error else first,)
    elif status.source.up is False:
        section, steps = _ADVICE["stale"]
    elif status.state in _ADVICE and not (waiting and status.state in ("shifted", "drifted")):
        section, steps = _ADVICE[status.state]
    else:
        return None
    if status.store and status.store.paused:
        steps = tuple(step for step in steps if step != PAUSE)
    return card("Next step", step_list(steps, status.command_options), runbook_link(section))


def _charts(status: WatcherStatus) -> list[Html]:
    """Windows are evenly spaced, since a backlog closes many at once. A long wait for one leaves a gap."""
    if not (points := status.recent):
        return []
    waits = [new.time - old.time for old, new in pairwise(points)]
    outage, blanks = max(GAP_FACTOR * median(waits or [0]), _SHORTEST_GAP), max(GAP_FACTOR, len(points) // 20)
    times, windows = [points[0].time], []
    for point, wait in zip(points, [0, *waits], strict=True):
        steps = 1 + blanks * (wait > outage)
        times += [point.time - wait * i / steps for i in reversed(range(steps))]
        windows.append(Plotted(len(times) - 1, point.state, point.readings))
    label = f"the last {len(points)} windows, by when they closed (UTC)"
    x = Axis(0, len(times) - 1, label, text=lambda i: utc(times[int(i)], "%H:%M:%S"), whole=True)
    pairs = zip(windows, pairwise(points), strict=False)
    return signal_cards(windows, x, [(at.end, new.version) for at, (old, new) in pairs if new.version != old.version])


def _stream_facts(status: WatcherStatus, now: float) -> Iterator[tuple[str, str]]:
    counts, source = status.counts, status.source
    yield "Rows scored", f"{counts.scored:,}, in {counts.windows:,} windows; {status.pending_rows:,} in the open one"
    yield "Invalid", ", ".join(f"{count:,} {reason}" for reason, count in counts.invalid.items() if count) or "none"
    if status.window and status.window.untracked_rows:
        yield "In no segment", f"{status.window.untracked_rows:,} rows of the last window: too many segments are new"
    yield "Skipped", f"{counts.skipped:,}"
    yield "Last row", ago(status.last_row_at, now) if status.last_row_at else "none yet"
    yield "Partitions", f"{len(source.partitions)} held: {listed(list(map(str, source.partitions)))}".rstrip(": ")
    yield "Lag", "unknown" if source.lag is None else f"{source.lag:,} rows"


def _store_facts(store: StoreStatus | None, now: float) -> Iterator[tuple[str, str]]:
    if store and store.version:
        yield "Pinned", f"{store.version}; a person last chose {store.anchor}"
        for name, target in store.targets.items():
            yield f"Target {name}", target.describe(now)
