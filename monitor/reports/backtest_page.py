"""The page that `driftmon backtest --html` writes."""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, pairwise

from monitor.reports.backtest import Judged
from monitor.reports.charts import Axis
from monitor.reports.html import Html, answer, card, facts, faint, join, page, row, tag, toned, utc
from monitor.reports.windows import Plotted, causes, segments_card, signal_cards

_MOST_EVENTS = 200


def backtest_report(windows: Sequence[Judged], file: str, version: str | None, leftover: int) -> str:
    """`leftover` rows, at the end, filled no window."""
    states = Counter(window.verdict.state for window in windows)
    actions = Counter(action for window in windows for action in window.actions)
    first = next((window for window in windows if "alert" in window.actions), None)
    last, versions = windows[-1].verdict, len({window.version for window in windows})
    models = f"{version} throughout" if versions == 1 else f"{versions} versions, starting with {version}"
    began, ended = windows[0].began, windows[-1].ended
    span = "" if began is None or ended is None else f", from {utc(began)} to {utc(ended)}"
    unjudged = (
        f"The last {leftover:,} rows fill no window, and were not judged." if leftover else "No row is left over."
    )
    responses = [f"{action}: {n:,}" for action, n in actions.items() if action not in _COUNTED]
    charts = _charts(windows)
    return page(
        "driftmon backtest",
        f"{_rows(windows[-1]):,} rows of {file}{span}, judged against {models}. {unjudged}",
        row(
            answer("Windows", f"{len(windows):,}", ", ".join(f"{n:,} {state}" for state, n in states.items())),
            answer("Alerts", actions["alert"], first and f"The first {_when(first)}"),
            answer("Refits requested", actions["request a refit"], "; ".join(responses)),
            answer("State at the end", last.state, tone=last.state),
            least=220,
        ),
        row(
            *charts[:1], card("What changed at the first alert", causes(first.verdict)) if first else None, *charts[1:]
        ),
        row(segments_card(first.verdict)) if first else None,
        row(card("What would have happened", _events(windows))),
    )


_COUNTED = ("alert", "resolve", "request a refit")


def _rows(window: Judged) -> int:
    return window.verdict.start + window.verdict.rows


def _when(window: Judged) -> str:
    return f"after {_rows(window):,} rows" if window.ended is None else f"at {utc(window.ended)}"


def _charts(windows: Sequence[Judged]) -> list[Html]:
    ends: list[float] = [window.ended for window in windows if window.ended is not None]
    if len(ends) == len(windows):
        ends = list(accumulate(ends, max))
        x = Axis.of_times(min(windows[0].began or ends[0], ends[0]), ends[-1])
    else:
        ends = list(map(_rows, windows))
        x = Axis(0, ends[-1], "row", whole=True)
    changes = zip(ends, pairwise(windows), strict=False)
    markers = [(end, str(new.version)) for end, (old, new) in changes if new.version != old.version]
    refits = [(end, "refit") for end, window in zip(ends, windows, strict=True) if "refit" in window.actions]
    plotted = [Plotted(end, each.verdict.state, each.verdict.readings) for end, each in zip(ends, windows, strict=True)]
    return signal_cards(plotted, x, (markers or refits)[:_MOST_EVENTS])


def _events(windows: Sequence[Judged]) -> Html:
    events = [window for window in windows if window.actions]
    more = faint(f"And {len(events) - _MOST_EVENTS:,} more.") if len(events) > _MOST_EVENTS else None
    return join(facts(map(_event, events[:_MOST_EVENTS])), more) if events else tag("p", "Nothing.")


def _event(window: Judged) -> tuple[str, Html]:
    response = tag("p", toned(window.verdict.state), f" on {window.version}: {', '.join(window.actions)}")
    return _when(window), join(response, faint(window.verdict.describe()))
