"""`driftmon ignore`."""

import math
from functools import partial
from typing import Annotated

import typer

from monitor.cli.job_output import show_event
from monitor.cli.options import Json
from monitor.cli.output import tell
from monitor.cli.submit import ReasonOption, author, open_store
from monitor.cli.times import TIME_HELP, format_time, time_span
from monitor.config.root import Config
from monitor.config.values import Duration
from monitor.jobs import operations
from monitor.store.records import Span


def ignore_command(
    config: Config,
    reason: ReasonOption,
    since: Annotated[str, typer.Option(metavar="T", help=f"When it began, in {TIME_HELP}")],
    until: Annotated[
        str | None, typer.Option(metavar="T", help="When it ended. Default: now; with --undo, no end.")
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Stop ignoring that span.")] = False,
    as_json: Json = False,
) -> None:
    """Keep an incident's rows out of every later refit, accept and fit from the topic."""
    from monitor.refit.offsets import require_times

    store, state = open_store(config)
    now = store.clock()
    start, end = time_span(since, until or (None if undo else "0s"), now)
    assert start is not None
    require_times(not config.source.file, start)
    rows = f"rows from {format_time(start)} {'on' if end is None else f'to {format_time(end)}'}"
    span = Span(start, math.inf if end is None else end)
    operation, verb = (operations.unignore, "no longer ignored") if undo else (operations.ignore, "ignored")
    change = partial(operation, span=span, by=author(reason), detail=f"{rows} are {verb}")
    show_event(store.ledger.append(change), as_json, state)
    if not undo and span.until > now:
        tell(
            f"that span ends in {Duration(span.until - now)}, and no refit can learn from its rows; "
            "`driftmon ignore --undo --since 0s --reason TEXT` ends it now"
        )
