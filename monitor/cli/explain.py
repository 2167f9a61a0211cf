"""`driftmon explain`."""

from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import Json
from monitor.cli.output import plain, say, tell, write_page
from monitor.cli.progress import reading
from monitor.cli.times import TIME_HELP, time_span
from monitor.config.root import Config
from monitor.config.source import SourceConfig
from monitor.errors import InputError
from monitor.store.store import Store


def explain_command(
    config: Config,
    file: Annotated[
        str | None, typer.Argument(help="A table in time order. Default: the source's newest rows.")
    ] = None,
    since: Annotated[str | None, typer.Option(metavar="T", help=f"Read only rows from this {TIME_HELP}")] = None,
    until: Annotated[str | None, typer.Option(metavar="T", help="Read only rows from before this record time.")] = None,
    time: Annotated[str | None, typer.Option(metavar="COLUMN", help="The file's record times.")] = None,
    show: Annotated[
        list[str] | None, typer.Option(metavar="FIELD", help="Print this field of each example. Repeatable.")
    ] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a page with charts.")] = None,
    version: Annotated[str | None, typer.Option("--version", metavar="VERSION", help="Default: the anchor.")] = None,
    as_json: Json = False,
) -> None:
    """Say what changed, since when, and in which rows. Changes nothing."""
    from threadpoolctl import threadpool_limits

    from monitor.formats.tables.read import read_table_batches
    from monitor.reports.explain.analysis import analyse
    from monitor.reports.explain.fields import source_fields, table_fields
    from monitor.reports.explain.page import explanation_page
    from monitor.reports.explain.sample import RowSample, row_limit, source_batches
    from monitor.reports.explain.text import explanation_lines
    from monitor.sources.open import open_replay

    store, source = Store(config.store), config.source
    state, (start, end) = store.state(), time_span(since, until, store.clock())
    _check_times(source, file, time, start, end)
    model = store.model(version or state.anchor or store.pin(state), state)
    # Windows are small, and on a busy machine or under a CPU limit more threads would only spin.
    with threadpool_limits(1), ExitStack() as stack:
        if file:
            batches = read_table_batches(file, model.features, stack.enter_context(reading(file)), time, source.root)
            fields = partial(table_fields, file, model.features, time, source.root, show or ())
        else:
            replay = stack.enter_context(closing(open_replay(source)))
            batches = source_batches(replay, source, model.features, start, end)
            fields = partial(source_fields, replay, source, model.features, show or ())
        name = file or (f"the topic {source.kafka.topic}" if source.kafka else str(source.file))
        sample = RowSample.gather(batches, row_limit(model.features), bool(file), start, end)
        if sample is None:
            raise InputError(f"{name} has no rows{' in that time' if since or until else ''}")
        analysis = analyse(model, sample, config.window.rows, config.detect, fields)
    found = analysis.explanation
    say(found, "\n".join(map(plain, explanation_lines(found))), as_json)
    if found.groups and not show:
        tell("--show FIELD prints a field of each example, such as its text or id")
    if html:
        write_page(html, explanation_page(analysis, model, f"Rows of {Path(name).name}"))
        tell(f"wrote {html}")


def _check_times(
    source: SourceConfig, file: str | None, column: str | None, since: float | None, until: float | None
) -> None:
    if column and not file:
        raise InputError("--time names a column of a file; the source's rows have their own record times")
    if (since, until) == (None, None):
        return
    if file and not column:
        raise InputError("--since and --until go by record time; name the file's time column with --time COLUMN")
    if not file and source.file:
        raise InputError(
            f"the lines of a file source have no record times; try: driftmon explain {source.file} --time COLUMN"
        )
