"""The command line's entry point."""

import os
import sys
from typing import Annotated

import typer

from monitor.cli import (
    backtest,
    check,
    control,
    demo,
    explain,
    fit,
    history,
    ignore,
    refit,
    report,
    run,
    score,
    status,
    worker,
)
from monitor.cli.options import with_config
from monitor.cli.output import tell
from monitor.daemon import logs
from monitor.errors import DriftmonError

_COMMANDS = (
    demo.demo_command,
    fit.fit_command,
    fit.import_command,
    score.score_command,
    backtest.backtest_command,
    explain.explain_command,
    report.report_command,
    check.check_command,
    run.run_command,
    worker.worker_command,
    status.status_command,
    history.history_command,
    refit.refit_command,
    control.rollback_command,
    control.promote_command,
    refit.accept_command,
    ignore.ignore_command,
    control.cancel_command,
    control.pause_command,
    control.resume_command,
    control.sync_command,
)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # its tracebacks print local variables, secrets among them
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "terminal_width": 110},
)
for _command in _COMMANDS:
    app.command(_command.__name__.removesuffix("_command"))(with_config(_command))


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"driftmon {version('driftmon')}")
        raise typer.Exit


@app.callback()
def _before(
    context: typer.Context,
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the release and exit.")] = False,
) -> None:
    """Watches feature rows for drift against a pinned PCA model, then refits and re-projects stored vectors.

    Exit status: 0 done, 1 failed or refused, 2 bad usage, config or input.
    """
    logs.configure(service=context.invoked_subcommand in ("run", "worker"))


def main() -> None:
    try:
        app(prog_name="driftmon")
    except DriftmonError as error:
        tell(f"error: {error}")
        sys.exit(error.exit_status)
    except BrokenPipeError:
        # The reader, such as `head`, has what it wanted. Python would complain again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
