"""`driftmon check`."""

import typer

from monitor.cli.options import Json
from monitor.cli.output import plain, print_json
from monitor.config.load import ConfigFile


def check_command(file: ConfigFile, as_json: Json = False) -> None:
    """Try the config, store, model, source and targets, and say what is wrong. Changes nothing."""
    from monitor.cli.checks.everything import findings

    found = []
    for finding in findings(file):
        found.append(finding)
        if not as_json:
            print(f"{finding.status:<9}{finding.name:<14}{plain(finding.detail)}", flush=True)
    failed = {finding.name for finding in found if finding.status == "error"}
    if as_json:
        print_json({"ok": not failed, "checks": found})
    if failed:
        raise typer.Exit(2 if "config" in failed else 1)
