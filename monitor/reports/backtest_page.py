"""The page that `driftmon backtest --html` writes."""

from collections import Counter
from collections.abc import Sequence

from monitor.reports.backtest import Judged
from monitor.reports.charts import Axis
from monitor.reports.html import Html, answer, card, page, row, table, tag, toned
from monitor.reports.windows import Plotted, blame_table, signal_cards

_MOST_EVENTS = 200


def backtest_report(windows: Sequence[Judged], file: str, version: str | None, leftover: int = 0) -> str:
    verdicts = [window.verdict for window in windows]
    rows = verdicts[-1].start + verdicts[-1].rows
    states = Counter(verdict.state for verdict in verdicts)
    alerts = [window.verdict for window in windows if "alert" in window.actions]
    refits = [(w.verdict.start + w.verdict.rows, "refit") for w in windows if "refit" in w.actions]
    requests = sum("request a refit" in window.actions for window in windows)
    first = alerts[0] if alerts else None
    plotted = [Plotted(v.start, v.start + v.rows, v.state, v.readings) for v in verdicts]
    charts = signal_cards(plotted, Axis(0, rows, "row", whole=True), refits[:_MOST_EVENTS])
    return page(
        "driftmon backtest",
        f"{rows:,} rows of {file}, judged against {version} throughout. {leftover:,} more fill no window.",
        row(
            answer("Windows", f"{len(verdicts):,}", ", ".join(f"{n:,} {state}" for state, n in states.items())),
            answer("Alerts", len(alerts), first and f"The first after {first.start + first.rows:,} rows"),
            answer("Refits requested", requests, f"{len(refits):,} had enough rows to go to the gates"),
            answer("State at the end", verdicts[-1].state, tone=verdicts[-1].state),
            least=220,
        ),
        row(*charts[:1], card("Features at the first alert", blame_table(first)) if first else None, *charts[1:]),
        row(card("What would have happened", _events(windows))),
    )


def _events(windows: Sequence[Judged]) -> Html:
    events = [(window.verdict, window.actions) for window in windows if window.actions]
    cells = [(f"{v.start + v.rows:,}", toned(v.state), ", ".join(acts), v.describe()) for v, acts in events]
    if len(cells) > _MOST_EVENTS:
        cells[_MOST_EVENTS:] = [("", toned(""), f"and {len(cells) - _MOST_EVENTS:,} more", "")]
    return table(("After row", "State", "Response", "Window"), cells) if cells else tag("p", "Nothing.")
