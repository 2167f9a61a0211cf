"""`driftmon backtest`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.options import Json, VersionOption, chosen_model
from monitor.cli.output import print_json, tell, write_page
from monitor.cli.progress import reading
from monitor.config.root import Config
from monitor.errors import InputError

if TYPE_CHECKING:
    from monitor.reports.backtest import Judged

_COLUMNS = "{:>10}  {:>8}  {:<8}  {:<30}  {}"


def backtest_command(
    config: Config,
    file: Annotated[str, typer.Argument(help="A table with the model's columns, in time order.")],
    time: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Record times. Without them, windows go by count alone.")
    ] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a report with charts.")] = None,
    version: VersionOption = None,
    as_json: Json = False,
) -> None:
    """Show what would have alerted and refitted on a file of past rows. Changes nothing."""
    from monitor.formats.tables.read import read_table_batches
    from monitor.reports.backtest import Backtest
    from monitor.reports.backtest_page import backtest_report

    model = chosen_model(config, version)
    replay, kept, states = Backtest(model, config), [], Counter[str]()
    with reading(file) as progress:
        for window in replay.run(read_table_batches(file, model.features, progress, time, config.source.root)):
            if not (states or as_json):
                print(_COLUMNS.format("START", "ROWS", "STATE", "RESPONSE", "WINDOW"))
            (_print_json if as_json else _print_line)(window)
            states[window.verdict.state] += 1
            if html:
                kept.append(window)
    if not states:
        raise InputError(
            f"{file} has {replay.leftover:,} rows, too few for one window of {config.window.rows:,}. "
            "Choose a smaller one with --set window.rows=N"
        )
    left = f"; the last {replay.leftover:,} rows fill no window" if replay.leftover else ""
    tell(f"{states.total():,} windows: {', '.join(f'{count:,} {state}' for state, count in states.items())}{left}")
    if html:
        write_page(html, backtest_report(kept, Path(file).name, model.version))
        tell(f"wrote {html}")


def _print_line(window: "Judged") -> None:
    verdict, actions = window
    print(_COLUMNS.format(verdict.start, verdict.rows, verdict.state, ", ".join(actions), verdict.describe()))


def _print_json(window: "Judged") -> None:
    verdict, actions = window
    names = ("start", "rows", "scored", "state", "finding", "exceeded", "top_features", "readings", "faults", "blame")
    print_json({name: getattr(verdict, name) for name in names} | {"actions": actions})
