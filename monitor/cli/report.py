"""`driftmon report`."""

from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import Json, chosen_model
from monitor.cli.output import print_json, write_page
from monitor.config.root import Config


def report_command(
    config: Config,
    version: Annotated[str | None, typer.Argument(help="Default: the held or pinned one.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: driftmon-VERSION.html.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write one self-contained HTML page about a model, and print its path."""
    from monitor.model.summary import summary
    from monitor.reports.model_page import model_report

    model = chosen_model(config, version)
    parent = chosen_model(config, model.provenance.parent) if model.provenance.parent else None
    output = output or Path(f"driftmon-{model.version}.html")
    write_page(output, model_report(model, parent, config.window, config.detect))
    if as_json:
        print_json({"report": str(output)} | summary(model, config.window, config.detect))
    else:
        print(output)
