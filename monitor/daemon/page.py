"""The page at `/`, for someone with only a port-forward."""

from itertools import pairwise

from monitor.config.values import ago
from monitor.daemon.status import WatcherStatus
from monitor.reports.charts import Axis
from monitor.reports.html import Html, answer, card, join, page, row, table, tag, time_tag
from monitor.reports.windows import Plotted, blame_table, signal_cards

_MEANING = {
    "warming": "No window has been judged yet.",
    "healthy": "Traffic matches the model's baseline.",
    "shifted": "Traffic has moved, but the model still reconstructs it.",
    "drifted": "The model no longer reconstructs the traffic.",
    "broken": "The input looks broken. Mend it at its producer.",
    "stale": "No rows are arriving, so nothing is known about drift.",
}


def status_page(status: WatcherStatus, now: float) -> str:
    model = f"Model {status.version}, k = {status.k}" if status.version else "No model yet: run driftmon fit"
    answers = (
        answer("Is it drifting?", status.state, _MEANING[status.state], tone=status.state),
        answer("Since when?", ago(status.since, now), time_tag(status.since)),
        _features(status),
        _action(status, now),
    )
    charts = _charts(status)
    blame = card("Features in the last window", blame_table(status.window)) if status.window else None
    return page(
        "driftmon",
        f"{model}. This replica's partitions only, at {time_tag(now)}.",
        _troubles(status),
        row(*answers, least=220),
        row(*charts[:1], blame, *charts[1:]),
        row(card("Stream and store", _facts(status, now))),
        refresh=10,
    )


def _troubles(status: WatcherStatus) -> Html | None:
    errors = {
        "Source": status.source.error,
        "Store": status.store_error,
        "Model": status.model_error,
        "Config": status.config_error,
    }
    lines = [tag("p", tag("span", f"{part}: ", class_="toned drifted"), text) for part, text in errors.items() if text]
    return row(card("Needs attention", *lines)) if lines else None


def _features(status: WatcherStatus) -> Html:
    window = status.window
    if window is None or window.finding == "healthy":
        return answer("Which features?", "none", window and f"Last window: {window.describe()}.")
    slight = {blame.feature for blame in window.blame if blame.contribution < window.blame[0].contribution / 5}
    names = [name for name in window.top_features if name not in slight] or window.top_features
    return answer("Which features?", ", ".join(names[:3]) or "no single one", window.describe())


def _action(status: WatcherStatus, now: float) -> Html:
    question, store = "What is being done?", status.store
    if store is None:
        return answer(question, "unknown", "The store has not been read.")
    if job := store.job:
        progress = f", {job.progress:.0%}" if job.progress is not None else ""
        step = "Waiting for rows from after the onset" if job.phase == "waiting" else job.step
        return answer(question, f"{job.kind} {job.phase}", step and f"{step}{progress}", f"{job.actor}: {job.reason}")
    if store.candidate:
        return answer(
            question, f"{store.candidate} awaits approval", tag("code", f"driftmon promote {store.candidate}")
        )
    if pause := store.pause:
        return answer(question, "refits paused", f"{pause.actor}: {pause.reason}", f"Until {time_tag(pause.until)}")
    last = store.last_job
    ended = last and f"Last job, {ago(last.time, now)}: {last.kind} {last.outcome}. {last.detail}"
    force = join("To force one: ", tag("code", "driftmon refit --reason TEXT --wait")) if status.refit else None
    return answer(question, "no job", status.refit, ended, force)


def _charts(status: WatcherStatus) -> list[Html]:
    """Windows are evenly spaced, since a backlog is judged all at once."""
    points = status.recent
    windows = [Plotted(i - 0.5, i + 0.5, point.state, point.readings) for i, point in enumerate(points)]
    label = f"the last {len(points)} windows, by the time they were judged (UTC)"
    x = Axis(-0.5, len(points) - 0.5, label, text=lambda i: time_tag(points[int(i)].time, "%H:%M:%S"), whole=True)
    changes = [(i + 0.5, new.version) for i, (old, new) in enumerate(pairwise(points)) if new.version != old.version]
    return signal_cards(windows, x, changes)


def _facts(status: WatcherStatus, now: float) -> Html:
    counts, source, store = status.counts, status.source, status.store
    invalid = ", ".join(f"{count:,} {reason}" for reason, count in counts.invalid.items() if count)
    facts = [
        ("Rows scored", f"{counts.scored:,}, in {counts.windows:,} windows; {status.pending_rows:,} in the open one"),
        ("Invalid", invalid or "none"),
        ("Skipped", f"{counts.skipped:,}"),
        ("Last row", ago(status.last_row_at, now) if status.last_row_at else "none yet"),
        ("Partitions", f"{len(source.partitions)} held: {list(source.partitions)}"),
        ("Lag", "unknown" if source.lag is None else f"{source.lag:,} rows"),
    ]
    if store and store.version:
        facts.append(("Pinned", f"{store.version}; a person last chose {store.anchor}"))
        for name, target in store.targets.items():
            condition = target.error or ("behind" if target.behind else "current")
            facts.append((f"Target {name}", f"{target.rows:,} rows, {target.rejected:,} rejected; {condition}"))
    if anchor := status.anchor_reading:
        facts.append(("Against the anchor", f"error {anchor.value:.3g}, limit {anchor.limit:.3g}"))
    return table((), facts)
