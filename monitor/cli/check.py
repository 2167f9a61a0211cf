"""`driftmon check`."""

from typing import Annotated

import typer

from monitor.cli.options import Json
from monitor.cli.output import plain, print_json
from monitor.config.load import ConfigFile

_Replicas = Annotated[
    int | None, typer.Option(min=1, help="Time an alert for this many replicas. By default, those now in the group.")
]


def check_command(file: ConfigFile, replicas: _Replicas = None, as_json: Json = False) -> None:
    """Try the config, store, model, source and targets, and say what is wrong. Changes nothing."""
    from monitor.cli.checks.everything import findings

    found = []
    for finding in findings(file, replicas):
        found.append(finding)
        if not as_json:
            print(f"{finding.status:<9}{finding.name:<14}{plain(finding.detail)}", flush=True)
    failed = {finding.name for finding in found if finding.status == "error"}
    if as_json:
        print_json({"ok": not failed, "checks": found})
    if failed:
        raise typer.Exit(2 if "config" in failed else 1)
