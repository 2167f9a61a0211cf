"""`driftmon report`."""

from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import Json, chosen_model
from monitor.cli.output import print_json, write_page
from monitor.config.load import ConfigFile
from monitor.store.status import store_status, version_origin
from monitor.store.store import Store


def report_command(
    file: ConfigFile,
    version: Annotated[str | None, typer.Argument(help="Default: the held or pinned one.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: driftmon-VERSION.html.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write one self-contained HTML page about a model, and print its path."""
    from monitor.model.summary import summary
    from monitor.reports.decision import decisions
    from monitor.reports.model_page import Standing, model_report

    config = file.load()
    model, store = chosen_model(config, version), Store(config.store)
    status = store_status(store)
    decision = next((each for each in decisions(status, store.clock()) if each.version == model.version), None)
    earlier = status.anchor if decision else model.provenance.parent
    other = store.model(earlier) if earlier else None
    # A new fit may have other columns, and then nothing can be compared.
    comparable = other if other and other.features == model.features else None
    origin = version_origin(store, str(model.version)) if earlier else None
    standing = Standing(origin, decision, comparable, file.command_options())
    output = output or Path(f"driftmon-{model.version}.html")
    write_page(output, model_report(model, standing, config.window, config.detect))
    if as_json:
        print_json({"report": str(output)} | summary(model, config.window, config.detect))
    else:
        print(output)
