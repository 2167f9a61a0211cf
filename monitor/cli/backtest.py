"""`driftmon backtest`."""

import logging
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.options import Json, VersionOption, chosen_model
from monitor.cli.output import plain, print_json, tell, write_page
from monitor.cli.progress import reading
from monitor.cli.times import format_time
from monitor.config.root import Config
from monitor.config.values import Duration
from monitor.errors import InputError
from monitor.refit.settings import LoopSettings
from monitor.store.store import Store

if TYPE_CHECKING:
    from monitor.reports.backtest import Judged


def backtest_command(
    config: Config,
    file: Annotated[str, typer.Argument(help="A table with the model's columns; in time order, unless --time.")],
    time: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Record times. Without them, windows go by count alone.")
    ] = None,
    loop: Annotated[
        bool, typer.Option("--loop", help="Play the whole loop: gates, waits, cooldowns, promotions and returns.")
    ] = False,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a report with charts.")] = None,
    version: VersionOption = None,
    as_json: Json = False,
) -> None:
    """Show what would have alerted and refitted on a file of past rows. Changes nothing."""
    from monitor.formats.tables.read import read_table_batches
    from monitor.reports.backtest import Backtest
    from monitor.reports.backtest_page import backtest_report
    from monitor.reports.loop import LoopBacktest

    model, kept, totals = chosen_model(config, version), [], _Totals()
    backtest: Backtest | LoopBacktest = Backtest(model, LoopSettings(config.refit, config.window, config.detect))
    if loop:
        backtest = LoopBacktest(Store(config.store), str(model.version), config)
        for name in "monitor.jobs", "monitor.refit":  # each outcome is printed with its window
            logging.getLogger(name).setLevel(logging.ERROR)
        if not time:
            tell(f"without --time, each window is taken to last {Duration(backtest.window_seconds)}")
    table = _Table(timed=bool(time), loop=loop)
    with reading(file) as progress:
        for window in backtest.run(read_table_batches(file, model.features, progress, time, config.source.root)):
            (_print_json if as_json else table.print)(window)
            totals.add(window)
            if html:
                kept.append(window)
    if not totals.states:
        raise InputError(
            f"{file} has {backtest.leftover:,} rows, too few for one window of {config.window.rows:,}. "
            "Choose a smaller one with --set window.rows=N"
        )
    tell(totals.windows() + (f"; the last {backtest.leftover:,} rows fill no window" if backtest.leftover else ""))
    if time or loop:
        tell(totals.alerts() + (f"; {totals.moves()}" if loop else ""))
    if html:
        write_page(html, backtest_report(kept, Path(file).name, model.version, backtest.leftover))
        tell(f"wrote {html}")


class _Totals:
    def __init__(self) -> None:
        self.states, self._actions = Counter[str](), Counter[str]()
        self._last: Judged | None = None
        self._seconds = self._alerting = 0.0

    def add(self, window: "Judged") -> None:
        """A state stands from the end of its window to the end of the next."""
        self.states[window.verdict.state] += 1
        self._actions.update(window.actions)
        if self._last and self._last.ended is not None and window.ended is not None:
            seconds = max(window.ended - self._last.ended, 0)
            self._seconds += seconds
            self._alerting += seconds * (self._last.verdict.state != "healthy")
        self._last = window

    def windows(self) -> str:
        return f"{self.states.total():,} windows: {', '.join(f'{n:,} {state}' for state, n in self.states.items())}"

    def alerts(self) -> str:
        if self._seconds:
            share = self._alerting / self._seconds
            return f"in alert for {Duration(self._alerting)} of {Duration(self._seconds)} ({share:.0%})"
        return f"in alert for {1 - self.states['healthy'] / self.states.total():.0%} of the windows"

    def moves(self) -> str:
        made, promoted, returned = (self._actions[name] for name in ("refit", "promote", "return"))
        return f"new versions: {made:,}, promotions: {promoted:,}, returns to the anchor: {returned:,}"


class _Table:
    def __init__(self, timed: bool, loop: bool) -> None:
        self._layout = "{0:<22}" * timed + "{1:>10}  {2:>8}  " + "{3:<7}" * loop + "{4:<8}  {5:<30}  {6}"
        self._headed = False

    def print(self, window: "Judged") -> None:
        if not self._headed:
            print(self._layout.format("TIME", "START", "ROWS", "MODEL", "STATE", "RESPONSE", "WINDOW"))
            self._headed = True
        verdict, when = window.verdict, "" if window.ended is None else format_time(window.ended)
        cells = verdict.start, verdict.rows, window.version, verdict.state, ", ".join(window.actions)
        pending = f"this window is {verdict.finding}: " * (verdict.finding != verdict.state)
        print(self._layout.format(when, *cells, pending + plain(verdict.describe())))
        for event in window.events:
            if event.detail and event.event != "requested":
                print(self._layout.format(*[""] * 6, f"{event.event}: {plain(event.detail)}"))


def _print_json(window: "Judged") -> None:
    names = ("start", "rows", "scored", "state", "finding", "exceeded", "top_features", "readings", "faults", "blame")
    own = {name: value for name, value in window._asdict().items() if name != "verdict"}
    print_json({name: getattr(window.verdict, name) for name in (*names, "segments")} | own)
