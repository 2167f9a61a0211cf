"""`driftmon demo`."""

from typing import Annotated

import typer

from monitor.config.load import ConfigFile


def demo_command(
    file: ConfigFile,
    kafka: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Go through this broker, on a topic made for the demo.")
    ] = None,
) -> None:
    """Show the whole loop on generated rows, in a temporary folder. Your config and store are not used."""
    from monitor.cli.demo.tour import tour

    tour(kafka, file.settings)
